"""Lists wheels on indexes, downloads them and reads parts of them, all through the cache."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from packaging.requirements import Requirement

from opwheel import limits
from opwheel.cache.directory import Cache, key_of
from opwheel.cache.listings import Links, list_wheels
from opwheel.cache.uv_tokens import UvTokens
from opwheel.errors import CannotCheck
from opwheel.files import sha256_of
from opwheel.model.platform import Target
from opwheel.net import resolver
from opwheel.net.download import download
from opwheel.net.http import Network, Unreachable
from opwheel.net.index_settings import IndexSettings
from opwheel.redact import TORCH_INDEX_VARIABLE, note_setting
from opwheel.wheel.archive import WheelArchive, is_metadata
from opwheel.wheel.metadata import Metadata
from opwheel.wheel.reference import WheelRef

if TYPE_CHECKING:
    from opwheel.net.ranges import RemoteArchive

T = TypeVar("T")

_DAY = 24 * 3600


class Store:
    def __init__(self, cache: Cache | None = None, *, offline: bool = False, indexes: IndexSettings | None = None):
        self.cache = cache or Cache()
        self.offline = offline
        self.indexes = indexes or IndexSettings.of_user()
        self.network = Network(offline)
        self.links = Links(self.network)
        for address in filter(None, (self.indexes.default, *self.indexes.extra, os.environ.get(TORCH_INDEX_VARIABLE))):
            note_setting(address)
            self.links.add_index(address)
        if self.indexes.default or self.indexes.extra:
            records = UvTokens(self.cache)
            records.restore_tokens()
            atexit.register(records.hide_tokens)
        self._listings: dict[tuple[str, str], list[WheelRef] | Unreachable] = {}

    def wheels(self, project: str, index: str | None = None) -> list[WheelRef]:
        """Lists a project's wheels on this index, or else on the first of the user's indexes that has any."""
        for address in [index] if index else self.indexes.addresses:
            if (address, project) not in self._listings:
                self.links.add_index(address)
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
        return resolver.best_wheel(self.wheels(requirement.name, index), requirement.specifier, target)

    def local_wheel(self, path: Path) -> WheelRef:
        """Describes a wheel on disk, without hashing it again if it has not changed."""
        if not path.is_file():
            return WheelRef.of_file(path)  # which says what is wrong
        status = path.stat()
        key = key_of(path.resolve(), path.name, status.st_size, status.st_mtime_ns)
        return WheelRef(*self.cache.remember("local", key, lambda: astuple(WheelRef.of_file(path))))

    def fetch(self, wheel: WheelRef) -> Path:
        """Returns the wheel on disk under its own name, checked against its hash and kept in the cache."""
        download_into = partial(self._download, wheel)
        return (
            self._on_disk(wheel) or self.cache.folder("wheels", key_of(wheel.identity), download_into) / wheel.filename
        )

    @contextmanager
    def borrow(self, wheel: WheelRef) -> Iterator[Path]:
        """Like `fetch`, but a wheel that was not on disk already is deleted afterwards."""
        path = self._on_disk(wheel)
        if path:
            yield path
            return
        with self.cache.scratch() as folder:
            self._download(wheel, folder)
            yield folder / wheel.filename

    def members(self, wheel: WheelRef) -> dict[str, int]:
        """Lists files and their sizes, by ranges where the server allows, which cannot be checked against the hash."""

        def listing(archive: "WheelArchive | RemoteArchive") -> dict[str, int]:
            return {name: info.file_size for name, info in archive.members.items()}

        return dict(self.cache.remember("listings", key_of(wheel.identity), lambda: self._read_archive(wheel, listing)))

    def read_member(self, wheel: WheelRef, name: str) -> bytes:
        """Reads one small file of the wheel, by ranges where the server allows."""
        read = partial(self._read_archive, wheel, lambda archive: archive.read(name, limits.FRAMEWORK_MEMBER))
        return self.cache.remember_bytes("members", key_of(wheel.identity, name), read)

    def extract_member(self, wheel: WheelRef, name: str, destination: Path) -> Path:
        """Writes out one file of any size, and keeps no copy in the cache."""
        return self._read_archive(wheel, lambda archive: archive.extract(name, destination))

    def metadata(self, wheel: WheelRef) -> bytes:
        def from_wheel(archive: "WheelArchive | RemoteArchive") -> bytes:
            for name in filter(is_metadata, archive.members):
                return archive.read(name)
            raise CannotCheck(f"{wheel.filename} has no METADATA")

        def from_index(link: str) -> bytes | None:
            # PEP 658. Mirrors serve these files without announcing them, so we simply ask.
            file, mark, query = link.partition("?")
            response = self.network.get(f"{file}.metadata{mark}{query}")
            return response.content if response.ok and b"Metadata-Version:" in response.content[:4096] else None

        def read() -> bytes:
            content = None
            if not self._on_disk(wheel):
                content = self.network.attempt(wheel.source, partial(from_index, self.links.link_of(wheel)))
            return content or self._read_archive(wheel, from_wheel)

        return self.cache.remember_bytes("metadata", key_of(wheel.identity), read)

    def requirements(self, wheel: WheelRef) -> list[Requirement]:
        return Metadata(self.metadata(wheel)).requirements

    def resolve(self, requirements: list[Requirement], target: Target, skip: Iterable[str] = ()) -> list[WheelRef]:
        """Returns the wheels that these requirements bring, except through those in `skip`. It is cached for a day."""
        skipped = frozenset(skip)
        key = key_of(requirements, target, sorted(skipped), self.indexes.default, self.indexes.extra)

        def compute() -> list[tuple[object, ...]]:
            return [astuple(wheel) for wheel in resolver.follow(requirements, target, self, skipped)]

        return [WheelRef(*row) for row in self.cache.remember("closures", key, compute, None if self.offline else _DAY)]

    def _download(self, wheel: WheelRef, folder: Path) -> None:
        download(wheel, self.links.link_of(wheel), folder / wheel.filename, self.network)

    def _on_disk(self, wheel: WheelRef) -> Path | None:
        path = wheel.local_path
        if path is None:
            folder = self.cache.existing_folder("wheels", key_of(wheel.identity))
            return folder and folder / wheel.filename
        if not path.is_file():
            raise Unreachable(f"{path}: no such file")
        status = path.stat()
        key = key_of(path, status.st_size, status.st_mtime_ns)
        if wheel.sha256 and self.cache.remember("hashes", key, lambda: sha256_of(path)) != wheel.sha256:
            raise Unreachable(f"{path} does not have the expected sha256 {wheel.sha256}")
        return path

    def _read_archive(self, wheel: WheelRef, read: "Callable[[WheelArchive | RemoteArchive], T]") -> T:
        if not self._on_disk(wheel):
            from opwheel.net.ranges import by_ranges

            link = self.links.link_of(wheel)
            found = self.network.attempt(wheel.source, lambda: by_ranges(link, self.network, read))
            if found is not None:
                return found
        with self.borrow(wheel) as path, WheelArchive(path) as archive:
            return read(archive)
