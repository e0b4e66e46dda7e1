from pathlib import Path
from typing import Annotated

import typer


def command(
    package: Annotated[str, typer.Argument(help="The package's name, with a version like linscan==1.2 if wanted.")],
    index: Annotated[
        str | None,
        typer.Option(
            metavar="URL|DIR",
            help="The project's site, on the web or in S3, or a folder of wheels. "
            "[default: the site that the installed version names]",
        ),
    ] = None,
    env: Annotated[
        Path | None, typer.Option(metavar="PYTHON", help="The environment's Python. [default: the active environment]")
    ] = None,
    framework: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which framework is meant, where several are installed.")
    ] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Take the wheel without CUDA.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the wheel's address and install nothing.")] = False,
) -> None:
    """Install the wheel that fits an environment, leaving its framework as it is."""
    from opwheel.cli.output import say, warn
    from opwheel.client.environment import describe_environment
    from opwheel.client.install import find_wheel, install_wheel, parse_package
    from opwheel.matrix.values import parse_framework
    from opwheel.store import Store

    try:
        framework = framework and parse_framework(framework)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--framework") from None
    store, wanted, environment = Store(), parse_package(package), describe_environment(env)
    match = find_wheel(store, wanted, index, environment, framework=framework, cpu=cpu)
    say(f"{environment.executable}: {environment}")
    for caution in match.cautions:
        warn(caution)
    if dry_run:
        print(match.choice.wheel.url)
        return
    with store.borrow(match.choice.wheel) as wheel:
        install_wheel(store, wheel, environment, wanted.extras)
    print(f"installed {match.choice.wheel.filename}")
