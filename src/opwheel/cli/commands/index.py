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
        typer.Option("--repo", "--repository", metavar="OWNER/NAME", help="List this repository's releases instead."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The site's folder.")] = Path("site"),
    site_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the site will be served. [default: the address it is opened at]"),
    ] = None,
    matrix: options.MatrixFile = None,
    plan: options.PlanFile = None,
    profile: options.Profile = None,
) -> None:
    """Write the static site: a front page, and one package index for each variant."""
    from opwheel.errors import UsageError
    from opwheel.publish.history import published_releases
    from opwheel.publish.site import add_to_site, write_site
    from opwheel.records import MANIFEST_NAME, Manifest

    if repository:
        if wheelhouse:
            raise UsageError("--repository lists the releases on GitHub, so it does not go with --wheelhouse")
        write_site(published := published_releases(repository), out, site_url)
        count = len(published)
    else:
        wheelhouse = wheelhouse or Path("wheelhouse")
        count = len(add_to_site(Manifest.read(wheelhouse / MANIFEST_NAME), wheelhouse, out, site_url))
    print(f"wrote {out / 'index.html'}, with {count} release{'s' * (count != 1)}")
