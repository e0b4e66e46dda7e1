"""A provider that is a wheel. What is read from it is cached, so that the wheel need not be kept."""

import io
import json
import mmap
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from opwheel import limits
from opwheel.cache import Store, key_of
from opwheel.errors import CannotCheck
from opwheel.model.tags import is_pure
from opwheel.portable.libraries import is_library_name
from opwheel.verify.python.providers import Provider
from opwheel.wheel import WheelArchive, WheelRef, listed_path
from opwheel.wheel.binary import Binary, DamagedBinary, Exports, Format, Kind, read_slices

CACHE_FORMAT = 2
_INDEX = "index.json"
_LISTS = ("needed", "reexported", "rpaths", "defined_versions")
_READERS = 2  # each may hold a few hundred megabytes of tables


class WheelProvider(Provider):
    """The wheel is downloaded only if one of its binaries or Python files is asked for."""

    def __init__(self, wheel: WheelRef, store: Store, arch: str) -> None:
        self.name, self.version = wheel.name, str(wheel.version)
        self._wheel, self._store, self._arch = wheel, store, arch
        self._binaries: dict[str, Binary] = {}
        self.libraries = []
        if not is_pure(wheel.tags):
            # A framework lists ten thousand headers, so the few names that matter are remembered apart.
            key = key_of(CACHE_FORMAT, wheel.identity)
            self.libraries, self.fetch_size = store.cache.remember("libraries", key, self._list_libraries)

    def _list_libraries(self) -> tuple[list[str], int]:
        sizes = {name: size for name, size in self._store.members(self._wheel).items() if is_library_name(name)}
        return sorted(map(listed_path, sizes)), sum(sizes.values())

    @cached_property
    def files(self) -> Collection[str]:
        return self._sizes.keys()

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {listed_path(member): size for member, size in self._store.members(self._wheel).items()}

    @cached_property
    def requirements(self) -> Sequence[Requirement]:
        return self._store.requirements(self._wheel)

    def source(self, path: str) -> bytes:
        # The only Python files in NVIDIA's large wheels are empty.
        return self._sources.get(path, "").encode("latin-1") if self._sizes[path] else b""

    @cached_property
    def _sources(self) -> dict[str, str]:
        key = key_of(CACHE_FORMAT, self._wheel.identity)
        sources: dict[str, str] = self._store.cache.remember("sources", key, self._read_sources)
        return sources

    def _read_sources(self) -> dict[str, str]:
        with self._store.borrow(self._wheel) as path, WheelArchive(path) as archive:
            if self.libraries:  # their symbols are needed next, and this spares a second download
                self._symbols_folder(partial(self._save_symbols, archive))
            sources, total = {}, 0
            for member, info in archive.members.items():
                if member.endswith(".py") and total + info.file_size <= limits.MEMBER.size:
                    total += info.file_size
                    sources[listed_path(member)] = archive.read(member).decode("latin-1")  # which keeps every byte
            return sources

    def binary(self, path: str) -> Binary | None:
        entry = self._index.get(path)
        if entry and path not in self._binaries:
            if "damage" in entry:
                raise CannotCheck(f"cannot read {path} of {self._wheel.filename}: {entry['damage']}")
            self._binaries[path] = _load(entry, self._folder)
        return self._binaries.get(path)

    @cached_property
    def _folder(self) -> Path:
        return self._symbols_folder(self._download_symbols)

    def _symbols_folder(self, fill: Callable[[Path], None]) -> Path:
        return self._store.cache.folder("symbols", key_of(CACHE_FORMAT, self._wheel.identity, self._arch), fill)

    @cached_property
    def _index(self) -> dict[str, dict[str, Any]]:
        index: dict[str, dict[str, Any]] = json.loads((self._folder / _INDEX).read_bytes())["libraries"]
        return index

    def _download_symbols(self, folder: Path) -> None:
        with self._store.borrow(self._wheel) as path, WheelArchive(path) as archive:
            self._save_symbols(archive, folder)

    def _save_symbols(self, archive: WheelArchive, folder: Path) -> None:
        def save(member: str) -> dict[str, Any] | None:
            size = archive.members[member].file_size
            try:
                slices = read_slices(_MemberStream(archive, member), size, interface_only=True, compressed=True)
            except DamagedBinary as error:
                return {"damage": str(error)}  # which matters only if it is ever needed
            binary = next((binary for binary in slices if binary.arch == self._arch), None)
            return _save(binary, folder / key_of(member)) if binary else None

        members = [member for member in archive.members if is_library_name(member)]
        members.sort(key=lambda member: -archive.members[member].file_size)
        with ThreadPoolExecutor(_READERS) as pool:
            entries = dict(zip(map(listed_path, members), pool.map(save, members), strict=True))
        (folder / _INDEX).write_text(json.dumps({"format": CACHE_FORMAT, "libraries": entries}), encoding="utf-8")


def _save(binary: Binary, exports: Path) -> dict[str, Any]:
    exports.write_bytes(binary.exports.table)
    fields = {name: getattr(binary, name) for name in ("format", "arch", "kind", "soname", *_LISTS)}
    return fields | {"deferred": sorted(binary.deferred), "exports": exports.name}


def _load(entry: dict[str, Any], folder: Path) -> Binary:
    path = folder / entry["exports"]
    if path.stat().st_size < 1 << 20:  # a mapping holds a file descriptor, and those are few
        exports = Exports(path.read_bytes())
    else:
        with path.open("rb") as file:
            exports = Exports(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    lists: dict[str, Any] = {name: tuple(entry[name]) for name in _LISTS}
    identity = Format(entry["format"]), entry["arch"], Kind(entry["kind"]), entry["soname"]
    return Binary(*identity, deferred=frozenset(entry["deferred"]), exports=exports, **lists)


class _MemberStream(io.BytesIO):
    """A zip member that is read as it is inflated, with nothing written to disk. Seeking back starts it again."""

    def __init__(self, archive: WheelArchive, member: str) -> None:
        self._open = partial(archive.chunks, member)
        self._chunks, self._pending, self._position = self._open(), memoryview(b""), 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if offset < self._position:
            self._chunks, self._pending, self._position = self._open(), memoryview(b""), 0
        self.read(offset - self._position)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        pieces = []
        while size:
            if not self._pending:
                chunk = next(self._chunks, None)
                if chunk is None:
                    break
                self._pending = memoryview(chunk)
            piece, self._pending = self._pending[:size], self._pending[size:]
            pieces.append(piece)
            size -= len(piece)
            self._position += len(piece)
        return b"".join(pieces)
