from typing import Annotated

import typer

from opwheel.cli import options


def command(
    matrix: options.MatrixFile = None,
    repo: options.Repository = None,
    tag: Annotated[str | None, typer.Option(metavar="TAG", help="The tag that you are about to push.")] = None,
) -> None:
    """Check the repository's settings, the sdist and what PyPI would refuse, before a tag is pushed."""
    from opwheel.adopt.preflight import check_everything
    from opwheel.cli.preflight_report import report_preflight
    from opwheel.matrix import DEFAULT_MATRIX
    from opwheel.store import Store

    raise typer.Exit(report_preflight(check_everything(matrix or DEFAULT_MATRIX, repo, tag, Store())))
