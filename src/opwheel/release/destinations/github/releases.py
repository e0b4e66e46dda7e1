"""A GitHub release and its assets."""

import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from opwheel.errors import WheelFault
from opwheel.files import sha256_of
from opwheel.formats.stored import Frozen
from opwheel.store.github.api import GitHub, GitHubError
from opwheel.store.network import retrying


class Asset(Frozen):
    name: str
    url: str
    browser_download_url: str
    state: str
    digest: str | None = None

    @property
    def whole(self) -> bool:
        """A failed upload can leave an empty asset behind."""
        return self.state == "uploaded"

    @property
    def sha256(self) -> str | None:
        return self.digest and self.digest.removeprefix("sha256:")


class Release:
    def __init__(self, github: GitHub, data: dict[str, Any]) -> None:
        self._github = github
        self._url: str = data["url"]
        self._upload_url: str = data["upload_url"].partition("{")[0]
        self.tag: str = data["tag_name"]
        self.page: str = data["html_url"]
        self.draft: bool = data["draft"]
        self.immutable: bool = data.get("immutable", False)
        self.assets = {asset["name"]: Asset.from_data(asset) for asset in data["assets"]}

    def refresh(self) -> None:
        self.assets = {each["name"]: Asset.from_data(each) for each in self._github.pages(f"{self._url}/assets")}

    def has(self, name: str) -> bool:
        return name in self.assets and self.assets[name].whole

    def download(self, name: str, destination: Path, sha256: str | None = None) -> Path:
        asset = self.assets[name]
        self._github.download(asset.url, destination, sha256 or asset.sha256, accept="application/octet-stream")
        return destination

    def read(self, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return self.download(name, Path(folder, name)).read_bytes()

    def sha256(self, name: str) -> str:
        """GitHub lists no digest for older assets."""
        if listed := self.assets[name].sha256:
            return listed
        with tempfile.TemporaryDirectory() as folder:
            return sha256_of(self.download(name, Path(folder, name)))

    def upload(self, name: str, file: Path, sha256: str) -> None:
        is_first = True

        def attempt() -> Asset:
            nonlocal is_first
            if not is_first:
                self.refresh()
                if self.has(name):
                    return self.assets[name]  # only the answer was lost
            is_first = False
            if name in self.assets and not self.has(name):
                self.delete(name)
            return self._post(name, file)

        stored = retrying(attempt, is_patient=True)
        self.assets[stored.name] = stored
        if stored.name != name or stored.sha256 not in (None, sha256):
            self.delete(stored.name)
            raise WheelFault(f"GitHub stored {name} as {stored.name} with the sha256 {stored.sha256}, not {sha256}")

    def delete(self, name: str) -> None:
        self._github.send("DELETE", self.assets.pop(name).url)

    def rename(self, name: str, new_name: str) -> None:
        renamed = self._github.send("PATCH", self.assets.pop(name).url, json={"name": new_name})
        self.assets[new_name] = Asset.from_data(renamed)

    def remove(self) -> None:
        """With its tag. That goes first, since nothing would lead to it afterwards."""
        if commit_of_tag(self._github, self.tag):
            self._github.send("DELETE", f"git/refs/tags/{quote(self.tag)}")
        self._github.send("DELETE", self._url)

    def make_public(self) -> None:
        # `legacy` marks the highest version as the latest, so that a fix for an old series does not take the mark.
        changes = {"draft": False, "tag_name": self.tag, "make_latest": "legacy"}
        self.page = self._github.send("PATCH", self._url, json=changes)["html_url"]
        self.draft = False

    def _post(self, name: str, file: Path) -> Asset:
        headers = {"Content-Type": "application/octet-stream"}
        with file.open("rb") as content:
            url = f"{self._upload_url}?name={quote(name, safe='')}"
            return Asset.from_data(self._github.send("POST", url, data=content, headers=headers))


def list_releases(github: GitHub) -> list[Release]:
    return [Release(github, data) for data in github.pages("releases")]


def find_release(github: GitHub, tag: str) -> Release | None:
    """The published release of a tag, or else its draft, which only the listing shows."""
    if published := github.find(f"releases/tags/{quote(tag)}"):
        release: Release | None = Release(github, published)
    else:
        release = next((each for each in list_releases(github) if each.tag == tag), None)
    if release:
        release.refresh()
    return release


def commit_of_tag(github: GitHub, tag: str) -> str | None:
    """None if there is no such tag."""
    found = github.find(f"git/ref/tags/{quote(tag)}")
    while found and found["object"]["type"] == "tag":  # an annotated one
        found = github.get(f"git/tags/{found['object']['sha']}")
    return str(found["object"]["sha"]) if found else None


def create_draft(github: GitHub, tag: str, notes: str, prerelease: bool, lists_changes: bool) -> Release:
    fields = {"tag_name": tag, "name": tag, "body": notes, "draft": True, "prerelease": prerelease}
    is_first = True

    def attempt() -> Release:
        nonlocal is_first
        if not is_first and (made := find_release(github, tag)):
            return made  # only the answer was lost
        is_first = False
        try:
            return Release(
                github, github.send("POST", "releases", json=fields | {"generate_release_notes": lists_changes})
            )
        except GitHubError as error:
            # GitHub refuses its own notes if they pass 125,000 characters, as those of a first release can.
            if error.status != 422 or not lists_changes:
                raise
        return Release(github, github.send("POST", "releases", json=fields))

    return retrying(attempt, is_patient=True)
