"""The releases that a site shows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from packaging.version import Version

from opwheel.formats import Manifest
from opwheel.formats.site import RELEASES_NAME, SiteContents, StoredRelease, release_path


class SiteRelease(Protocol):
    @property
    def manifest(self) -> Manifest: ...

    def asset_url(self, filename: str) -> str:
        """Where a file of the release is: a whole address, or one relative to the site's root."""


def by_preference(releases: Iterable[SiteRelease]) -> list[SiteRelease]:
    """Newest first, but pre-releases after all the others, as installers take them."""

    def key(release: SiteRelease) -> tuple[bool, int, Version]:
        version = Version(release.manifest.version)
        # The package's own version may go down, as after a release candidate.
        return not version.is_prerelease, (version.dev or 0) if release.manifest.nightly else 0, version

    return sorted(releases, key=key, reverse=True)


def stage_of(manifest: Manifest) -> str | None:
    """The label of a release that is not final."""
    return "nightly" if manifest.nightly else "pre-release" if Version(manifest.version).is_prerelease else None


def read_releases(site: Path) -> list[StoredRelease]:
    """What the site in this folder already holds."""
    if not (site / RELEASES_NAME).is_file():
        return []
    listed = SiteContents.read(site / RELEASES_NAME).releases
    return [StoredRelease.read(site / f"{release_path(release)}.json") for release in listed]
