"""Ends the processes that a smoke script left behind, in this run or in one that was killed."""

from pathlib import Path

from opwheel import process
from opwheel.store.cache import SCRATCH, Cache

TRIAL_MARK = "OPWHEEL_TRIAL"  # a variable that every process of a trial inherits, with the trial's scratch folder


def end_orphans(cache: Cache) -> None:
    """A scratch folder is locked for as long as its run lives."""

    def is_over(mark: str) -> bool:
        return Path(mark).parent == cache.root / SCRATCH and not cache.is_locked(SCRATCH, Path(mark).name)

    process.kill_marked(TRIAL_MARK, is_over)
