"""Publishes without a lock, so that a run which is killed holds up no other.

A wheel's path has its hash in it, so two runs never write different bytes to one place. A release is published by one
conditional write, of its record. The pages are made from the records, and made again if those have changed meanwhile.
"""

from collections.abc import Iterator
from functools import partial
from urllib.parse import quote, unquote

from packaging.version import Version

from opwheel.errors import CannotCheck, UsageError
from opwheel.formats import ReleasedWheel
from opwheel.formats.site import RELEASES_NAME, StoredRelease, release_path
from opwheel.release.destinations.delivery import Delivery, oldest_night_kept
from opwheel.release.destinations.hosted.storage import Held, Storage
from opwheel.release.destinations.protocol import Task
from opwheel.release.site import site_pages

_FILES, _RECORDS = "files", "releases"
_MOST_ROUNDS = 20

Records = dict[str, StoredRelease]  # by path


class HostedSite:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @property
    def address(self) -> str:
        return self._storage.address

    def tasks(self, delivery: Delivery) -> list[Task]:
        if delivery.project.plan.occasion == "rehearsal":
            raise UsageError("a rehearsal goes to a draft on GitHub, and a folder or a bucket has no drafts")
        if self._storage.read("index.html") and not self._storage.read(RELEASES_NAME):
            raise UsageError(f"{self.address} holds another site, whose index.html would be lost; name a folder in it")
        records, path = self._records(), f"{release_path(delivery.manifest)}.json"
        record = _joined(delivery, records.get(path))
        tasks = list(self._uploads(delivery, record))
        if record != records.get(path):
            tasks.append(Task(f"publish {delivery.manifest.tag}", partial(self._publish, delivery, path)))
        if any(self._stale_pages(records | {path: record}, delivery)):
            tasks.append(Task("write the site's pages", partial(self._write_pages, delivery)))
        return tasks

    def drop_nightlies(self, delivery: Delivery, keep: int) -> Iterator[Task]:
        package = delivery.manifest.package
        versions = [each.manifest.version for each in self._records().values() if each.manifest.package == package]
        oldest = oldest_night_kept(map(_night_of, [*versions, delivery.manifest.version]), keep)
        # By their files, which go last: a removal that was cut off is then taken up again.
        folders = {path.split("/")[2] for path in self._storage.paths(f"{_FILES}/{package}")}
        for version in sorted(each for each in folders if _night_of(each) < oldest):
            yield Task(f"remove the nightly {version}", partial(self._remove, delivery, version))

    def _uploads(self, delivery: Delivery, record: StoredRelease) -> Iterator[Task]:
        present = self._storage.paths(_FILES)
        for wheel in delivery.wheels_for(record.manifest):
            path = unquote(record.asset_url(wheel.filename))
            if path not in present:
                yield Task(f"upload {wheel.filename}", partial(self._upload, delivery, wheel, path))
            if f"{path}.metadata" not in present:
                write = partial(self._storage.write, f"{path}.metadata", delivery.passed.metadata[wheel.filename])
                yield Task(f"upload {wheel.filename}.metadata", write)

    def _upload(self, delivery: Delivery, wheel: ReleasedWheel, path: str) -> None:
        self._storage.upload(path, delivery.wheelhouse.path(wheel), wheel.sha256)
        delivery.wheelhouse.make_room()

    def _publish(self, delivery: Delivery, path: str) -> None:
        for _ in range(_MOST_ROUNDS):
            seen = self._storage.read(path)
            record = _joined(delivery, self._parsed(path, seen) if seen else None)
            if self._storage.write_if(path, record.to_json(indent=None).encode(), seen):
                return
        raise CannotCheck(f"{self.address}/{path} keeps changing; publish again")

    def _write_pages(self, delivery: Delivery) -> None:
        records = self._records()
        for _ in range(_MOST_ROUNDS):
            for path, content in self._stale_pages(records, delivery):
                self._storage.write(path, content)
            written_from, records = records, self._records()
            if records == written_from:
                return
        raise CannotCheck(f"the releases in {self.address} keep changing; publish again")

    def _stale_pages(self, records: Records, delivery: Delivery) -> Iterator[tuple[str, bytes]]:
        for path, text in site_pages(list(records.values()), delivery.site_url):
            if path not in records and ((held := self._storage.read(path)) is None or held.content != text.encode()):
                yield path, text.encode()

    def _remove(self, delivery: Delivery, version: str) -> None:
        package = delivery.manifest.package
        self._storage.delete(f"{_RECORDS}/{package}-{version}.json")
        self._write_pages(delivery)
        # Such as the index of a variant that no nightly has any longer.
        pages = {path for path in self._storage.paths("") if path.endswith(".html")}
        unused = pages - dict(site_pages(list(self._records().values()), delivery.site_url)).keys()
        for path in [*unused, *self._storage.paths(f"{_FILES}/{package}/{version}")]:
            self._storage.delete(path)

    def _records(self) -> Records:
        paths = sorted(path for path in self._storage.paths(_RECORDS) if path.endswith(".json"))
        return {path: self._parsed(path, held) for path in paths if (held := self._storage.read(path))}

    def _parsed(self, path: str, held: Held) -> StoredRelease:
        return StoredRelease.parse(held.content, f"{self.address}/{path}")


def _joined(delivery: Delivery, published: StoredRelease | None) -> StoredRelease:
    manifest = delivery.joined_to(published.manifest if published else None)
    folder = f"{_FILES}/{manifest.package}/{manifest.version}"
    urls = {wheel.filename: quote(f"{folder}/{wheel.sha256[:16]}/{wheel.filename}") for wheel in manifest.wheels}
    return StoredRelease(manifest=manifest, urls=urls | (published.urls if published else {}))


def _night_of(version: str) -> int:
    return Version(version).dev or 0
