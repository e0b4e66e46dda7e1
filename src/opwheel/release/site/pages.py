"""The pages that people read, and the files that those load."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import jinja2
from packaging.version import Version

from opwheel.formats import Manifest
from opwheel.formats.manifest import MergedWheel
from opwheel.formats.site import ReleaseSummary, StoredRelease, release_path
from opwheel.frameworks import FRAMEWORKS
from opwheel.release.site import commands, grid
from opwheel.release.site.address import SiteAddress
from opwheel.release.site.client_script import CLIENT_NAME, client_script
from opwheel.release.site.indexes import from_depth
from opwheel.release.site.picker import Picker
from opwheel.release.site.summaries import stage_of

_TEMPLATES = Path(__file__).with_name("templates")


def fixed_files() -> dict[str, str]:
    """Return the files that are the same on every site, by path."""
    copied = {name: (_TEMPLATES / name).read_text(encoding="utf-8") for name in ("site.css", "picker.js")}
    uv_add = Path(__file__).with_name("uv_add.py").read_text(encoding="utf-8")
    return {CLIENT_NAME: client_script(), commands.UV_ADD_NAME: uv_add, **copied}


def release_page(release: StoredRelease) -> str:
    return _render("release.html", manifest=release.manifest, urls=release.urls, root="../")


def front_page(
    releases: Sequence[ReleaseSummary], latest: Manifest, address: SiteAddress, on_pypi: Collection[MergedWheel]
) -> str:
    """Render the front page. The preferred release comes first, and `latest` is its manifest."""
    indexes = {index for release in releases for index in release.indexes}
    served = {cell.framework for cell in latest.cells}
    return _render(
        "front.html",
        manifest=latest,
        releases=sorted(releases, key=lambda each: Version(each.version), reverse=True),
        frameworks=[each for each in FRAMEWORKS.values() if each.name in served and each.is_installable],
        indexes=sorted(indexes, key=_natural_order),
        opens_folders=address.opens_folders,
        picker=Picker(releases, address, on_pypi),
        site=address.url,
        client_name=CLIENT_NAME,
        client_size=len(client_script()),
        root="",
    )


def _natural_order(text: str) -> list[str]:
    return [part.zfill(8) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(grid=grid, release_path=release_path, from_depth=from_depth, stage_of=stage_of)
    environment.globals.update(commands=commands)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
