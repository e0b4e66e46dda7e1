"""Runs the real command in a process of its own."""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import psutil

# Python and the dynamic loader read these as a process starts, so a fork would not notice a change.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_")
_FIRST_ENVIRONMENT = dict(os.environ)


def opwheel(*arguments, cwd=None, env=None, expect=0, timeout=900, always_fork=False, memory=None):
    """`env` is added to the environment. `expect` is the exit code; None accepts any.

    `always_fork` starts a fork server for this `env` if it needs its own, which pays after some five commands.
    `memory` limits the bytes of a forked command's data.
    """
    arguments = [str(argument) for argument in arguments]
    variables = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    is_usual = _read_at_start(variables) == _read_at_start(_FIRST_ENVIRONMENT)
    if sys.platform == "linux" and (is_usual or always_fork):
        finished = _run_forked(arguments, cwd, variables, timeout, memory)
    else:
        assert memory is None
        command = [sys.executable, "-m", "opwheel", *arguments]
        finished = subprocess.run(
            command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", timeout=timeout
        )
    finished.output = finished.stdout + finished.stderr
    assert "opwheel/cli/app.py" not in finished.stderr.replace("\\", "/"), f"a traceback:\n{finished.output}"
    assert expect in (None, finished.returncode), f"exit code {finished.returncode}:\n{finished.output}"
    return finished


def _read_at_start(variables):
    return frozenset((name, value) for name, value in variables.items() if name.startswith(_READ_AT_START))


def _run_forked(arguments, cwd, variables, timeout, memory):
    request = {"arguments": arguments, "cwd": str(Path(cwd or ".").absolute()), "env": variables}
    server = _fork_server(_read_at_start(variables))
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as answers, _output_file() as stdout, _output_file() as stderr:
        with theirs:
            socket.send_fds(server, [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        pid = int(answers.readline())
        if memory:
            psutil.Process(pid).rlimit(psutil.RLIMIT_DATA, (memory, memory))
        ours.sendall(json.dumps(request).encode() + b"\n")
        ours.settimeout(timeout)
        try:
            exit_code = int(answers.readline())
        except TimeoutError:
            os.kill(pid, signal.SIGKILL)
            raise
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, exit_code, stdout.read(), stderr.read())


def _output_file():
    return tempfile.TemporaryFile("a+", encoding="utf-8")


@cache
def _fork_server(read_at_start):
    others = {name: value for name, value in _FIRST_ENVIRONMENT.items() if not name.startswith(_READ_AT_START)}
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())]
    with theirs:
        server = subprocess.Popen(
            command,
            env=others | dict(read_at_start),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours
