"""Build, prove and publish CUDA op wheels from one build_matrix.yaml."""

import errno
import gc
import glob
import importlib
import io
import os
import platform
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TextIO

from opwheel import __version__
from opwheel.cli.arguments import COMMAND_GROUPS
from opwheel.cli.parser import Parser
from opwheel.errors import CannotCheck, OpwheelError, UsageError
from opwheel.redact import redact

_EXIT_CODES = "Exit codes: 0 good, 1 a wheel or build is at fault, 2 bad usage or matrix, 3 could not check."


@cache
def make_parser(groups: tuple[Callable[[Parser], None], ...] = COMMAND_GROUPS, description: str = __doc__) -> Parser:
    parser = Parser("opwheel", description=description, epilog=_EXIT_CODES, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"opwheel {__version__}")
    for add_commands in groups:
        add_commands(parser)
    return parser


def run(arguments: list[str], parser: Parser | None = None) -> int:
    """Run a command line in this process, and return its exit code."""
    parser = parser or make_parser()
    if not arguments:
        parser.exit(2, parser.format_help())
    args, unparsed = parser.parse_known_args(arguments)
    for word in unparsed:
        if word.startswith("-") or "wheels" not in args:
            args.parser.error(f"unrecognized argument: {word}")
        args.wheels.append(Path(word))  # argparse takes only the wheels that stand together
    command = getattr(importlib.import_module(f"opwheel.cli.commands.{args.module}"), args.function)
    with ExitStack() as args.exit_stack:  # for what a command holds until it ends
        return command(args) or 0


def main(parser: Parser | None = None) -> None:
    arguments = sys.argv[1:]
    if sys.platform == "win32":
        arguments = [word for argument in arguments for word in _expand(argument)]
    run_command(lambda: run(arguments, parser))


def _expand(argument: str) -> list[str]:
    """Windows' shells leave `~` and `dist/*.whl` to the program."""
    if argument.startswith(("~/", "~\\")):
        argument = str(Path(argument).expanduser())
    matches = glob.glob(argument) if argument.endswith(".whl") else []  # noqa: PTH207 (the pattern may be absolute)
    return sorted(matches) or [argument]


class _Redacting:
    """A stream that hides secrets, also in a traceback and where the command line is quoted back."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def run_command(command: Callable[[], int]) -> None:
    """Set up the process for a command, and turn its errors into exit codes."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stderr = _Redacting(sys.stderr)
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    # On Windows this asks WMI, which can hang when two threads do so at once. The answer is kept.
    platform.uname()
    # A cancelled CI job gets SIGTERM, and must clean up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(command())
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OpwheelError as error:
        fail(str(error), error.exit_code)
    except OSError as error:
        wrong_path = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)
        place = f"{error.filename}: " if error.filename else ""
        fail(f"{place}{error.strerror or error}", (UsageError if wrong_path else CannotCheck).exit_code)


def fail(message: str, exit_code: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(exit_code)
