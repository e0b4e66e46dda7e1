"""Follows a trial import as it runs, and tells a slow one from one that will not end."""

import ast
import os
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from opwheel.doctor.facts.locks import Lock, lock_among, unseen_use
from opwheel.doctor.facts.processes import Running, descendants, may_work_in, running
from opwheel.errors import CannotCheck

PATIENCE = 15.0  # seconds without progress
_TICKS = 15  # within that time
_IN_DOUBT = 3  # times as long
_LONGEST_START, _LONGEST_IMPORT = 120, 3600
_DUMPED_FRAME = re.compile(r'(?m)^  File "(.+)", line (\d+) in (.*)$')
_COMPILING = re.compile(r"(?i)compil|(?<![a-z])jit|nvrtc|llvm")


class Frame(NamedTuple):
    file: Path
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


Stack = tuple[Frame, ...]  # the innermost first


@dataclass(frozen=True)
class Hang:
    stacks: tuple[Stack, ...]  # of each thread, the importing one first
    lock: Lock | None
    polled: tuple[Path, ...]  # the files that it keeps asking for
    children: tuple[Running, ...]


def dumped_stacks(text: str) -> list[Stack]:
    """Read faulthandler's output. The thread that crashed comes first, or else the main one, which it prints last."""
    threads = reversed(re.split(r"(?m)^(?=(?:Current t|T)hread 0x|Stack \(most)", text))
    ordered = sorted(threads, key=lambda thread: not thread.startswith("Current thread"))
    stacks = [_stack(_DUMPED_FRAME.findall(thread)) for thread in ordered]
    return list(filter(None, stacks))


def _stack(frames: list[tuple[str, int | str, str]]) -> Stack:
    return tuple(Frame(Path(file), int(line), name) for file, line, name in frames if not file.startswith("<"))


class ImportWatch:
    """`scratch` is where the trial writes, and `folder` where it runs."""

    def __init__(self, scratch: Path, folder: Path, say: Callable[[str], None] | None) -> None:
        self.tick = PATIENCE / _TICKS
        self.events: dict[str, list[Any]] = defaultdict(list)
        self.hang: Hang | None = None
        self._scratch, self._folder, self._say = scratch, folder, say
        self._read_bytes = 0
        self._began = self._moved = self._worked = time.monotonic()
        self._sampled: list[Stack] = []
        self._polls: Counter[str] = Counter()
        self._locking: set[Path] = set()
        self._ever_busy: set[int] = set()
        self._before: dict[int, Running] = {}
        (scratch / "report").touch()

    def read(self) -> None:
        with (self._scratch / "report").open("rb") as report:
            report.seek(self._read_bytes)
            lines = [line for line in report if line.endswith(b"\n")]  # a crash may have cut the last
        self._read_bytes += sum(map(len, lines))
        for line in lines:
            with suppress(SyntaxError, ValueError):
                kind, value = ast.literal_eval(line.decode())
                if kind == "sample":
                    self._add_sample(*value)
                    continue
                if value not in self.events[kind]:
                    self._moved = time.monotonic()
                self.events[kind].append(value)

    def _add_sample(self, stacks: list[Any], touched: dict[str, bool], has_moved: bool) -> None:
        self._sampled = list(map(_stack, stacks))
        if has_moved:
            self._moved = time.monotonic()
            self._polls.clear()
        self._polls.update(touched.keys())
        self._locking.update(self._folder / path for path, is_locking in touched.items() if is_locking)

    def keep_waiting(self) -> bool:
        """Whether the import still gets to new code, or something is being compiled for it. If not, set `hang`."""
        self.read()
        now = time.monotonic()
        if not self.events["importing"]:
            if now - self._began > _LONGEST_START:
                raise CannotCheck("Python did not start in two minutes")
            return True
        if now - self._moved < 2 * self.tick:
            return True

        pid, module = self.events["pid"][0], self.events["importing"][-1]
        processes = {each.pid: each for each in running()}
        stacks, polled = self._stacks(), self._polled()
        others = [each for each in processes.values() if each.pid != pid]
        lock = lock_among(polled, self._locking, others)
        work = self._work(pid, processes, stacks[0], lock)
        # Another process may be preparing a build. Windows and macOS scan a library at its first load, unseen.
        busy = {each.pid: each.name for each in self._helpers(pid, processes, lock) if self._is_busy(each)}
        self._ever_busy.update(busy)
        may_be_scanned = sys.platform != "linux" and self._dumped()
        doubt = next(iter(busy.values()), "native code" if may_be_scanned else None)
        self._before = processes
        where = f" at {stacks[0][0]}" if stacks[0] else ""
        if now - self._began > _LONGEST_IMPORT:
            raise CannotCheck(f"`import {module}` has not ended after an hour{where}")
        if work:
            self._worked = now
        if (work or doubt) and self._say and now - self._moved > PATIENCE:
            self._say(f"`import {module}` waits for {work or doubt}{where}; so does doctor")
            self._say = None
        if now - max(self._moved, self._worked) < PATIENCE * (_IN_DOUBT if doubt else 1):
            return True
        lock = lock and replace(lock, sign_of_use=self._sign_of_use(lock, others))
        self.hang = Hang(tuple(stacks), lock, tuple(polled), tuple(descendants([pid], others)))
        return False

    def _sign_of_use(self, lock: Lock, others: list[Running]) -> str | None:
        if lock.holders:
            family = [*lock.holders, *descendants([each.pid for each in lock.holders], others)]
            is_working = any(each.pid in self._ever_busy for each in family)
            return f"{lock.holders[0]} holds it, and is working" if is_working else None
        if lock.is_the_systems:
            return "another user, another machine or the import itself holds it"
        # The compilers of a killed build may have written until shortly before the wait began.
        return unseen_use(lock.path, others, since=time.time() - 0.75 * PATIENCE)

    def _dumped(self) -> list[Stack]:
        """Return the stacks if native code keeps every Python thread from running."""
        stacks = dumped_stacks((self._scratch / "stacks").read_text(encoding="utf-8", errors="replace"))
        return stacks[:1]

    def _stacks(self) -> list[Stack]:
        return self._dumped() or self._sampled or [()]

    def _polled(self) -> list[Path]:
        paths = [self._folder / path for path, count in self._polls.most_common() if count > 1]
        return [path for path in paths if not any(path in other.parents for other in paths)]

    def _work(self, pid: int, processes: dict[int, Running], stack: Stack, lock: Lock | None) -> str | None:
        """Name what is being compiled for the import, by its own process, its children or the holder of its lock."""
        helpers = self._helpers(pid, processes, lock)
        compilers = [each for each in helpers if each.is_compiler]
        if lock and not lock.holders:
            folder = Path(os.path.realpath(lock.path.parent))
            compilers += [each for each in processes.values() if each.is_compiler and may_work_in(each.pid, folder)]
        if compilers:
            return compilers[-1].name
        own = processes.get(pid)
        if own and own.page_ins > self._before.get(pid, own).page_ins:
            return "the disk"
        is_in_a_compiler = any(_COMPILING.search(f"{frame.file.name} {frame.function}") for frame in stack)
        return "a compile" if own and self._is_busy(own) and is_in_a_compiler and not lock else None

    def _helpers(self, pid: int, processes: dict[int, Running], lock: Lock | None) -> list[Running]:
        holders = lock.holders if lock else ()
        return [*holders, *descendants([pid, *(each.pid for each in holders)], processes.values())]

    def _is_busy(self, process: Running) -> bool:
        return process.seconds - self._before.get(process.pid, process).seconds > self.tick / 20
