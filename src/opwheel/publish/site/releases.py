"""The releases that a site shows, and how it stores them for `opwheel install` and for its own next version."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from packaging.version import Version

from opwheel.errors import UsageError
from opwheel.records import Manifest
from opwheel.records.stored import Frozen, Stored

RELEASES_NAME = "releases.json"


class SiteRelease(Protocol):
    @property
    def manifest(self) -> Manifest: ...

    def asset_url(self, filename: str) -> str:
        """Where a file of the release is: a whole address, or one relative to the site's root."""


class StoredRelease(Stored):
    """releases/PACKAGE-VERSION.json"""

    kind = "release of a site"

    manifest: Manifest
    urls: dict[str, str]  # of each wheel

    def asset_url(self, filename: str) -> str:
        if filename not in self.urls:
            raise UsageError(f"the site's record of {self.manifest.tag} has no address for {filename}")
        return self.urls[filename]


class ListedRelease(Frozen):
    package: str
    version: str


class SiteContents(Stored):
    """releases.json"""

    kind = "list of a site's releases"

    releases: tuple[ListedRelease, ...]  # the one to prefer comes first


def release_path(release: ListedRelease | Manifest) -> str:
    """Without the suffix: `.json` is the record, and `.html` the page."""
    name = f"{release.package}-{release.version}"
    if not re.fullmatch(r"[a-z0-9][a-z0-9.!-]*", name):
        raise UsageError(f"{name!r} is not a normalized package name and version")
    return f"releases/{name}"


def by_preference(releases: Iterable[SiteRelease]) -> list[SiteRelease]:
    """Newest first, but pre-releases after all the others, as installers take them."""

    def key(release: SiteRelease) -> tuple[bool, Version]:
        version = Version(release.manifest.version)
        return not version.is_prerelease, version

    return sorted(releases, key=key, reverse=True)


def read_releases(site: Path) -> list[StoredRelease]:
    """What the site in this folder already holds."""
    if not (site / RELEASES_NAME).is_file():
        return []
    listed = SiteContents.read(site / RELEASES_NAME).releases
    return [StoredRelease.read(site / f"{release_path(release)}.json") for release in listed]
