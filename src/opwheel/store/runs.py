"""The runs that are using a cache, so that nothing is removed from under them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from opwheel.store.cache import LOCK, Cache, beside

_RUNS = "runs"
_DOOR = "door"  # a lock that a run passes as it starts, and that is held while entries are removed
_OWN = f"{os.getpid()}-{os.urandom(4).hex()}"


@contextmanager
def running(cache: Cache) -> Iterator[None]:
    mark = cache.root / _RUNS / _OWN
    with ExitStack() as held:
        with cache.locked(_RUNS, _DOOR):
            held.callback(_sign_out, cache, _OWN)
            held.enter_context(cache.locked(_RUNS, _OWN))
            mark.touch()
        yield


@contextmanager
def others_since(cache: Cache) -> Iterator[float | None]:
    """When the oldest of the other runs began, or None if there is none. No run begins during the block."""
    with cache.locked(_RUNS, _DOOR):
        times = []
        for mark in (cache.root / _RUNS).iterdir():
            if mark.suffix == LOCK or mark.name == _OWN:
                continue
            if not cache.is_locked(_RUNS, mark.name):  # it was killed
                _sign_out(cache, mark.name)
            with suppress(FileNotFoundError):
                times.append(mark.stat().st_mtime)
        yield min(times, default=None)


def _sign_out(cache: Cache, name: str) -> None:
    with suppress(OSError):
        (cache.root / _RUNS / name).unlink()
        beside(cache.root / _RUNS / name, LOCK).unlink()
