from pathlib import Path
from typing import Annotated

import typer

from opwheel.cli import options


def command(
    wheelhouse: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add these wheels to the site. [default: wheelhouse]")
    ] = None,
    repository: Annotated[
        str | None,
        typer.Option("--repo", metavar="OWNER/NAME", help="List this repository's releases instead."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The site's folder.")] = Path("site"),
    site_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the site will be served. [default: release.site_url]"),
    ] = None,
    matrix: options.MatrixFile = None,
    plan: options.PlanFile = None,
    profile: options.Profile = None,
    offline: options.Offline = False,
) -> None:
    """Write the static site: a front page, and one package index for each variant."""
    from opwheel.cli.output import warn
    from opwheel.errors import UsageError
    from opwheel.matrix import DEFAULT_MATRIX, load_matrix
    from opwheel.plan import load_project
    from opwheel.release.destinations.github.history import published_releases
    from opwheel.release.gate import describe_wheelhouse
    from opwheel.release.site import add_to_site, write_site_with_nightlies
    from opwheel.store import Store

    if repository is not None:
        if wheelhouse or plan or profile:
            raise UsageError(
                "--repo lists the releases on GitHub, so it goes with no --wheelhouse, --plan or --profile"
            )
        if site_url is None and (matrix or DEFAULT_MATRIX.is_file()):
            site_url = load_matrix(matrix or DEFAULT_MATRIX).release.site_url
        write_site_with_nightlies(published := published_releases(repository), out, site_url)
        count = len(published)
    else:
        project = load_project(Store(offline=offline), matrix, plan, profile)
        wheelhouse = wheelhouse or Path("wheelhouse")
        manifest = describe_wheelhouse(project, wheelhouse, warn)
        count = len(add_to_site(manifest, wheelhouse, out, site_url or project.matrix.release.site_url))
    print(f"wrote {out / 'index.html'}, with {count} release{'s' * (count != 1)}")
