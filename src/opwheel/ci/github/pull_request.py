"""Whether an event is worth building, and whose code it brings.

A workflow's own filters would leave the required check waiting for ever, so these are applied in its plan job.
"""

import subprocess
from fnmatch import fnmatchcase
from typing import Any

from opwheel.matrix.ci import PullRequestSettings


def reason_to_skip(settings: PullRequestSettings, event: dict[str, Any], own_files: list[str]) -> str | None:
    """`own_files` are globs of the files that count as a change whatever `paths` says."""
    pull = event.get("pull_request")
    if pull and settings.label and settings.label.lower() not in {label["name"].lower() for label in pull["labels"]}:
        return f'the pull request lacks the label "{settings.label}"'
    if settings.paths and (changed := _changed_files(event)) is not None:
        globs = [*settings.paths, *own_files]
        if not any(_matches(path, glob) for path in changed for glob in globs):
            return f"nothing changed in {', '.join(settings.paths)}"
    return None


def is_from_fork(event: dict[str, Any]) -> bool:
    if not (pull := event.get("pull_request")):
        return False
    head = pull["head"]["repo"]  # None once the fork is deleted
    return head is None or head["full_name"] != pull["base"]["repo"]["full_name"]


def _changed_files(event: dict[str, Any]) -> list[str] | None:
    """None if that is unknown, as after a forced push."""
    if pull := event.get("pull_request"):
        base, head = pull["base"]["sha"], pull["head"]["sha"]
    elif group := event.get("merge_group"):
        base, head = group["base_sha"], group["head_sha"]
    elif "before" in event:
        base, head = event["before"], event["after"]
    else:
        return None
    command = ["git", "diff", "--name-only", "--no-renames", "-z", f"{base}...{head}", "--"]
    listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    return listed.stdout.split("\0")[:-1] if listed.returncode == 0 else None


def _matches(path: str, glob: str) -> bool:
    glob = glob.replace("\\", "/").removeprefix("./").strip("/").replace("**/", "*")
    return glob == "." or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")
