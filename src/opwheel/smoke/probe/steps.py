"""Runs each step in a process of its own, so that a crash is a result, and no step can help the next."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from opwheel.portable.process_group import ProcessGroup
from opwheel.smoke.probe.errors import CannotCheck
from opwheel.smoke.probe.outcomes import Outcomes
from opwheel.smoke.probe.wheel import Wheel

ZIPAPP = Path(__file__).absolute().parents[3]
KEPT_OUTPUT = 64 * 1024  # bytes, from the end of a step's
SET_CHILD_SUBREAPER = 36  # of Linux's prctl


@dataclass(frozen=True)
class Task:
    """A step's process calls `function(task, *arguments)`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: argparse.Namespace
    wheel: Wheel
    home: Path  # the probe's temporary folder
    script: Path | None = None
    is_isolated: bool = True  # only a step that runs no code of the wheel or the framework may go without
    trace_loader: bool = False
    count_launches: bool = False
    denied: Sequence[str] = ()  # libraries that the wheel may not open


@dataclass
class StepResult:
    """The defaults are those of a process that died before it could answer."""

    value: Any = None  # what the function returned
    problem: str | None = None  # why the function could not do its work
    failure: str | None = None  # how the step failed, as the rest of a sentence
    detail: str = ""  # the error's own words, which may be shown but not stored
    lacks_gpu: bool = False
    missing_module: str = ""
    opened: Sequence[str] = ()  # the libraries that the wheel's Python code asked for
    loaded: Sequence[str] = ()  # all the libraries in the process at its end
    modules: Sequence[str] = ()  # and the files of all its modules, if the wheel is a merged one
    hidden_paths: Sequence[str] = ()  # those that were asked for
    launches: dict[str, int] | None = None  # by kernel; None if they were not counted
    captured: Sequence[str] = ()  # the kernels that were captured in a graph
    traces: Sequence[str] = ()  # what glibc's loader did, in the process and in each of its children
    outcomes: Outcomes = field(default_factory=Outcomes)


def run_step(task: Task, variables: dict[str, str], timeout: float | None = None) -> StepResult:
    timeout = timeout or task.options.timeout
    # A script needs its PYTHONPATH, and multiprocessing would pass -I on to the children.
    flags = ["-s" if task.script else "-I", "-u", "-X", "faulthandler"]
    if not task.options.bytecode:
        flags.append("-B")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "task").write_bytes(pickle.dumps(task))
        if task.trace_loader:
            variables = {**variables, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "trace")}
        command = [sys.executable, *flags, str(ZIPAPP), "--step", temporary]
        code, output = run_captured(command, variables, task.home / "work", timeout)
        sys.stderr.buffer.write(output)
        sys.stderr.flush()
        has_answered = (folder / "result").exists()
        result = StepResult(**json.loads((folder / "result").read_bytes())) if has_answered else StepResult()
        result.traces = [os.fsdecode(file.read_bytes()) for file in folder.glob("trace.*")]
    refuse_killed(task, code)
    if code is None:
        result.failure = f"hung, and was stopped after {timeout:g} s"
    elif result.failure:
        result.failure = f"{describe_exit(code)}: {result.failure}"
    elif code != 0 or not has_answered:
        result.failure = describe_exit(code)
    return result


def refuse_killed(task: Task, code: int | None) -> None:
    """A machine with a GPU is often shared, and ends processes for reasons that say nothing of the wheel."""
    if sys.platform == "linux" and task.options.gpu and code in (-signal.SIGKILL, -signal.SIGTERM):
        raise CannotCheck("a process was killed from outside, as when its job runs out of memory or time")


def run_captured(
    command: list[str], variables: dict[str, str], folder: Path, timeout: float | None
) -> tuple[int | None, bytes]:
    """Return its exit code, or None if it hung, and the end of its output. It leaves no process running."""
    if sys.platform == "linux":
        # A descendant that has left the step's group then becomes our child, once its parent is gone.
        ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    group = ProcessGroup(command, variables, folder)
    output = bytearray()
    reader = threading.Thread(target=keep_tail, args=(group.output, output), daemon=True)
    reader.start()
    try:
        code = group.wait(timeout)
    finally:
        group.close(at_once=sys.platform == "linux")
        kill_orphans()
    reader.join(5)
    return code, bytes(output)


def keep_tail(stream: BinaryIO, kept: bytearray) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), KEPT_OUTPUT):
            kept += chunk
            del kept[:-KEPT_OUTPUT]


def kill_orphans() -> None:
    """Kill our own children, whose ids no other process can have until we reap them."""
    if sys.platform == "linux":
        listing = Path(f"/proc/self/task/{os.getpid()}/children")
        while listing.exists() and (children := listing.read_bytes().split()):
            for child in map(int, children):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def describe_exit(code: int) -> str:
    if code < 0:
        return f"crashed with {signal.Signals(-code).name}"
    if code > 255:
        return f"crashed with status {code:#x}"
    return f"failed with exit code {code}" if code else "ended its process early"
