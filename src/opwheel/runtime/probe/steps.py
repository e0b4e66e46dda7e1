"""Starts the steps of a trial. Each has a process of its own, so a crash is a result, and none can help the next."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]


@dataclass(frozen=True)
class StepResult:
    answer: Report  # empty if the process died
    failure: str | None  # how it ended, as the rest of a sentence
    traces: list[str]  # what glibc's loader did, in the process and in each of its children


def start_step(name: str, task: Report, folder: Path, environment: dict[str, str]) -> StepResult:
    bytecode = [] if task["bytecode"] else ["-B"]
    limit = task["timeout"]
    with tempfile.TemporaryDirectory() as temporary:
        exchange = Path(temporary)
        (exchange / "task").write_text(json.dumps(task), encoding="ascii")
        command = [sys.executable, "-I", "-u", *bytecode, "-X", "faulthandler", __file__, "--step", name, temporary]
        if task.get("traced"):
            environment = {**environment, "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(exchange / "trace")}
        # A file and not a pipe, which a process that the script left behind would hold open.
        with tempfile.TemporaryFile() as log:
            try:
                code = subprocess.call(command, cwd=folder, env=environment, stdout=log, stderr=log, timeout=limit)
            except subprocess.TimeoutExpired:
                code = None
            log.seek(0)
            output = log.read()
        has_answered = (exchange / "answer").exists()
        answer = json.loads((exchange / "answer").read_bytes()) if has_answered else {}
        traces = [os.fsdecode(file.read_bytes()) for file in exchange.glob("trace.*")]
    sys.stderr.buffer.write(output)
    sys.stderr.flush()
    if code is None:
        return StepResult(answer, f"hung, and was stopped after {limit:g} s", traces)
    if code == 0 and has_answered:
        return StepResult(answer, None, traces)
    last_lines = output.decode(errors="replace").strip().splitlines()[-1:] if code == 1 else []
    cause = [answer["error"]] if answer.get("error") else last_lines
    return StepResult(answer, ": ".join([describe_exit(code), *cause]), traces)


def describe_exit(code: int) -> str:
    if code < 0:
        return f"crashed with {signal.Signals(-code).name}"
    if code > 255:
        return f"crashed with status {code:#x}"
    return f"failed with exit code {code}" if code else "ended its process early"
