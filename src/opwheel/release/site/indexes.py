"""The pages that installers read: for each variant a PEP 503 index, and a --find-links page beside it.

A link is one line, and names its release. So a page takes a new release without the records of the others.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from opwheel.cuda import cuda_major
from opwheel.errors import UsageError
from opwheel.formats import Manifest, MissingCell, ReleasedCell
from opwheel.formats.site import StoredRelease, release_path
from opwheel.matrix.placeholders import name_values, parse_index_path
from opwheel.model.serves import minor_of
from opwheel.model.tags import installs_on

_LINE = re.compile(r'^<a [^>]* data-release="(releases/[a-z0-9.!-]+)">.*</a><br>$', re.MULTILINE)

checked_index_path = cache(parse_index_path)


class Link(NamedTuple):
    url: str  # whole, or from the site's root
    rest: str  # of its line, after the address

    def line(self, depth: int) -> str:
        return f'<a href="{html.escape(from_depth(self.url, depth))}{self.rest}'


class IndexPage(NamedTuple):
    index_path: str
    package: str | None  # None: the --find-links page, which has every package

    @property
    def path(self) -> str:
        return f"{self.index_path}/{self.package}/index.html" if self.package else f"{self.index_path}.html"

    @property
    def depth(self) -> int:
        return self.path.count("/")

    def text(self, lines: Iterable[str]) -> str:
        return _page(f"Links for {self.package or self.index_path}", lines)


def links_of(release: StoredRelease) -> dict[str, list[Link]]:
    """Return the links to a release's wheels, by the path of their index."""
    failed = FailedPythons(release.manifest)
    offered = {(cell.index_path, cell.wheel.filename): cell for cell in release.manifest.cells if failed.allows(cell)}
    links: dict[str, list[Link]] = {}
    for (index, filename), cell in offered.items():
        if cell.wheel.renamed:
            continue
        attributes = {
            "data-requires-python": failed.requires_python(cell),
            # PEP 714 renamed the attribute; older installers know only PEP 658's name.
            "data-core-metadata": f"sha256={cell.wheel.metadata_sha256}",
            "data-dist-info-metadata": f"sha256={cell.wheel.metadata_sha256}",
            # No standard has this, but uv and pip read it. uv's exclude-newer passes over a file without it.
            "data-upload-time": release.upload_times.get(cell.wheel.sha256),
            "data-release": release_path(release.manifest),
        }
        written = " ".join(f'{name}="{_one_line(value)}"' for name, value in attributes.items() if value)
        rest = f'#sha256={quote(cell.wheel.sha256)}" {written}>{_one_line(filename)}</a><br>'
        links.setdefault(checked_index_path(index), []).append(Link(release.asset_url(filename), rest))
    return links


def lines_on(page: str) -> dict[str, list[str]]:
    """Return the links on an index page, by the path of their release."""
    lines: dict[str, list[str]] = {}
    for line in _LINE.finditer(page):
        lines.setdefault(line[1], []).append(line[0])
    return lines


def packages_page(index: str, packages: Iterable[str]) -> str:
    return _page(index, (f'<a href="{name}/">{name}</a><br>' for name in sorted(packages)))


def from_depth(url: str, depth: int) -> str:
    """Return an address as it is written on a page that lies `depth` folders below the site's root."""
    scheme = urlsplit(url).scheme if ":" in url else ""
    if scheme not in ("", "http", "https") or "\n" in url:
        raise UsageError(f"{url!r} is not a web address")
    return url if scheme else "../" * depth + url


def _one_line(text: str) -> str:
    return html.escape(text).replace("\n", " ")


def _page(title: str, lines: Iterable[str]) -> str:
    head = '<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">'
    head += '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head += "<style>a { display: inline-block; padding: 0.25em 0; overflow-wrap: anywhere }</style>"
    body = "".join(f"{line}\n" for line in lines)
    title = html.escape(title)
    main = f"<main><h1>{title}</h1>\n{body}</main>"
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}<title>{title}</title></head><body>{main}</body></html>\n'


class FailedPythons:
    """Keeps an index from offering a wheel where its release's checks failed.

    An installer tells the wheels of one index apart only by system and Python. So a link rules out each Python on
    which some cell of that index failed, whatever its framework version.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._by_link: dict[tuple[str, str], set[str]] = defaultdict(set)
        failures = [cell for cell in manifest.missing if cell.failed]
        for cell in manifest.cells:
            for failure in failures:
                if _is_meant_for(cell, failure) and _shares_index(cell, failure):
                    self._by_link[cell.index_path, cell.wheel.filename].add(failure.target.python.version)

    def allows(self, cell: ReleasedCell) -> bool:
        """Whether the cell's index can still give it its wheel."""
        failed = self._by_link.get((cell.index_path, cell.wheel.filename))
        return not failed or cell.target.python.version not in failed

    def withheld(self, cells: Iterable[ReleasedCell]) -> dict[str, tuple[str, ...]]:
        """Return the Pythons that each index of these cells keeps their wheel from."""
        failed = {cell.index_path: self._by_link.get((cell.index_path, cell.wheel.filename)) for cell in cells}
        return {index: tuple(sorted(pythons)) for index, pythons in failed.items() if pythons}

    def requires_python(self, cell: ReleasedCell) -> str:
        """Return the `data-requires-python` of the link to the cell's wheel."""
        failed = self._by_link.get((cell.index_path, cell.wheel.filename), ())
        clauses = [cell.wheel.requires_python] if cell.wheel.requires_python else []
        clauses += [f"!={python}.*" for python in sorted(failed, key=Version)]
        return ",".join(clauses)


def _is_meant_for(cell: ReleasedCell, failure: MissingCell) -> bool:
    """Whether the cell's wheel claims to serve the environment that failed."""
    if (cell.os, cell.framework) != (failure.os, failure.framework):
        return False
    is_same_major = cuda_major(cell.cuda) == cuda_major(failure.cuda)
    if cell.cuda != failure.cuda and not (cell.cuda_abi == "major" and is_same_major):
        return False
    is_same_minor = minor_of(Version(cell.framework_version)) == minor_of(Version(failure.framework_version))
    if not is_same_minor and cell.abi != "stable":
        return False
    *_, tags = parse_wheel_filename(cell.wheel.filename)
    return installs_on(tags, failure.target.python)


def _shares_index(cell: ReleasedCell, failure: MissingCell) -> bool:
    """A manifest names no index for a missing cell. It is this cell's, unless the path holds what tells them apart."""
    ours = name_values(cell.framework, cell.framework_version, cell.cuda)
    theirs = name_values(failure.framework, failure.framework_version, failure.cuda)
    different = [value for name, value in ours.items() if value != theirs[name]]
    return not any(re.search(_as_whole_number(value), cell.index_path) for value in different)


def _as_whole_number(value: str) -> str:
    """Return a pattern for the value that does not find torch 2.8's `28` in `cu128`."""
    before = r"(?<!\d)" if value[0].isdigit() else ""
    return rf"{before}{re.escape(value)}(?!\d)"
