"""The `opwheel` command, and its subcommands."""

import importlib
from typing import Annotated

import typer

from opwheel import __version__
from opwheel.cli.running import run_command

_COMMANDS = "init plan build repair verify smoke generate preflight index publish install fetch doctor cache schema ci"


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


def make_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in _COMMANDS.split():
        command = importlib.import_module(f"opwheel.cli.commands.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    run_command(lambda: make_app()(prog_name="opwheel"))
