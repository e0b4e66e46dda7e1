"""What a site stores for `opwheel install`, and for its own next version."""

import re
from dataclasses import field
from typing import Any

from opwheel.errors import UsageError
from opwheel.formats.manifest import Manifest, MergedWheel, ReleasedCell, ReleasedWheel
from opwheel.formats.stored import Frozen, Stored

RELEASES_NAME = "releases.json"
CATALOG_NAME = "opwheel-catalog.json"
NIGHTLY_FOLDER = "nightly"  # a site of its own, within that of the releases


class StoredRelease(Stored):
    """A release and the addresses of its wheels, which a site stores as releases/PACKAGE-VERSION.json."""

    kind = "release of a site"

    manifest: Manifest
    urls: dict[str, str]  # of each wheel
    upload_times: dict[str, str] = field(default_factory=dict)  # by sha256. An earlier opwheel stored none

    @classmethod
    def without_unknown_cells(cls, data: dict[str, Any]) -> dict[str, Any]:
        manifest = data.get("manifest")
        return data | {"manifest": Manifest.without_unknown_cells(manifest)} if isinstance(manifest, dict) else data

    def asset_url(self, filename: str) -> str:
        if filename not in self.urls:
            raise UsageError(f"the site's record of {self.manifest.tag} has no address for {filename}")
        return self.urls[filename]


class ListedRelease(Frozen):
    package: str
    version: str


class SiteContents(Stored):
    """The list of a site's releases, stored as releases.json."""

    kind = "list of a site's releases"

    releases: tuple[ListedRelease, ...]  # the one to prefer comes first


class OfferedWheel(Frozen):
    """A wheel that the picker may give, with all that decides whether it does."""

    cells: tuple[ReleasedCell, ...]
    url: str
    failed_on: tuple[tuple[str, str], ...]  # the Pythons and framework minors where a check found it at fault
    is_beside_cuda: bool  # its release has a CUDA wheel for this system and framework
    withheld: dict[str, tuple[str, ...]]  # by index: the Pythons that do not get it there, for another cell's failure

    @property
    def file(self) -> ReleasedWheel:
        return self.cells[0].wheel


class ReleaseSummary(ListedRelease):
    nightly: bool
    no_gpu_runner: bool
    record_size: int  # shows a listing that the record has changed, and survives a copy of the site
    wheel_count: int
    indexes: tuple[str, ...]
    wheels: tuple[OfferedWheel, ...]  # those that no wheel of a preferred release takes the place of
    pypi: tuple[MergedWheel, ...] = ()  # only while it has such wheels

    @staticmethod
    def migrated(data: dict[str, Any]) -> dict[str, Any]:
        """Have a release read again from its record, if its summary is from before summaries listed wheels."""
        return data if "wheels" in data else data | {"wheels": [], "record_size": -1}


class SiteCatalog(Stored):
    """opwheel-catalog.json: what the pages were made from, so that a new release needs no other's record."""

    kind = "catalog of a site"

    summaries: tuple[ReleaseSummary, ...]


def release_path(release: ListedRelease | Manifest) -> str:
    """Return a release's path on the site. With `.json` it is the record, and with `.html` the page."""
    name = f"{release.package}-{release.version}"
    if not re.fullmatch(r"[a-z0-9][a-z0-9.!-]*", name):
        raise UsageError(f"{name!r} is not a normalized package name and version")
    return f"releases/{name}"
