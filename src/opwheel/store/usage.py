"""What the cache holds, and removing the parts of it that nothing is using."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opwheel.store.cache import KERNELS, LOCK, OBJECTS, SEAL, Cache, beside, remove_tree
from opwheel.store.runs import others_since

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
    OBJECTS: "compiler cache",
    KERNELS: "shared device code",
    "cmake": "what CMake found out about compilers",
    "uv": "uv's cache, which environments are linked from",
    "uv-container": "uv's cache inside containers",
    "conda": "conda-forge's package lists",
    **dict.fromkeys(("libraries", "symbols"), "frameworks' symbols"),
    **dict.fromkeys(("addresses", "closures", "listings", "members", "metadata", "pages", "releases"), "index records"),
    **dict.fromkeys(("backends", "downloaded", "hashes", "local"), "records of local files"),
}
# Other programs manage these, so each goes whole or not at all.
_WHOLE = (OBJECTS, "uv", "uv-container", "conda")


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


@dataclass(frozen=True)
class Pruned:
    removed: list[Entry]
    in_use: list[Entry]  # by a run that is under way
    stuck: list[Entry]  # the system would not let them go


def prune(cache: Cache, unused_days: float) -> Pruned:
    """Remove what has not been used for that long."""
    limit = time.time() - unused_days * 24 * 3600
    old, pruned = [entry for entry in entries(cache) if entry.last_used <= limit], Pruned([], [], [])
    with others_since(cache) as since:
        for entry in old:
            if not forget(cache, entry.path, unless_used_since=since):
                pruned.in_use.append(entry)
            else:
                (pruned.stuck if entry.path.exists() else pruned.removed).append(entry)
    return pruned


def forget(cache: Cache, path: Path, unless_used_since: float | None = None) -> bool:
    """False if another run is filling the entry, working in it, or has used it since that time."""
    if path.parent == cache.root:  # nothing tells when its program uses it
        if unless_used_since is None:
            remove_tree(path)
        return unless_used_since is None
    if path.is_file():
        if _is_touched(path, unless_used_since):
            return False
        with suppress(PermissionError, FileNotFoundError):
            path.unlink()
        return True
    with suppress(TimeoutError), cache.lock(path.parent.name, path.name).acquire(timeout=0):
        if _unseal(path, unless_used_since):
            remove_tree(path)
            return True
    return False


def _unseal(folder: Path, unless_used_since: float | None) -> bool:
    """A reader needs no lock to touch the seal, so that is taken out of its reach before its time is read."""
    seal, aside = beside(folder, SEAL), beside(folder, f".aside{SEAL}")
    with suppress(FileNotFoundError):
        seal.replace(aside)
    if _is_touched(aside, unless_used_since):
        aside.replace(seal)
        return False
    aside.unlink(missing_ok=True)
    return True


def _is_touched(file: Path, since: float | None) -> bool:
    with suppress(FileNotFoundError):
        return since is not None and file.stat().st_mtime >= since
    return False


def drop_build_supplies(cache: Cache) -> None:
    _drop(cache, "unpacked", "installed", "toolkits")


def drop_downloads(cache: Cache) -> None:
    _drop(cache, "wheels", "uv", "bytecode")


def _drop(cache: Cache, *kinds: str) -> None:
    with others_since(cache) as since:
        for kind in kinds:
            for path in _paths(cache, kind):
                forget(cache, path, unless_used_since=since)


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
    with suppress(FileNotFoundError):
        if path.is_file():
            yield path.stat()
    for parent, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):  # another run may be at work
                yield Path(parent, name).lstat()
