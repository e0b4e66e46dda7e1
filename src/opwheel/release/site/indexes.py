"""The pages that installers read: for each variant a PEP 503 index, and a --find-links page beside it."""

import html
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, urlsplit

from opwheel.errors import UsageError
from opwheel.formats import ReleasedWheel
from opwheel.matrix.templates import parse_index_path
from opwheel.release.site.releases import SiteRelease

Indexes = dict[str, dict[str, dict[str, tuple[ReleasedWheel, str]]]]  # path, package, file name: wheel and address


def collect_indexes(releases: Sequence[SiteRelease]) -> Indexes:
    indexes: Indexes = {}
    for release in releases:
        for cell in release.manifest.cells:
            files = indexes.setdefault(cell.index_path, {}).setdefault(release.manifest.package, {})
            if cell.wheel.filename not in files:
                files[cell.wheel.filename] = (cell.wheel, release.asset_url(cell.wheel.filename))
    return {parse_index_path(path): packages for path, packages in indexes.items()}


def index_pages(indexes: Indexes) -> Iterator[tuple[str, str]]:
    """Each page's path and text."""
    for path, packages in indexes.items():
        depth = path.count("/")
        yield f"{path}/index.html", _page(path, (f'<a href="{name}/">{name}</a>' for name in sorted(packages)))
        for name, files in packages.items():
            yield f"{path}/{name}/index.html", _page(f"Links for {name}", _links(files.values(), depth + 2))
        everything = (file for files in packages.values() for file in files.values())
        yield f"{path}.html", _page(f"Links for {path}", _links(everything, depth))


def from_depth(url: str, depth: int) -> str:
    """The address as a page this many folders below the site's root must write it."""
    if (scheme := urlsplit(url).scheme) not in ("", "http", "https"):
        raise UsageError(f"{url!r} is not a web address")
    return url if scheme else "../" * depth + url


def _links(files: Iterable[tuple[ReleasedWheel, str]], depth: int) -> Iterator[str]:
    for wheel, url in files:
        attributes = {
            "href": f"{from_depth(url, depth)}#sha256={quote(wheel.sha256)}",
            "data-requires-python": wheel.requires_python,
            # PEP 714 renamed the attribute; older installers know only PEP 658's name.
            "data-core-metadata": f"sha256={wheel.metadata_sha256}",
            "data-dist-info-metadata": f"sha256={wheel.metadata_sha256}",
        }
        written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
        yield f"<a {written}>{html.escape(wheel.filename)}</a>"


def _page(title: str, links: Iterable[str]) -> str:
    head = '<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">'
    head += '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head += "<style>a { display: inline-block; padding: 0.25em 0; overflow-wrap: anywhere }</style>"
    body = "".join(f"{link}<br>\n" for link in links)
    title = html.escape(title)
    main = f"<main><h1>{title}</h1>\n{body}</main>"
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}<title>{title}</title></head><body>{main}</body></html>\n'
