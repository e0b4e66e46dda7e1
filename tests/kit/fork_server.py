"""Imports opwheel once, and forks a process for each command that `kit.cli` asks for.

Importing is most of a short command's time. A fork still has its own variables, folder, signals and exit code.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import opwheel
from opwheel.cli.app import main, make_parser
from opwheel.matrix.model import Matrix
from opwheel.smoke.probe_archive import write_probe

# What opwheel imports only when it needs it.
LIBRARIES = """
    cibuildwheel.frontend cibuildwheel.options mousebender.simple pypi_simple requests rich.progress tomli_w uv
"""


def import_everything():
    for module in pkgutil.walk_packages(opwheel.__path__, "opwheel."):
        if not module.name.endswith(("__main__", "_part")) and ".probe." not in module.name:
            importlib.import_module(module.name)
    for name in LIBRARIES.split():
        importlib.import_module(name)


def prepare_what_commands_share():
    make_parser()
    Matrix.model_rebuild()
    with tempfile.TemporaryDirectory() as folder:
        write_probe(Path(folder, "probe.py"))


def serve(requests):
    """Each request is a socket, and the files for stdout and stderr. It ends when the test process does.

    The socket gets the command's process id, and later its exit code.
    """
    running = {}  # the process id and the socket, by a descriptor that becomes readable when the process ends
    while True:
        ready, _, _ = select.select([requests, *running], [], [])
        for ended in running.keys() & ready:
            pid, connection = running.pop(ended)
            exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with suppress(BrokenPipeError):  # the test has stopped waiting
                os.write(connection, b"%d\n" % exit_code)
            close(ended, connection)
        if requests not in ready:
            continue
        descriptors = socket.recv_fds(requests, 1, 3)[1]
        if not descriptors:
            return
        connection, stdout, stderr = descriptors
        pid = os.fork()
        if pid == 0:
            requests.close()
            close(*running, *(other for _, other in running.values()))
            start(connection, stdout, stderr)
        os.write(connection, b"%d\n" % pid)
        running[os.pidfd_open(pid)] = pid, connection
        close(stdout, stderr)


def close(*descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def start(connection, stdout, stderr):
    with os.fdopen(connection, "rb") as channel:
        request = json.loads(channel.readline())
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    close(stdout, stderr)
    run(**request)


def run(arguments, cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    time.tzset()
    sys.argv = ["opwheel", *arguments]
    exit_code = 0
    try:
        main()
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        exit_code = end.code
    atexit.register(leave, exit_code)
    sys.exit(exit_code)


def leave(exit_code):
    """Runs the other exit handlers, and skips the freeing of a thousand modules."""
    atexit.unregister(leave)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)


if __name__ == "__main__":
    import_everything()
    prepare_what_commands_share()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
