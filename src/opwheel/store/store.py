"""The one door to indexes and downloaded wheels."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.requirements import Requirement

from opwheel.errors import CannotCheck
from opwheel.files import sha256_of
from opwheel.model.platform import Target
from opwheel.store import closure
from opwheel.store.cache import Cache, key_of
from opwheel.store.download import download
from opwheel.store.index import list_wheels
from opwheel.store.network import BadTransfer, Network, Unreachable, is_refusal
from opwheel.store.settings import IndexSettings
from opwheel.wheel.archive import WheelArchive, is_metadata
from opwheel.wheel.metadata import Metadata, active_requirements
from opwheel.wheel.reference import WheelRef

T = TypeVar("T")

_DAY = 24 * 3600


class Member(NamedTuple):
    name: str
    size: int
    crc: int


class Store:
    def __init__(self, cache: Cache | None = None, *, offline: bool = False, indexes: IndexSettings | None = None):
        self.cache = cache or Cache()
        self.offline = offline
        self.indexes = indexes or IndexSettings.of_user()
        self.network = Network(offline)
        for address in filter(None, (self.indexes.default, *self.indexes.extra)):
            self.network.register(address)
        self._listings: dict[tuple[str, str], list[WheelRef] | Unreachable] = {}

    def wheels(self, project: str, index: str | None = None) -> list[WheelRef]:
        """A project's wheels on this index, or else on the first of the user's indexes that has any."""
        for address in [index] if index else self.indexes.addresses:
            if (address, project) not in self._listings:
                try:
                    self._listings[address, project] = list_wheels(address, project, self.network, self.cache)
                except Unreachable as error:
                    self._listings[address, project] = error
            listing = self._listings[address, project]
            if isinstance(listing, Unreachable):
                raise listing
            if listing:
                return listing
        return []

    def find_wheel(self, requirement: Requirement, target: Target, index: str | None = None) -> WheelRef | None:
        return closure.best_wheel(self.wheels(requirement.name, index), requirement.specifier, target)

    def local_wheel(self, path: Path) -> WheelRef:
        """Like `WheelRef.of_file`, but a file that has not changed is not hashed again."""
        if not path.is_file():
            return WheelRef.of_file(path)  # which says what is wrong
        status = path.stat()
        key = key_of(path.resolve(), path.name, status.st_size, status.st_mtime_ns)
        return WheelRef(*self.cache.remember("local", key, lambda: astuple(WheelRef.of_file(path))))

    def fetch(self, wheel: WheelRef) -> Path:
        """The wheel on disk under its own name, checked against its hash and kept in the cache."""
        if path := self._on_disk(wheel):
            return path
        folder = self.cache.folder(
            "wheels", key_of(wheel.identity), lambda folder: download(wheel, folder / wheel.filename, self.network)
        )
        return folder / wheel.filename

    @contextmanager
    def borrow(self, wheel: WheelRef) -> Iterator[Path]:
        """Like `fetch`, but a wheel that was not on disk already is deleted afterwards."""
        if path := self._on_disk(wheel):
            yield path
            return
        with self.cache.scratch() as folder:
            download(wheel, folder / wheel.filename, self.network)
            yield folder / wheel.filename

    def members(self, wheel: WheelRef) -> list[Member]:
        """The wheel's files, read by ranges where the server allows. Ranges cannot be checked against the hash."""

        def listing(archive: zipfile.ZipFile) -> list[Member]:
            return [Member(info.filename, info.file_size, info.CRC) for info in archive.infolist() if not info.is_dir()]

        rows = self.cache.remember("listings", key_of(wheel.identity), lambda: self._peek(wheel, listing))
        return [Member(*row) for row in rows]

    def read_member(self, wheel: WheelRef, name: str) -> bytes:
        """One small file of the wheel, read by ranges where the server allows."""
        key = key_of(wheel.identity, name)
        if (content := self.cache.read_bytes("members", key)) is None:
            content = self._peek(wheel, lambda archive: archive.read(name))
            self.cache.write_bytes("members", key, content)
        return content

    def metadata(self, wheel: WheelRef) -> bytes:
        def from_wheel(archive: zipfile.ZipFile) -> bytes:
            if name := next(filter(is_metadata, archive.namelist()), None):
                return archive.read(name)
            raise CannotCheck(f"{wheel.filename} has no METADATA")

        def from_index() -> bytes | None:
            # PEP 658. Mirrors serve these files without announcing them, so we simply ask.
            response = self.network.get(wheel.url + ".metadata")
            return response.content if response.ok and b"Metadata-Version:" in response.content[:4096] else None

        if (content := self.cache.read_bytes("metadata", key_of(wheel.identity))) is None:
            content = None if self._on_disk(wheel) else self.network.attempt(wheel.url, from_index)
            content = content or self._peek(wheel, from_wheel)
            self.cache.write_bytes("metadata", key_of(wheel.identity), content)
        return content

    def requirements(self, wheel: WheelRef) -> list[Requirement]:
        return Metadata(self.metadata(wheel)).requirements

    def required_wheels(self, wheel: WheelRef, target: Target, extras: Iterable[str] = ()) -> list[WheelRef]:
        """Every wheel that installing this one would bring to the target, itself left out."""
        return self.resolve(active_requirements(self.requirements(wheel), target, extras), target, skip=[wheel.name])

    def resolve(self, requirements: list[Requirement], target: Target, skip: Iterable[str] = ()) -> list[WheelRef]:
        """The wheels that these requirements bring, not following those named in `skip`. Remembered for a day."""
        skipped = frozenset(skip)
        key = key_of(requirements, target, sorted(skipped), self.indexes.default, self.indexes.extra)

        def compute() -> list[tuple[object, ...]]:
            return [astuple(wheel) for wheel in closure.follow(requirements, target, self, skipped)]

        return [WheelRef(*row) for row in self.cache.remember("closures", key, compute, None if self.offline else _DAY)]

    def _on_disk(self, wheel: WheelRef) -> Path | None:
        if (path := wheel.local_path) is None:
            folder = self.cache.existing_folder("wheels", key_of(wheel.identity))
            return folder and folder / wheel.filename
        if not path.is_file():
            raise Unreachable(f"{path}: no such file")
        status = path.stat()
        key = key_of(path, status.st_size, status.st_mtime_ns)
        if wheel.sha256 and self.cache.remember("hashes", key, lambda: sha256_of(path)) != wheel.sha256:
            raise Unreachable(f"{path} does not have the expected sha256 {wheel.sha256}")
        return path

    def _peek(self, wheel: WheelRef, read: Callable[[zipfile.ZipFile], T]) -> T:
        def by_ranges(from_the_end: bool = True) -> list[T]:
            import remotezip

            options: dict[str, object] = {"timeout": self.network.timeout, "auth": self.network.login(wheel.url)}
            options |= {"session": self.network.session, "support_suffix_range": from_the_end}
            try:
                with remotezip.RemoteZip(wheel.url, **options) as archive:
                    return [read(archive)]
            except (remotezip.RangeNotSupported, zipfile.BadZipFile):
                return []
            except remotezip.RemoteZipError as error:
                if not is_refusal(error):
                    raise BadTransfer(str(error)) from error
            # Some CDNs and proxies refuse a range that is counted from the end, with 501, 416 or even 404.
            return by_ranges(from_the_end=False) if from_the_end else []

        if not self._on_disk(wheel) and (found := self.network.attempt(wheel.url, by_ranges)):
            return found[0]
        with self.borrow(wheel) as path, WheelArchive(path), zipfile.ZipFile(path) as archive:
            return read(archive)
