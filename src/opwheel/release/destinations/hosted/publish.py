"""Publishes without a lock, so that a run which is killed holds up no other.

The wheels go first. A release is then published by one conditional write, of its record, and the pages follow.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from packaging.version import Version

from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Manifest, WheelFile
from opwheel.formats.manifest import METADATA
from opwheel.formats.site import NIGHTLY_FOLDER, StoredRelease, release_path
from opwheel.release.destinations import Task
from opwheel.release.destinations.hosted.records import (
    FILES,
    NIGHTLY_WHEEL,
    SiteRecords,
    download_path,
    held_wheels,
    wheel_path,
)
from opwheel.release.destinations.hosted.storage import Rewrite, WheelStorage, refuse_obstacle
from opwheel.release.destinations.hosted.update import SiteUpdate
from opwheel.release.gate.check import CheckedRelease
from opwheel.release.site.address import public_url
from opwheel.release.tags import oldest_night_kept


class SiteUpload:
    def __init__(
        self, checked: CheckedRelease, root: WheelStorage, site_url: str | None, *, offline: bool = False
    ) -> None:
        if checked.project.plan.occasion == "rehearsal":
            raise UsageError("a rehearsal goes to a draft on GitHub, and a folder or a bucket has no drafts")
        self._checked, self._manifest, self._offline = checked, checked.manifest, offline
        self._url = public_url(site_url, NIGHTLY_FOLDER if checked.manifest.nightly else "")
        self._storage = root.below(NIGHTLY_FOLDER) if checked.manifest.nightly else root
        self._records = SiteRecords(self._storage)
        self.address = self._storage.address

    def tasks(self) -> list[Task]:
        path = release_path(self._manifest)
        record = Rewrite(f"{path}.json", self._updated_record)
        self._records.expect(path, record.content_in(self._storage))

        tasks = self._uploads(self._records.expected[path])
        if change := record.planned(self._storage):
            changes = (f"overwrite {self.address}/{record.path}",) if change == "overwrite" else ()
            tasks.append(Task(f"publish {self._manifest.tag}", partial(record.apply, self._storage), changes))
        tasks += self._download_uploads(self._records.expected[path].manifest)
        # An old nightly's wheels go only once no page links to them.
        records, wheels = self._old_nightlies() if self._manifest.nightly else ([], [])
        return [*tasks, *records, *SiteUpdate(self._records, self._url, offline=self._offline).tasks(), *wheels]

    def _updated_record(self, stored: bytes | None) -> bytes:
        """Return the release's record with this run's wheels added."""
        record, published, urls, on_site = None, None, {}, set()
        if stored is not None:
            record = self._records.parsed(release_path(self._manifest), stored)
            published, urls = record.manifest, dict(record.urls)
            on_site = {wheel.filename for wheel in held_wheels(record).values()}
        manifest, wheels = self._checked.added_to(published, self.address)
        for wheel in wheels:
            if wheel.filename not in on_site:
                urls[wheel.filename] = quote(wheel_path(manifest, wheel))
        updated = self._records.upload_times.dated(StoredRelease(manifest=manifest, urls=urls), record)
        return updated.to_json(indent=None).encode()

    def _uploads(self, record: StoredRelease) -> list[Task]:
        """Upload each file of the release that the site lacks, or has with other bytes."""
        tasks, damaged = [], []
        ours = {wheel.sha256 for wheel in self._manifest.wheels}
        for location, wheel in held_wheels(record).items():
            for path, sha256 in wheel.hashes(location).items():
                stored = self._storage.sha256(path)
                if stored == sha256:
                    continue
                if wheel.sha256 not in ours:  # it came from another wheelhouse
                    damaged.append(path)
                    continue
                refuse_obstacle(self._storage, path)
                changes = (f"overwrite {self.address}/{path}, whose bytes are wrong",) if stored else ()
                tasks.append(Task(f"upload {path.rpartition('/')[2]}", partial(self._upload, wheel, path), changes))
        # Two parts of a release may both be damaged, so each must be able to repair its files first.
        if damaged and any(task.changes for task in tasks):
            return [*tasks, Task("check the release's other wheels", partial(self._refuse_damaged, damaged))]
        self._refuse_damaged(damaged)
        return tasks

    def _download_uploads(self, manifest: Manifest) -> Iterator[Task]:
        """A guessed address has no hash in it, so these follow the record, which only one of two runs can write."""
        for copy in self._checked.downloads_in(manifest):
            path = download_path(manifest, copy)
            stored = self._storage.sha256(path)
            if stored is None:
                refuse_obstacle(self._storage, path)
                yield Task(f"upload {copy.filename}", partial(self._upload, copy, path))
            elif stored != copy.sha256:
                raise WheelFault(
                    f"{self.address}/{path} has other bytes, as after a withdrawn release, and is never replaced; "
                    "tag a new version, or delete that file"
                )

    def _refuse_damaged(self, paths: list[str]) -> None:
        if paths:
            raise WheelFault(
                f"{self.address}/{paths[0]} is missing, or is not the file that was published, and these wheels do not "
                "include it; put it back, or publish again from the wheelhouse that has it"
            )

    def _upload(self, wheel: WheelFile, path: str) -> None:
        if path.endswith(METADATA):
            Rewrite(path, lambda _: self._checked.metadata[wheel.filename]).apply(self._storage)
        else:
            with self._checked.file(wheel) as file:
                self._storage.upload(path, file, wheel.sha256)

    def _old_nightlies(self) -> tuple[list[Task], list[Task]]:
        """Return the removals of this package's old nightlies: first of their records, and then of their wheels."""
        package = self._manifest.package
        releases = {each.version: each for each in self._records.summaries.ordered() if each.package == package}
        nights = {version: Version(version).dev or 0 for version, each in releases.items() if each.nightly}
        oldest = oldest_night_kept(self._checked.project.matrix, nights.values())

        records = []
        unused: dict[str, list[str]] = defaultdict(list)
        for version, night in nights.items():
            path = release_path(releases[version])
            if night < oldest and version != self._manifest.version and (record := self._records.read(path)):
                refuse_obstacle(self._storage, f"{path}.json")
                self._records.expect(path, None)
                records.append(self._removal(f"the nightly {version}", [f"{path}.json"]))
                unused[version] += held_wheels(record)
        # What a killed run has left has no record. There, a wheel is ours if its folder is named after its hash.
        files = self._storage.sizes(FILES)
        for left in filter(None, map(NIGHTLY_WHEEL.fullmatch, sorted(files))):
            is_old = left["package"] == package and int(left["night"]) < oldest and left["version"] not in releases
            if is_old and (self._storage.sha256(left.string) or "").startswith(left["hash"]):
                unused[left["version"]].append(left.string)

        wheels = []
        for version, paths in sorted(unused.items()):
            # A wheel goes after its metadata, which nothing else would lead to.
            paths = [path + suffix for path in paths for suffix in (METADATA, "")]
            paths = [path for path in paths if path in files and not self._storage.obstacle(path)]
            if paths:
                wheels.append(self._removal(f"the wheels of the nightly {version}", paths))
        return records, wheels

    def _removal(self, what: str, paths: list[str]) -> Task:
        def delete() -> None:
            for path in paths:
                self._storage.delete(path)

        return Task(f"remove {what}", delete, tuple(f"delete {self.address}/{path}" for path in paths))
