"""Finds `ci.source`, the place where a CI runner can get the opwheel that is running now."""

import json
import os
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from opwheel.addresses import Address
from opwheel.adopt.generate import repository_root
from opwheel.build.sources import git
from opwheel.redact import redact

_SSH_ADDRESS = re.compile(r"(?:ssh://(?:[^@/]+@)?([\w.-]+)(?::\d+)?/|[^@/]+@([\w.-]+):)(.+)")


class OutOfReach(Exception):
    """Its argument says why a runner cannot install this opwheel."""


def own_source(matrix_file: Path) -> str:
    """The installer has recorded where opwheel came from, in the form of PEP 610."""
    return source_of(json.loads(distribution("opwheel").read_text("direct_url.json") or "{}"), matrix_file)


def source_of(origin: dict[str, Any], matrix_file: Path) -> str:
    url, commit = origin.get("url"), origin.get("vcs_info", {}).get("commit_id")
    if not url:
        raise OutOfReach("this opwheel came from an index")
    inside = origin.get("subdirectory", "")
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path), inside).resolve()
        if _comes_with_the_checkout(path, repository_root(matrix_file)):
            relative = Path(os.path.relpath(path, matrix_file.parent.resolve())).as_posix()
            return relative if relative.startswith(".") else f"./{relative}"
        url, commit, inside = _pushed_commit(path, commit)
    address = _public_address(url)
    if address is None:
        raise OutOfReach("this opwheel came from an address that is not https, or that holds a secret")
    sha256 = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    fragment = "&".join(f"{key}={value}" for key, value in {"sha256": sha256, "subdirectory": inside}.items() if value)
    source = f"git+{address}@{commit}" if commit else address
    return f"{source}#{fragment}" if fragment else source


def _comes_with_the_checkout(path: Path, root: Path) -> bool:
    """A submodule does, but neither an ignored folder nor a clone that merely lies there."""
    if not path.is_relative_to(root) or (path != root and (path / ".git").is_dir()):
        return False
    file = path / "pyproject.toml" if path.is_dir() else path
    ignored = ["ls-files", "--others", "--ignored", "--exclude-standard", "--", str(file)]
    return not (shutil.which("git") and git.look_up(root, *ignored))


def _pushed_commit(folder: Path, commit: str | None) -> tuple[str, str, str]:
    """Return a remote that has the clone's commit, that commit, and the folder's path in the clone."""

    def ask(*arguments: str) -> str:
        return os.fsdecode(git.look_up(folder, *arguments) or b"").strip()

    if not (folder.is_dir() and shutil.which("git") and ask("ls-files", "pyproject.toml")):
        raise OutOfReach(f"this opwheel came from {folder}, which is neither in this repository nor a clone")
    commit = commit or ask("rev-parse", "HEAD")
    for remote in sorted(ask("remote").split(), key=lambda name: name != "origin"):
        url = ask("config", f"remote.{remote}.url")
        if _public_address(url) and ask("for-each-ref", "--contains", commit, f"refs/remotes/{remote}"):
            return url, commit, ask("rev-parse", "--show-prefix").rstrip("/")
    raise OutOfReach(f"this opwheel came from {folder}, and no remote on the web has that commit")


def _public_address(url: str) -> str | None:
    """A runner has neither the maintainer's login nor their ssh key."""
    by_ssh = _SSH_ADDRESS.fullmatch(url)
    address = Address.parse(f"https://{by_ssh[1] or by_ssh[2]}/{by_ssh[3]}" if by_ssh else url)
    if address is None or address.scheme != "https" or address.query or redact(address.bare) != address.bare:
        return None
    return address.bare
