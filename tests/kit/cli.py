"""Runs the real command in a process of its own."""

import os
import subprocess
import sys


def opwheel(*arguments, cwd=None, env=None, expect=0, timeout=900):
    """`env` is added to the environment. `expect` is the exit code; None accepts any."""
    finished = subprocess.run(
        [sys.executable, "-m", "opwheel", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    finished.output = finished.stdout + finished.stderr
    assert "opwheel/cli/running.py" not in finished.stderr.replace("\\", "/"), f"a traceback:\n{finished.output}"
    assert expect in (None, finished.returncode), f"exit code {finished.returncode}:\n{finished.output}"
    return finished
