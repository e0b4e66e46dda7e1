"""Writes the whole site from a list of releases."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import jinja2
from packaging.version import Version

from opwheel.errors import UsageError
from opwheel.files import write_text
from opwheel.formats import Manifest
from opwheel.formats.site import NIGHTLY_FOLDER, RELEASES_NAME, ListedRelease, SiteContents, StoredRelease, release_path
from opwheel.frameworks import FRAMEWORKS
from opwheel.redact import redact
from opwheel.release.site import grid
from opwheel.release.site.client_script import CLIENT_NAME, client_script
from opwheel.release.site.commands import quotable
from opwheel.release.site.indexes import collect_indexes, from_depth, index_pages
from opwheel.release.site.picker import picker_data
from opwheel.release.site.releases import SiteRelease, by_preference, stage_of

_TEMPLATES = Path(__file__).with_name("templates")


def write_site(releases: Sequence[SiteRelease], out: Path, site_url: str | None) -> None:
    refuse_foreign_folder(out)
    for path, text in site_pages(releases, site_url):
        write_text(out / path, text)


def write_site_with_nightlies(releases: Sequence[SiteRelease], out: Path, site_url: str | None) -> None:
    nightlies = [release for release in releases if release.manifest.nightly]
    tagged = [release for release in releases if not release.manifest.nightly]
    if tagged or not nightlies:
        write_site(tagged, out, site_url)
    if nightlies:
        write_site(nightlies, out / NIGHTLY_FOLDER, site_url and f"{_site_address(site_url)}{NIGHTLY_FOLDER}")


def site_pages(releases: Sequence[SiteRelease], site_url: str | None) -> Iterator[tuple[str, str]]:
    """Each path and text. Without `site_url`, the front page's commands name whatever address it is opened at."""
    try:
        ordered = by_preference(release for release in releases if release.manifest.cells)
        _refuse_none_or_twins([release.manifest for release in ordered])
        yield from _pages(ordered, _site_address(site_url))
    except ValueError as error:
        raise UsageError(f"a release's manifest holds a value that opwheel did not write: {error}") from error


def _refuse_none_or_twins(manifests: Sequence[Manifest]) -> None:
    if not manifests:
        raise UsageError("there is no release with wheels to put on the site yet; `opwheel publish` makes one")
    tags: dict[str, str] = {}
    for manifest in manifests:
        if (first := tags.setdefault(release_path(manifest), manifest.tag)) != manifest.tag:
            raise UsageError(f"the releases {first} and {manifest.tag} are both version {manifest.version}; delete one")


def refuse_foreign_folder(out: Path) -> None:
    if (out / "index.html").exists() and not (out / RELEASES_NAME).exists():
        raise UsageError(f"{out} holds another site, whose index.html would be lost; choose another folder with --out")


def _site_address(site_url: str | None) -> str | None:
    if not site_url:
        return None
    if not re.match(r"https?://[^/\s]", site_url := site_url.strip()):
        raise UsageError(f"the site's address {site_url!r} must start with https://")
    return quotable(redact(site_url).removesuffix("index.html").rstrip("/")) + "/"


def _pages(releases: Sequence[SiteRelease], site_url: str | None) -> Iterator[tuple[str, str]]:
    """In an order that keeps every link whole if the run is cut short."""
    indexes, picker = collect_indexes(releases), picker_data(releases, site_url)
    yield ".nojekyll", ""
    yield CLIENT_NAME, client_script()
    for name in ("site.css", "picker.js"):
        yield name, (_TEMPLATES / name).read_text(encoding="utf-8")
    for release in releases:
        manifest = release.manifest
        urls = {wheel.filename: release.asset_url(wheel.filename) for wheel in manifest.wheels}
        yield f"{release_path(manifest)}.json", StoredRelease(manifest=manifest, urls=urls).to_json(indent=None)
        yield f"{release_path(manifest)}.html", _render("release.html", manifest=manifest, urls=urls, root="../")
    yield from index_pages(indexes)
    manifests = [release.manifest for release in releases]
    listed = tuple(ListedRelease(package=each.package, version=each.version) for each in manifests)
    yield RELEASES_NAME, SiteContents(releases=listed).to_json()
    yield (
        "index.html",
        _render(
            "front.html",
            manifest=manifests[0],
            manifests=sorted(manifests, key=lambda each: Version(each.version), reverse=True),
            frameworks=_framework_titles(releases[0]),
            indexes=sorted(indexes, key=_natural_order),
            picker=picker,
            client_name=CLIENT_NAME,
            client_size=len(client_script()),
            root="",
        ),
    )


def _framework_titles(release: SiteRelease) -> list[str]:
    served = {cell.framework for cell in release.manifest.cells}
    return [each.title for each in FRAMEWORKS.values() if each.name in served and each.is_installable]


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
    return environment
