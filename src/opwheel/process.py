"""Runs other programs: output goes to a log, and no child outlives a timeout or an interrupt."""

import contextlib
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opwheel.errors import CannotCheck
from opwheel.redact import redact

Command = Sequence[str | Path]

_KEPT_LINES = 2000
_running: set[subprocess.Popen[str]] = set()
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
) -> Finished:
    arguments = [str(part) for part in command]
    stop_if_interrupted()
    try:
        child = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            cwd=cwd,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise CannotCheck(f"cannot run {arguments[0]}: {error.strerror}") from error
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    reader = threading.Thread(target=_copy_output, args=(child, arguments, lines, log), daemon=True)
    reader.start()
    timed_out = False
    _running.add(child)
    try:
        stop_if_interrupted()
        child.wait(timeout)
    except subprocess.TimeoutExpired:
        timed_out = True
    finally:
        _kill_tree(child)
        _running.discard(child)
        # A daemon that the child left behind can hold the pipe open for ever.
        reader.join(5)
    stop_if_interrupted()
    return Finished(child.returncode, "".join(lines), timed_out)


def run_to_the_end(command: Sequence[str]) -> str:
    """The stdout of a short clean-up command, which must run even during an interrupt."""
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
        for child in list(_running):
            _kill_tree(child)
        yield
    finally:
        if is_outermost:
            _interrupted.clear()


def kill_marked(variable: str, is_doomed: Callable[[str], bool]) -> None:
    """End processes by the value of a variable that they inherited: orphans have left the tree that we could follow."""
    import psutil

    for each in psutil.process_iter(["environ"]):
        mark = (each.info["environ"] or {}).get(variable)
        if mark and is_doomed(mark):
            with contextlib.suppress(psutil.Error):
                each.kill()


def is_interrupted() -> bool:
    return _interrupted.is_set()


def stop_if_interrupted() -> None:
    """Only the main thread sees Ctrl-C; long loops in other threads call this to follow it."""
    if is_interrupted():
        raise KeyboardInterrupt


def note(log: Path, text: str) -> None:
    with log.open("a", encoding="utf-8") as file:
        file.write(redact(text) + "\n")


def _copy_output(child: subprocess.Popen[str], arguments: list[str], lines: deque[str], log: Path | None) -> None:
    assert child.stdout
    # A full disk must not stop the reading: the child would block on its pipe.
    if log:
        with contextlib.suppress(OSError), log.open("a", encoding="utf-8", buffering=1) as file:
            file.write(redact(f"$ {shlex.join(arguments)}\n"))
            for line in map(redact, child.stdout):
                lines.append(line)
                file.write(line)
    lines.extend(map(redact, child.stdout))
    child.stdout.close()


def _kill_tree(child: subprocess.Popen[str]) -> None:
    if child.poll() is None:
        with contextlib.suppress(ModuleNotFoundError):  # the client script has no psutil, and ends only the child
            _kill_with_descendants(child.pid)
        child.kill()
    child.wait()


def _kill_with_descendants(pid: int) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for member in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
