"""The lock that an import waits for, and whether anything may still be using it."""

import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opwheel.doctor.facts.processes import Running, holds, sees_all_users_of

_LOCK_NAME = re.compile(r"(?i)(?<![a-z])(lock(file|dir)?|lck|baton|mutex|pid)(?![a-z])")
_LARGEST_LOCK = 1024  # room for its holder's name
_BUILD_OUTPUTS = (".o", ".obj", ".cubin", ".ninja_log")
_LONGEST_BUILD = 3600
_PID = r"(?<![\w.-])\d+(?![\w.-])"  # and no part of a date, a version or a host's name


@dataclass(frozen=True)
class Lock:
    path: Path
    is_the_systems: bool  # which ends with its holder, whereas a mere file stays
    holders: tuple[Running, ...]
    sign_of_use: str | None = None  # why it is not safe to free


def lock_among(polled: list[Path], locking: Collection[Path], processes: list[Running]) -> Lock | None:
    """`locking` are those of the polled files that the system was asked to lock."""
    for path in sorted(polled, key=lambda path: (path not in locking, not _LOCK_NAME.search(path.name))):
        if path in locking or _may_be_a_lock(path):
            real = Path(os.path.realpath(path))
            holders = [each for each in processes if holds(each.pid, real, locked=path in locking)]
            return Lock(path, path in locking, tuple(holders))
    return None


def unseen_use(lock: Path, processes: list[Running], since: float) -> str | None:
    """Say why a lock that no process here has open may be in use all the same. A write after `since` is one reason."""
    with suppress(OSError):
        outputs = [file for file in lock.parent.iterdir() if file.name.endswith(_BUILD_OUTPUTS)]
        changed = max(file.stat().st_mtime for file in (lock, *outputs))
        if changed > since:
            return "something is still writing to its folder"
        files = lock.iterdir() if lock.is_dir() else [lock]
        numbers = {number for file in files for number in re.findall(_PID, file.read_text(errors="replace"))}
        for process in processes:
            if str(process.pid) in numbers and process.pid != 1:  # a lock may hold a mere 1
                return f"it names {process}, which is running"
        if time.time() - changed > _LONGEST_BUILD or sees_all_users_of(lock):
            return None
    return "another machine or user may be building there"


def _may_be_a_lock(path: Path) -> bool:
    """Anything larger, or with content and another name, may be data, which nobody should be told to delete."""
    with suppress(OSError):
        if path.is_dir():
            sizes = (each.stat().st_size if each.is_file() else _LARGEST_LOCK for each in path.iterdir())
            return bool(_LOCK_NAME.search(path.name)) and sum(sizes) < _LARGEST_LOCK
        return path.is_file() and path.stat().st_size < (_LARGEST_LOCK if _LOCK_NAME.search(path.name) else 1)
    return False
