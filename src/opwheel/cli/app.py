"""The `opwheel` command: finds the subcommand, and turns errors into exit codes."""

import errno
import gc
import importlib
import io
import platform
import signal
import sys
from typing import Annotated

import typer

from opwheel import __version__
from opwheel.errors import CannotCheck, OpwheelError, UsageError
from opwheel.redact import redact

_COMMANDS = "init plan build repair verify smoke generate preflight index publish install fetch doctor cache schema ci"
_CLIENT_COMMANDS = "install fetch doctor"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"opwheel {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Build, prove and publish CUDA op wheels from one build_matrix.yaml.

    Exit codes: 0 good, 1 a wheel or build is at fault, 2 bad usage or matrix, 3 could not check.
    """


def make_app(commands: str = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands.split():
        command = importlib.import_module(f"opwheel.cli.commands.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main_of_client() -> None:
    """The script on a site, which holds less."""
    try:
        main(_CLIENT_COMMANDS)
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}, which only the whole opwheel has; install that", UsageError.exit_code)


def main(commands: str = _COMMANDS) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    # On Windows this asks WMI, which can hang when two threads do so at once. The answer is kept.
    platform.uname()
    # A cancelled CI job gets SIGTERM, and must clean up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        make_app(commands)(prog_name="opwheel")
    except OpwheelError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        wrong_path = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", (UsageError if wrong_path else CannotCheck).exit_code)


def _fail(message: str, exit_code: int) -> None:
    print(f"error: {redact(message)}", file=sys.stderr)
    sys.exit(exit_code)
