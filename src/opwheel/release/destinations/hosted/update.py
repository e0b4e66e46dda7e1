"""Brings a site's pages up to its records. Of the indexes, only those of a changed release are read and written."""

from collections.abc import Iterator
from functools import partial

from opwheel.cache import Store
from opwheel.errors import CannotCheck
from opwheel.files import with_unix_lines
from opwheel.formats.manifest import MergedWheel
from opwheel.formats.site import (
    CATALOG_NAME,
    RELEASES_NAME,
    ListedRelease,
    ReleaseSummary,
    SiteCatalog,
    SiteContents,
    release_path,
)
from opwheel.net.http import Unreachable
from opwheel.release.destinations import Task
from opwheel.release.destinations.hosted.records import SiteRecords, refusing_invalid_values
from opwheel.release.destinations.hosted.storage import MOST_ROUNDS, Rewrite, not_ours
from opwheel.release.destinations.hosted.upload_times import with_times
from opwheel.release.destinations.pypi.rules import uploaded_wheels
from opwheel.release.site.address import SiteAddress
from opwheel.release.site.indexes import IndexPage, lines_on, packages_page
from opwheel.release.site.ownership import has_checksum, is_own, with_checksum
from opwheel.release.site.pages import fixed_files, front_page, release_page


class SiteUpdate:
    def __init__(self, records: SiteRecords, site_url: str | None, *, offline: bool = False) -> None:
        self._records, self._storage, self._offline = records, records.storage, offline
        self._address = SiteAddress.of(site_url, is_bucket=self._storage.is_bucket)

    def tasks(self) -> list[Task]:
        """Return the task that writes the pages, if any is out of date. Refuse if a page is somebody else's."""
        with refusing_invalid_values():
            pages = list(self._pages())
            verbs = {page.path: page.planned(self._storage) for page in pages}
        if not any(verbs.values()):
            return []
        address = self._storage.address
        changes = tuple(f"{verb} {address}/{path}" for path, verb in verbs.items() if verb in ("overwrite", "delete"))
        return [Task("write the site's pages", partial(self._write, pages), changes)]

    def _write(self, pages: list[Rewrite]) -> None:
        """Write the pages, and again if the records change meanwhile, so the last run to write has seen them all."""
        with refusing_invalid_values():
            if self._records.refresh():
                pages = list(self._pages())
            for _ in range(MOST_ROUNDS):
                for page in pages:
                    page.apply(self._storage)
                if not self._records.refresh():
                    return
                pages = list(self._pages())
        raise CannotCheck(f"the releases in {self._storage.address} keep changing; publish again")

    def _pages(self) -> Iterator[Rewrite]:
        """Yield the pages in an order that breaks no link if the run is cut short. The catalog comes last."""
        records = self._records
        summaries = records.by_preference()
        shown = [summary for summary in summaries if summary.wheel_count]
        gone = {path for path in records.stale_pages if not records.summaries.get(path)}
        for path, undated in list(records.undated.items()):
            yield Rewrite(f"{path}.json", partial(with_times, undated.times))
        if shown:
            yield Rewrite(".nojekyll", lambda stored: stored or b"")
            yield from (self._page(name, text) for name, text in fixed_files().items())
        for path in sorted(records.stale_pages - gone):
            # A new record's page is made even for a plan, so that an odd value is refused before it is published.
            yield Rewrite(f"{path}.html", partial(self._release_page, path), always_exists=path not in records.expected)
        yield from self._indexes(shown)
        listed = tuple(ListedRelease(package=each.package, version=each.version) for each in shown)
        yield self._file(RELEASES_NAME, SiteContents(releases=listed).to_json().encode() if shown else None)
        if not shown:
            yield self._file("index.html", None)
        elif latest := records.read(release_path(shown[0])):
            yield self._page("index.html", front_page(shown, latest.manifest, self._address, self._on_pypi(shown)))
        yield from (self._file(f"{path}.html", None) for path in sorted(gone))
        catalog = SiteCatalog(summaries=tuple(summaries))
        yield self._file(CATALOG_NAME, catalog.to_json(indent=None).encode() if summaries else None)

    def _on_pypi(self, summaries: list[ReleaseSummary]) -> list[MergedWheel]:
        """Ask PyPI which merged wheels it has. Without an answer the page gives the site's own, which always work."""
        package = summaries[0].package
        listed = [wheel for each in summaries if each.package == package for wheel in each.pypi]
        try:
            return uploaded_wheels(Store(offline=self._offline), package, listed) if listed else []
        except Unreachable:
            return []

    def _release_page(self, path: str, stored: bytes | None) -> bytes | None:
        record = self._records.read(path)
        return self._page(f"{path}.html", release_page(record) if record else None).make(stored)

    def _indexes(self, summaries: list[ReleaseSummary]) -> Iterator[Rewrite]:
        stale_packages: dict[str, list[str | None]] = {}
        for index, package in sorted(self._records.stale_indexes):
            stale_packages.setdefault(index, []).append(package)
        members: dict[str, dict[str, str]] = {index: {} for index in stale_packages}  # each release's package
        for summary in summaries:
            for index in members.keys() & summary.indexes:
                members[index][release_path(summary)] = summary.package
        for index, releases in members.items():
            for package in (*stale_packages[index], None):
                page = IndexPage(index, package)
                paths = [path for path, its in releases.items() if package in (its, None)]
                yield Rewrite(page.path, partial(self._index_page, page, paths))
            yield self._page(f"{index}/index.html", packages_page(index, set(releases.values())) if releases else None)

    def _index_page(self, page: IndexPage, releases: list[str], stored: bytes | None) -> bytes | None:
        """Make an index page, keeping the lines of each release that has not changed."""
        records = self._records
        present = lines_on(with_unix_lines(stored).decode()) if stored and has_checksum(page.path, stored) else {}
        lines = []
        for path in sorted(present.keys() - records.changed):
            # Another run has just published it.
            if not records.summaries.get(path) and records.read_if_ours(path):
                lines += present[path]
        for path in releases:
            if path in present and path not in records.changed:
                lines += present[path]
            else:
                lines += [link.line(page.depth) for link in records.links(path).get(page.index_path, ())]
        return self._page(page.path, page.text(lines) if lines else None).make(stored)

    def _page(self, path: str, text: str | None) -> Rewrite:
        return self._file(path, None if text is None else with_checksum(path, text))

    def _file(self, path: str, content: bytes | None) -> Rewrite:
        """Write or delete a file. Somebody else's file is never overwritten, and stays where ours would be deleted."""

        def make(stored: bytes | None) -> bytes | None:
            if stored is not None and with_unix_lines(stored) == content:
                return stored
            if stored is None or is_own(path, stored):
                return content
            if content is None:
                return stored
            raise not_ours(self._storage, path)

        return Rewrite(path, make)
