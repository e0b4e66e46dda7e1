"""Lists the wheels of a project on a simple index, remote or in a folder."""

import hashlib
import json
import re
import time
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urldefrag

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from opwheel.store.cache import Cache, key_of
from opwheel.store.network import BadTransfer, Network
from opwheel.wheel.reference import WheelRef, local_path

if TYPE_CHECKING:
    from pypi_simple import ProjectPage
    from requests import Response

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.01"


class _Page(NamedTuple):
    expires: float
    digest: str
    rows: list[tuple[Any, ...]]


def list_wheels(address: str, project: str, network: Network, cache: Cache) -> list[WheelRef]:
    """Empty if the index has no such project. A listing is reused for as long as its server allows."""
    base = network.register(address) if "://" in address else Path(address).resolve().as_uri()
    url = f"{base.rstrip('/')}/{canonicalize_name(project)}/"
    if folder := local_path(url):
        return _list_folder(folder, project, url)
    content = cache.read_bytes("pages", key_of(url))
    page = _Page(*json.loads(content)) if content else _Page(0, "", [])
    if not (content and (network.offline or time.time() < page.expires)):
        page = network.attempt(url, lambda: _request(url, project, network, page))
        cache.write_bytes("pages", key_of(url), json.dumps(page).encode())
    return [WheelRef(*row) for row in page.rows]


def _request(url: str, project: str, network: Network, earlier: _Page) -> _Page:
    response = network.read(url, {"Accept": _ACCEPT})
    if response is None:
        return _Page(0, "", [])
    max_age = re.search(r"max-age=(\d+)", response.headers.get("Cache-Control", ""))
    expires = time.time() + (min(int(max_age[1]), 600) if max_age else 0)
    # Parsing a framework's page takes longer than getting it. Links with a login must be seen again.
    digest = key_of(response.url, hashlib.sha256(response.content).hexdigest())
    if digest == earlier.digest and b"@" not in response.content:
        return earlier._replace(expires=expires)
    return _Page(expires, digest, list(map(astuple, _parse(response, project, network))))


def _parse(response: "Response", project: str, network: Network) -> list[WheelRef]:
    import pypi_simple

    try:
        page = pypi_simple.ProjectPage.from_response(response, project)
    except (ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        raise BadTransfer(f"the answer is not an index page ({type(error).__name__})") from error
    return _wheels_of(page, network)


def _list_folder(folder: Path, project: str, url: str) -> list[WheelRef]:
    from pypi_simple import ProjectPage

    if (folder / "index.html").is_file():
        return _wheels_of(ProjectPage.from_html(project, (folder / "index.html").read_bytes(), url), None)
    return [WheelRef.of_file(path) for path in sorted(folder.glob("*.whl"))]


def _wheels_of(page: "ProjectPage", network: Network | None) -> list[WheelRef]:
    wheels = []
    for file in page.packages:
        try:
            parse_wheel_filename(file.filename)
        except InvalidWheelFilename:
            continue  # an sdist, or a name that installers ignore too
        if "/" in file.filename or "\\" in file.filename:
            continue
        url = urldefrag(network.register(file.url) if network else file.url).url
        sha256 = file.digests.get("sha256")
        wheels.append(WheelRef(file.filename, url, sha256, file.size, file.requires_python, file.is_yanked))
    return wheels
