"""The plan job of a pull request decides whether the event is built, and whether its code needs approval."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from opwheel.build.sources import git
from opwheel.cache import Store
from opwheel.ci.github import actions
from opwheel.ci.github.repository_settings import has_reviewers
from opwheel.ci.github.steps.plan_outputs import write_plan_outputs
from opwheel.ci.github.workflows.render import APPROVAL_ENVIRONMENT, WORKFLOWS
from opwheel.errors import UsageError
from opwheel.formats import Plan
from opwheel.matrix import Matrix, load_matrix
from opwheel.net.github import connect
from opwheel.plan import PULL_REQUEST, make_plan
from opwheel.plan.smoke_cells import gpu_runner_of


def plan_pull_request(matrix_file: Path, out: Path) -> Plan | None:
    """Return None if the matrix says that this event is not built."""
    matrix, event = load_matrix(matrix_file), actions.event()
    reason = _reason_to_skip(matrix, matrix_file, event)
    if reason:
        actions.set_outputs(skipped=reason)
        return None
    plan = make_plan(matrix, matrix_file.parent, Store(), PULL_REQUEST)
    has_secrets = not _is_from_fork(event) and event.get("sender", {}).get("login") != "dependabot[bot]"
    runners = filter(None, (gpu_runner_of(matrix, build) for build in plan.builds))
    on_gpu = matrix.ci.pull_request.gpu and any(has_secrets or not runner.secrets for runner in runners)
    if _is_from_fork(event) and (on_gpu or any(build.runner for build in plan.builds)):
        if not has_reviewers(connect()):
            raise UsageError(
                "a fork's code would reach this project's own runners unapproved; a maintainer must give the "
                f"environment {APPROVAL_ENVIRONMENT} required reviewers, under Settings > Environments"
            )
        actions.set_outputs(approval="needed")
    write_plan_outputs(matrix, matrix_file, plan, out, {}, gpu=on_gpu, secrets=has_secrets)
    return plan


def _reason_to_skip(matrix: Matrix, matrix_file: Path, event: dict[str, Any]) -> str | None:
    """These filters are applied here, since a workflow's own would leave the required check waiting for ever."""
    settings, pull = matrix.ci.pull_request, event.get("pull_request")
    if pull and settings.label and settings.label.lower() not in {label["name"].lower() for label in pull["labels"]}:
        return f'the pull request lacks the label "{settings.label}"'
    changed = _changed_files(event) if settings.paths else None
    globs = [*settings.paths, matrix_file.as_posix(), f"{WORKFLOWS}/{matrix.ci.name}-*"]
    if changed is not None and not any(_matches(path, glob) for path in changed for glob in globs):
        return f"nothing changed in {', '.join(settings.paths)}"
    return None


def _is_from_fork(event: dict[str, Any]) -> bool:
    if "pull_request" not in event:
        return False
    head = event["pull_request"]["head"]["repo"]  # None once the fork is deleted
    return head is None or head["full_name"] != event["pull_request"]["base"]["repo"]["full_name"]


def _changed_files(event: dict[str, Any]) -> list[str] | None:
    """Return None if that is unknown, as after a forced push."""
    if "pull_request" in event:
        base, head = event["pull_request"]["base"]["sha"], event["pull_request"]["head"]["sha"]
    elif "merge_group" in event:
        base, head = event["merge_group"]["base_sha"], event["merge_group"]["head_sha"]
    elif "before" in event:
        base, head = event["before"], event["after"]
    else:
        return None
    listed = git.look_up(Path(), "diff", "--name-only", "--no-renames", "-z", f"{base}...{head}", "--")
    return None if listed is None else listed.decode(errors="replace").split("\0")[:-1]


def _matches(path: str, glob: str) -> bool:
    glob = glob.replace("\\", "/").removeprefix("./").strip("/").replace("**/", "*")
    return glob == "." or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")
