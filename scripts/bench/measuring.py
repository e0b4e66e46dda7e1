"""Timing commands, and holding figures to their targets."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

OPWHEEL = Path(sys.executable).with_name("opwheel")


class Run(NamedTuple):
    seconds: float
    memory: int  # the peak of its largest process, in bytes
    output: str


def timed(command: Sequence[str | Path], cwd: Path | None = None, variables: Mapping[str, str] | None = None) -> Run:
    # An installed program has its bytecode, whatever this shell says.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | dict(variables or {})
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if child.returncode:
            sys.exit(f"{log.read()[-5000:]}\nfailed: {command}")
        return Run(seconds, usage.ru_maxrss * 1024, log.read())


def conclude(targets: Mapping[str, bool]) -> NoReturn:
    for target, is_met in targets.items():
        print("met   " if is_met else "MISSED", target)
    sys.exit(not all(targets.values()))
