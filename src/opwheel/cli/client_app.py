"""The command line of the client script. Typer needs native code, so there this module takes its place.

It reads the same declarations, and gives them to argparse.
"""

import argparse
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from opwheel import __version__
from opwheel.cli.running import fail, run_command
from opwheel.errors import UsageError

_COMMANDS = ("install", "fetch", "doctor")

Exit = SystemExit


@dataclass
class Option:
    flag: str | None = None
    metavar: str | None = None
    help: str | None = None


Argument = Option


def main() -> None:
    parser = argparse.ArgumentParser("opwheel", description="Get the right wheel, or find out why one does not load.")
    parser.add_argument("--version", action="version", version=f"opwheel {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        command = importlib.import_module(f"opwheel.cli.commands.{name}").command
        _declare(subparsers.add_parser(name, help=command.__doc__, description=command.__doc__), command)
    values = vars(parser.parse_args())
    try:
        run_command(lambda: values.pop("command")(**values))
    except ModuleNotFoundError as error:
        fail(f"this needs {error.name}, which only the whole opwheel has; install that", UsageError.exit_code)
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _declare(parser: argparse.ArgumentParser, command: Callable[..., Any]) -> None:
    parser.set_defaults(command=command)
    for name, parameter in inspect.signature(command).parameters.items():
        kind, declared = get_args(parameter.annotation)
        flag = declared.flag or f"--{name.replace('_', '-')}"
        if parameter.default is parameter.empty:
            parser.add_argument(name, metavar=declared.metavar, help=declared.help)
        elif kind is bool:
            parser.add_argument(flag, dest=name, action="store_true", help=declared.help)
        else:
            options = {"type": (get_args(kind) or [kind])[0], "default": parameter.default, "metavar": declared.metavar}
            parser.add_argument(flag, dest=name, help=declared.help, **options)
