"""A site's records, which say what is published, and how they differ from what its pages were last made from.

The catalog says the latter. So only the records that differ from it are read.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from opwheel.errors import UsageError
from opwheel.formats import Manifest, ReleasedWheel
from opwheel.formats.manifest import Download
from opwheel.formats.old_sites import old_wheel_path
from opwheel.formats.site import (
    CATALOG_NAME,
    RELEASES_NAME,
    ReleaseSummary,
    SiteCatalog,
    SiteContents,
    StoredRelease,
    release_path,
)
from opwheel.release.destinations.hosted.storage import Storage, not_ours
from opwheel.release.destinations.hosted.upload_times import UploadTimes, times_in, with_times
from opwheel.release.site.indexes import IndexPage, Link, checked_index_path, links_of
from opwheel.release.site.ownership import is_own
from opwheel.release.site.summaries import Summaries, summary_of

_RECORD = re.compile(r"releases/[a-z0-9][a-z0-9.!-]*\.json")
FILES = "files"

_NAME = r"\w[\w.+!-]*\.whl"
NIGHTLY_WHEEL = re.compile(
    rf"{FILES}/(?P<package>[^/]+)/(?P<version>[^/]+\.dev(?P<night>\d{{8}}))/(?P<hash>[0-9a-f]{{16}})/{_NAME}", re.ASCII
)


class Undated(NamedTuple):
    """A stored record that lacks upload times."""

    times: dict[str, str]
    size: int
    dated_size: int  # once it has them


class SiteRecords:
    """The records of a site's releases, each of which is known by its `release_path`."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.changed: set[str] = set()  # releases, also those that are gone
        self.stale_pages: set[str] = set()  # the releases whose own page is to be written or deleted
        self.stale_indexes: set[IndexPage] = set()
        self.expected: dict[str, StoredRelease] = {}  # the records that this run is about to write
        self.upload_times = UploadTimes(storage)
        self.undated: dict[str, Undated] = {}
        self._links: dict[str, dict[str, list[Link]]] = {}  # of the records that have been read, by index
        self._foreign: set[str] = set()  # other people's JSON among the records
        stored = storage.read(CATALOG_NAME)
        if stored and not is_own(CATALOG_NAME, stored.content):
            raise not_ours(storage, CATALOG_NAME)
        catalog = SiteCatalog.parse(stored.content, f"{storage.address}/{CATALOG_NAME}") if stored else None
        with refusing_invalid_values():
            self.summaries = Summaries(catalog.summaries if catalog else ())
            self.refresh()

    def read(self, path: str) -> StoredRelease | None:
        if path in self.expected:
            return self.expected[path]
        stored = self.storage.read(f"{path}.json")
        if stored is None:
            return None
        record = self.parsed(path, stored.content)
        if all(cell.wheel.sha256 in record.upload_times for cell in record.manifest.cells):
            self.undated.pop(path, None)
            return record
        times = self.upload_times.of_stored(record, _paths_on_site(record))
        self.undated[path] = Undated(times, len(stored.content), len(with_times(times, stored.content) or b""))
        return replace(record, upload_times=times)

    def read_if_ours(self, path: str) -> StoredRelease | None:
        """Read a record. A file that is not one is somebody else's, unless the site lists it as a release."""
        try:
            return self.read(path)
        except UsageError:
            if self.summaries.get(path) or path in self._listed():
                raise
        self._foreign.add(path)
        return None

    def parsed(self, path: str, content: bytes) -> StoredRelease:
        record = StoredRelease.parse(content, f"{self.storage.address}/{path}.json")
        if release_path(record.manifest) != path:
            raise not_ours(self.storage, f"{path}.json")
        return record

    def links(self, path: str) -> dict[str, list[Link]]:
        """Return the links to a release's wheels, by the path of their index."""
        if path not in self._links:
            record = self.read(path)
            self._links[path] = links_of(record) if record else {}
        return self._links[path]

    def expect(self, path: str, content: bytes | None) -> None:
        """Note that a record will hold this content, or be gone, by the time that the pages are written."""
        self.stale_pages.add(path)
        self.undated.pop(path, None)
        with refusing_invalid_values():
            if content is None:
                self._remove(path)
            else:
                self.expected[path] = self.parsed(path, content)
                self._add(self.expected[path], len(content))

    def refresh(self) -> bool:
        """Read the stored records in place of the expected ones. Return whether any has changed."""
        expected, self.expected = self.expected, {}
        files = self.storage.sizes("releases")
        sizes = {name.removesuffix(".json"): size for name, size in files.items() if _RECORD.fullmatch(name)}
        gone = set(self.summaries.paths()) - sizes.keys()
        for path in gone:
            self._remove(path)
        self.stale_pages |= gone
        has_changed = bool(gone)
        for path in sorted(sizes.keys() - self._foreign):
            known = self.summaries.get(path)
            if known and self._is_unchanged(known, sizes[path], expected.get(path)):
                continue
            if record := self.read_if_ours(path):
                self._add(record, self.undated[path].dated_size if path in self.undated else sizes[path])
                has_changed = True
                if known or f"{path}.html" not in files:
                    self.stale_pages.add(path)
        return has_changed

    def by_preference(self) -> list[ReleaseSummary]:
        """Return the summaries, each with its offers, among them those that it takes over from a removed release."""
        for path in self.summaries.take_successors():
            summary, record = self.summaries.get(path), self.read(path)
            if summary and record:
                self.summaries.add(summary_of(record, summary.record_size, summary.indexes))
        return self.summaries.ordered()

    def _is_unchanged(self, known: ReleaseSummary, size: int, expected: StoredRelease | None) -> bool:
        path = release_path(known)
        if path in self.undated and size == self.undated[path].size:
            return True
        if size != known.record_size:
            return False
        # Another run may have stored the same wheels first. Its record then differs only in their times.
        stored = self.storage.read(f"{path}.json") if expected else None
        if expected is None or stored is None:
            return True
        return times_in(stored.content) == expected.upload_times

    def _listed(self) -> set[str]:
        stored = self.storage.read(RELEASES_NAME)
        if stored is None or not is_own(RELEASES_NAME, stored.content):
            return set()
        return {release_path(each) for each in SiteContents.parse(stored.content, RELEASES_NAME).releases}

    def _add(self, record: StoredRelease, size: int) -> None:
        path = release_path(record.manifest)
        self._remove(path)
        self._links[path] = links_of(record)
        self.summaries.add(summary_of(record, size, self._links[path]))
        self.stale_indexes |= {IndexPage(index, record.manifest.package) for index in self._links[path]}

    def _remove(self, path: str) -> None:
        if summary := self.summaries.get(path):
            self.stale_indexes |= {IndexPage(checked_index_path(index), summary.package) for index in summary.indexes}
        self.summaries.remove(path)
        self.changed.add(path)


