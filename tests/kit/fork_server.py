"""Imports opwheel once, and forks a process for each command that `kit.cli` asks for.

Importing is most of a short command's time. A fork still has its own variables, folder, signals and exit code.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import socket
import sys
import tempfile
import time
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
    """Each request is a socket, and the files for stdout and stderr. It ends when the test process does."""
    supervisors = []
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        pid = os.fork()
        if pid == 0:
            requests.close()
            supervise(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        supervisors = [each for each in [*supervisors, pid] if os.waitpid(each, os.WNOHANG)[0] == 0]
    for pid in supervisors:
        os.waitpid(pid, 0)


def supervise(connection, stdout, stderr):
    """Answers with the command's process id, and later with its exit code."""
    with os.fdopen(connection, "r+b", buffering=0) as channel:
        pid = os.fork()
        if pid:
            channel.write(b"%d\n" % pid)
            channel.write(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
        request = json.loads(channel.readline())
    for descriptor, number in ((stdout, 1), (stderr, 2)):
        os.dup2(descriptor, number)
        os.close(descriptor)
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
