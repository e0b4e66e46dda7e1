"""Lists a repository's releases on a site. Their wheels stay on GitHub, where only the gate can have put them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from opwheel.errors import UsageError, WheelFault
from opwheel.formats.site import NIGHTLY_FOLDER, StoredRelease, release_path
from opwheel.release.additions import merge_manifests, replaced_wheel
from opwheel.release.destinations import Task
from opwheel.release.destinations.hosted.records import SiteRecords, held_wheels
from opwheel.release.destinations.hosted.storage import Rewrite, Storage
from opwheel.release.destinations.hosted.update import SiteUpdate
from opwheel.release.site.address import public_url


def mirror_tasks(root: Storage, repository: str, releases: Sequence[StoredRelease], url: str | None) -> list[Task]:
    """Bring the site in line with the repository. Wheels that the site has from elsewhere stay on it."""
    releases = [release for release in releases if release.manifest.cells]
    tagged = [release for release in releases if not release.manifest.nightly]
    nightlies = [release for release in releases if release.manifest.nightly]
    tasks = [
        *_tasks(root, repository, tagged, public_url(url)),
        *_tasks(root.below(NIGHTLY_FOLDER), repository, nightlies, public_url(url, NIGHTLY_FOLDER)),
    ]
    if not releases and not tasks:
        raise UsageError("there is no release with wheels to put on the site yet; `opwheel publish` makes one")
    return tasks


def _tasks(storage: Storage, repository: str, releases: Sequence[StoredRelease], url: str | None) -> Iterator[Task]:
    records, by_path = SiteRecords(storage), _by_path(releases)
    for path in sorted({*by_path, *records.summaries.paths()}):
        record = Rewrite(f"{path}.json", partial(_updated_record, records, path, repository, by_path.get(path)))
        change = record.planned(storage)
        if change or path in by_path:
            records.expect(path, record.content_in(storage))
        if change:
            yield Task(f"{change} {storage.address}/{record.path}", partial(record.apply, storage))
    yield from SiteUpdate(records, url).tasks()


def _by_path(releases: Sequence[StoredRelease]) -> dict[str, StoredRelease]:
    by_path: dict[str, StoredRelease] = {}
    for release in releases:
        manifest = release.manifest
        first = by_path.setdefault(release_path(manifest), release).manifest
        if first.tag != manifest.tag:
            raise UsageError(
                f"the releases {first.tag} and {manifest.tag} are both version {first.version}; delete one"
            )
    return by_path


def _updated_record(
    records: SiteRecords, path: str, repository: str, on_github: StoredRelease | None, stored: bytes | None
) -> bytes | None:
    """Return a release's record, with what the repository has now in place of what it had."""
    earlier = records.parsed(path, stored) if stored is not None else None
    kept = _from_elsewhere(earlier, repository) if earlier else None
    if on_github is None and kept == earlier:
        return stored
    record = _merged(on_github, kept) if on_github and kept else on_github or kept
    return records.upload_times.dated(record, earlier).to_json(indent=None).encode() if record else None


def _from_elsewhere(record: StoredRelease, repository: str) -> StoredRelease | None:
    downloads = f"/{repository}/releases/download/".lower()
    urls = {name: url for name, url in record.urls.items() if downloads not in url.lower()}
    if urls == record.urls:
        return record
    cells = tuple(cell for cell in record.manifest.cells if cell.wheel.filename in urls)
    return StoredRelease(manifest=replace(record.manifest, cells=cells), urls=urls) if cells else None


def _merged(on_github: StoredRelease, kept: StoredRelease) -> StoredRelease:
    if wheel := replaced_wheel(kept.manifest, on_github.manifest):
        raise WheelFault(
            f"the site already has another {wheel.filename} than the release {on_github.manifest.tag} on GitHub, and "
            "a published file is never replaced; write another site"
        )
    on_site = {wheel.filename: kept.asset_url(wheel.filename) for wheel in held_wheels(kept).values()}
    manifest = merge_manifests(on_github.manifest, kept.manifest)
    return replace(on_github, manifest=manifest, urls=kept.urls | on_github.urls | on_site)
