"""What the cache holds, and removing the parts of it that nothing is using."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opwheel.store.cache import LOCK, SEAL, Cache, beside, remove_tree

# Only these are ever removed, in case OPWHEEL_CACHE_DIR names a folder with other things in it.
KINDS = {
    "wheels": "downloaded wheels",
    "unpacked": "frameworks unpacked for compiling",
    "installed": "frameworks installed for builds that import them",
    "toolkits": "CUDA toolkits",
    "tools": "ccache",
    "pythons": "Pythons that the machine lacks",
    "built": "stamped wheels, by their inputs",
    "work": "build folders",
    "smoke": "smoke environments",
    "scratch": "temporary folders",
    "bytecode": "compiled Python of frameworks",
    "ccache": "compiler cache",
    "cmake": "what CMake found out about compilers",
    "uv": "uv's cache, which environments are linked from",
    "uv-container": "uv's cache inside containers",
    "conda": "conda-forge's package lists",
    **dict.fromkeys(("libraries", "symbols"), "frameworks' symbols"),
    **dict.fromkeys(("addresses", "closures", "listings", "members", "metadata", "pages", "releases"), "index records"),
    **dict.fromkeys(("backends", "downloaded", "hashes", "local"), "records of local files"),
}
# Other programs manage these, so each goes whole or not at all.
_WHOLE = ("ccache", "uv", "uv-container", "conda")


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    size: int
    last_used: float


def entries(cache: Cache) -> list[Entry]:
    """A file with several hard links counts once."""
    seen: set[int] = set()
    found = []
    for kind in KINDS:
        for path in _paths(cache, kind):
            size, newest = _measure(path, seen)
            seal = beside(path, SEAL)
            found.append(Entry(kind, path, size, seal.stat().st_mtime if seal.exists() else newest))
    return found


def prune(cache: Cache, unused_days: float) -> tuple[list[Entry], list[Entry]]:
    """Remove what has not been used for that long. Returns what went, and what the system would not let go."""
    limit = time.time() - unused_days * 24 * 3600
    tried = [entry for entry in entries(cache) if entry.last_used <= limit and forget(cache, entry.path)]
    return [entry for entry in tried if not entry.path.exists()], [entry for entry in tried if entry.path.exists()]


def forget(cache: Cache, path: Path) -> bool:
    """False if another run is filling or working in the entry."""
    if path.is_file():
        with suppress(PermissionError):
            path.unlink()
        return True
    if path.parent == cache.root:
        remove_tree(path)
        return True
    with suppress(TimeoutError), cache.lock(path.parent.name, path.name).acquire(timeout=0):
        beside(path, SEAL).unlink(missing_ok=True)
        remove_tree(path)
        return True
    return False


def drop_build_supplies(cache: Cache) -> None:
    _drop(cache, "unpacked", "installed", "toolkits")


def drop_downloads(cache: Cache) -> None:
    _drop(cache, "wheels", "uv", "bytecode")


def _drop(cache: Cache, *kinds: str) -> None:
    for kind in kinds:
        for path in _paths(cache, kind):
            forget(cache, path)


def _paths(cache: Cache, kind: str) -> list[Path]:
    folder = cache.root / kind
    if kind in _WHOLE:
        return [folder] if folder.exists() else []
    return [path for path in folder.glob("*") if path.suffix not in (SEAL, LOCK)]


def _measure(path: Path, seen: set[int]) -> tuple[int, float]:
    size, newest = 0, 0.0
    for status in _statuses(path):
        newest = max(newest, status.st_mtime, status.st_ctime)
        if status.st_nlink == 1 or status.st_ino not in seen:
            size += status.st_size
        if status.st_nlink > 1:
            seen.add(status.st_ino)
    return size, newest


def _statuses(path: Path) -> Iterator[os.stat_result]:
    if path.is_file():
        yield path.stat()
    for parent, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):  # another run may be at work
                yield Path(parent, name).lstat()
