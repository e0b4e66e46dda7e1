"""Treats a folder on a branch as a site's storage. Its changes are gathered, and make one commit."""

import base64
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from opwheel.build.sources.git import blob_id
from opwheel.errors import CannotCheck
from opwheel.net.github import GitHub
from opwheel.net.github.api import GitHubError
from opwheel.net.github.git import text_file, write_commit, write_tree
from opwheel.release.destinations.hosted.storage import SITE_FILE, StoredFile

_MODES = {"file": ("100644", "100755"), "folder": ("040000",)}


@dataclass(frozen=True)
class BranchFolder:
    github: GitHub
    branch: str
    head: str
    tree: str
    folder: str
    entries: dict[str, dict[str, Any]]  # of the folder and all below it, by path on the branch
    copies: dict[str, Path]  # files at hand by their blob's id, each of which saves a request
    fetched: dict[str, bytes] = field(default_factory=dict)
    changes: dict[str, bytes | None] = field(default_factory=dict)

    is_bucket = False

    @classmethod
    def at_head(cls, github: GitHub, branch: str, folder: str, likely_content: Path) -> "BranchFolder":
        head = github.get(f"git/ref/heads/{quote(branch)}")["object"]["sha"]
        tree = github.get(f"git/commits/{head}")["tree"]["sha"]
        copies = {blob_id(file.read_bytes()): file for file in likely_content.rglob("*") if file.is_file()}
        return cls(github, branch, head, tree, folder, _entries(github, tree, folder), copies)

    @property
    def address(self) -> str:
        return f"{self.branch}:{self.folder}"

    def below(self, folder: str) -> "BranchFolder":
        return replace(self, folder=f"{self.folder}/{folder}")

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = {path: entry["size"] for path, entry in self.entries.items() if entry["mode"] in _MODES["file"]}
        for path, content in self.changes.items():
            sizes.pop(path, None)
            if content is not None:
                sizes[path] = len(content)
        start = f"{self.folder}/"
        return {path.removeprefix(start): size for path, size in sizes.items() if path.startswith(f"{start}{folder}/")}

    def read(self, path: str) -> StoredFile | None:
        whole = f"{self.folder}/{path}"
        content = self.changes[whole] if whole in self.changes else self._committed(path)
        return None if content is None else StoredFile(content, "")

    def modified(self, path: str) -> None:
        """Git keeps no time for a file."""

    def obstacle(self, path: str) -> str | None:
        names = f"{self.folder}/{path}".split("/")
        for depth in range(1, len(names) + 1):
            place = "/".join(names[:depth])
            kind = "file" if depth == len(names) else "folder"
            if place in self.entries and self.entries[place]["mode"] not in _MODES[kind]:
                return f"{place} is not a {kind}"
        return None

    def write_if(self, path: str, content: bytes, seen: StoredFile | None) -> bool:
        """This always succeeds, since only the commit can lose a race."""
        self.changes[f"{self.folder}/{path}"] = content
        return True

    def delete(self, path: str) -> None:
        self.changes[f"{self.folder}/{path}"] = None

    def commit(self) -> bool:
        """Commit the changes. Return False if the branch has moved meanwhile."""
        if not self.changes:
            return True
        files = [text_file(path, None if each is None else each.decode()) for path, each in self.changes.items()]
        tree = write_tree(self.github, files, self.tree)
        commit = write_commit(self.github, "Update the index of wheels", tree, [self.head])
        try:
            self.github.send("PATCH", f"git/refs/heads/{quote(self.branch)}", json={"sha": commit})
        except GitHubError as error:
            if error.status != 422:
                raise
            return False
        return True

    def _committed(self, path: str) -> bytes | None:
        entry = self.entries.get(f"{self.folder}/{path}")
        if entry is None or entry["mode"] not in _MODES["file"]:
            return None
        if entry["sha"] in self.copies:
            return self.copies[entry["sha"]].read_bytes()
        SITE_FILE.enforce(entry["size"], f"{self.address}/{path}")
        if entry["sha"] not in self.fetched:
            self.fetched[entry["sha"]] = base64.b64decode(self.github.get(f"git/blobs/{entry['sha']}")["content"])
        return self.fetched[entry["sha"]]


def _entries(github: GitHub, tree: str, folder: str) -> dict[str, dict[str, Any]]:
    """List the folder. Go down one level at a time, since the listing of a whole site may be cut short."""
    place = ""
    for name in folder.split("/"):
        entry = next((each for each in github.get(f"git/trees/{tree}")["tree"] if each["path"] == name), None)
        if entry is None:
            return {}
        if entry["type"] != "tree":
            return {place + name: entry}
        tree, place = entry["sha"], f"{place}{name}/"
    listing = github.get(f"git/trees/{tree}?recursive=1")
    if listing.get("truncated"):
        raise CannotCheck(f"{folder} has more files than GitHub lists; name a folder of its own in release.site_url")
    return {place + each["path"]: each for each in listing["tree"]}
