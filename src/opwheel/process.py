"""Runs other programs: output goes to a log, and no child outlives its command, a timeout, an interrupt or opwheel."""

import contextlib
import io
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from opwheel.errors import CannotCheck
from opwheel.portable.process_group import ProcessGroup
from opwheel.redact import redact

Command = Sequence[str | Path]

_KEPT_LINES = 2000
_running: set[ProcessGroup] = set()
_running_lock = threading.Lock()
_interrupted = threading.Event()


@dataclass(frozen=True)
class Finished:
    returncode: int
    output: str  # the end of stdout and stderr together
    timed_out: bool

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out

    def tail(self, lines: int = 15) -> str:
        return "\n".join(self.output.splitlines()[-lines:])


def run(
    command: Command,
    *,
    log: Path | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    keep_waiting: Callable[[], bool] = lambda: False,
) -> Finished:
    """Run the command. Each time that the timeout has passed, `keep_waiting` may grant it again."""
    arguments = [str(part) for part in command]
    stop_if_interrupted()
    try:
        group = ProcessGroup(arguments, env, cwd)
    except OSError as error:
        raise CannotCheck(f"cannot run {arguments[0]}: {error.strerror}") from error
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    reader = threading.Thread(target=_copy_output, args=(group.output, arguments, lines, log), daemon=True)
    reader.start()
    try:
        with _running_lock:
            _running.add(group)
        stop_if_interrupted()
        timed_out = group.wait(timeout) is None
        while timed_out and keep_waiting():
            timed_out = group.wait(timeout) is None
    finally:
        with _running_lock:
            _running.discard(group)
        group.close()
        # A daemon that has left the group can hold the pipe open for ever.
        reader.join(5)
    stop_if_interrupted()
    return Finished(group.child.returncode, "".join(lines), timed_out)


def run_cleanup(command: Sequence[str]) -> str:
    """Runs a short clean-up command, even during an interrupt, and returns its stdout."""
    try:
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, encoding="utf-8", timeout=60, start_new_session=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""


@contextlib.contextmanager
def interrupting_all() -> Iterator[None]:
    """End every running child, and refuse new ones while the block waits for the threads that ran them."""
    is_outermost = not _interrupted.is_set()
    _interrupted.set()
    try:
        with _running_lock:
            for group in _running:
                group.stop()
        yield
    finally:
        if is_outermost:
            _interrupted.clear()


def is_interrupted() -> bool:
    return _interrupted.is_set()


def stop_if_interrupted() -> None:
    """Raises KeyboardInterrupt in a worker thread once the main thread has seen Ctrl-C."""
    if is_interrupted():
        raise KeyboardInterrupt


def note(log: Path, text: str) -> None:
    with log.open("a", encoding="utf-8") as file:
        file.write(redact(text) + "\n")


def _copy_output(pipe: BinaryIO, arguments: list[str], lines: deque[str], log: Path | None) -> None:
    with io.TextIOWrapper(pipe, encoding="utf-8", errors="replace") as output:
        # A full disk must not stop the reading: the child would block on its pipe.
        if log:
            with contextlib.suppress(OSError), log.open("a", encoding="utf-8", buffering=1) as file:
                file.write(redact(f"$ {shlex.join(arguments)}\n"))
                for line in map(redact, output):
                    lines.append(line)
                    file.write(line)
        lines.extend(map(redact, output))
