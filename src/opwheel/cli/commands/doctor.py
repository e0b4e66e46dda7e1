import json
from pathlib import Path
from typing import Annotated

import typer

from opwheel.cli.options import Json


def command(
    package: Annotated[str, typer.Argument(metavar="PACKAGE", help="The name that it is installed or imported by.")],
    env: Annotated[
        Path | None, typer.Option(metavar="PYTHON", help="An interpreter, or an environment. [default: the active one]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say why an installed op package does not load, and what fixes it."""
    from opwheel.cli.diagnosis import print_diagnosis
    from opwheel.client.doctor import diagnose
    from opwheel.client.environment import describe_environment

    diagnosis = diagnose(package, describe_environment(env))
    if as_json:
        print(json.dumps(diagnosis.to_json(), indent=1))
    else:
        print_diagnosis(diagnosis)
    raise typer.Exit(1 if diagnosis.cause else 0)