@contextmanager
def refusing_invalid_values() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"a release's manifest holds a value that opwheel did not write: {error}") from error


def wheel_path(manifest: Manifest, wheel: ReleasedWheel) -> str:
    """Return a wheel's path on the site. It holds the hash, so two runs never write different bytes to one place."""
    if not _is_named_for(manifest, wheel.filename) or not re.fullmatch("[0-9a-f]{64}", wheel.sha256):
        raise UsageError(f"{release_path(manifest)}.json names {wheel.filename!r}, which opwheel did not write")
    return f"{FILES}/{manifest.package}/{manifest.version}/{wheel.sha256[:16]}/{wheel.filename}"


def download_path(manifest: Manifest, copy: Download) -> str:
    """Return the path of a wheel's copy, which a script can guess."""
    return f"{FILES}/{manifest.package}/{manifest.version}/{copy.filename}"


def held_wheels(record: StoredRelease) -> dict[str, ReleasedWheel]:
    """Return the release's wheels that lie on the site, by path. A stored address is only compared, never followed."""
    held = {}
    for wheel in record.manifest.wheels:
        path = unquote(record.asset_url(wheel.filename))
        if path in (wheel_path(record.manifest, wheel), old_wheel_path(wheel.filename)):
            held[path] = wheel
    return held


def _paths_on_site(record: StoredRelease) -> dict[str, str]:
    return {wheel.sha256: path for path, wheel in held_wheels(record).items()}


def _is_named_for(manifest: Manifest, filename: str) -> bool:
    try:
        package, version, _, _ = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        return False
    is_plain = re.fullmatch(_NAME, filename, re.ASCII)
    return bool(is_plain) and (package, version.public) == (manifest.package, manifest.version)
