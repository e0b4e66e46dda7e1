"""Checks whose the repository's Pages site is, publishes to it, and checks that Pages serves the result."""

import os
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from opwheel.cache import Store
from opwheel.ci.github import actions
from opwheel.ci.github.pages_branch import BranchFolder
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats.site import NIGHTLY_FOLDER, RELEASES_NAME
from opwheel.matrix import load_matrix
from opwheel.matrix.release import ReleaseSettings
from opwheel.net.github import GitHub, connect
from opwheel.release.destinations.github.published import published_releases
from opwheel.release.destinations.hosted.folder import Folder
from opwheel.release.destinations.hosted.mirror import mirror_tasks
from opwheel.release.destinations.hosted.storage import Storage
from opwheel.release.site.address import public_url
from opwheel.release.site.ownership import FOOTER, is_own

_MOST_COMMITS, _MOST_ROUNDS = 100, 5
_BESIDE_IT = "to put the wheels' site in a folder of it, see release.site_branch"
_ATTEMPTS, _PAUSE = 40, 15  # Pages itself gives up after ten minutes


def site_address(pages: dict[str, Any], settings: ReleaseSettings) -> str:
    url = settings.site_url if settings.site_branch and settings.site_url else pages["html_url"]
    return str(public_url(url))


def folder_below(pages: dict[str, Any], site_url: str) -> str | None:
    """Return the folder of the Pages site that an address names: empty for its root, None if it is elsewhere."""
    root = urlsplit(pages["html_url"].rstrip("/") + "/")
    ours = urlsplit(site_url.strip().removesuffix("index.html").rstrip("/") + "/")
    if root.netloc.lower() != ours.netloc.lower() or not ours.path.startswith(root.path):
        return None
    return ours.path.removeprefix(root.path).strip("/")


def refuse_foreign_site(
    pages: dict[str, Any], settings: ReleaseSettings, store: Store, paths: Sequence[str] = ()
) -> None:
    """A deployment replaces the whole site. Pages lists no files, so this asks for its front page and `paths`."""
    url = site_address(pages, settings)
    if pages.get("public") is False:
        raise CannotCheck(f"{url} asks for a login, which pip and uv cannot give; use release.to, with `site: false`")
    if not _is_ours_or_empty(url, paths, store):
        advice = "choose another folder" if settings.site_branch else f"{_BESIDE_IT}. Or unpublish it"
        raise WheelFault(f"{url} is a site that opwheel did not write, and it is never replaced; {advice}")


def _is_ours_or_empty(url: str, paths: Sequence[str], store: Store) -> bool:
    front = _served(url, store)
    if front is not None:
        return FOOTER in front  # not by its checksum, since a proxy may add to what it serves
    for path in paths:
        page = _served(url + quote(path), store)
        if page is not None and not is_own(path.removeprefix(f"{NIGHTLY_FOLDER}/"), page):
            return False
    return True


def _served(url: str, store: Store) -> bytes | None:
    response = store.network.attempt(url, partial(store.network.read, url))
    return None if response is None else response.content


def undeployed_commit(github: GitHub, commit: str) -> str:
    """Pages names a deployment by a commit, and ignores one whose name it has seen. Any pushed commit serves."""
    for each in islice(github.pages("commits", sha=commit), _MOST_COMMITS):
        deployment = github.find(f"pages/deployments/{each['sha']}") or {}
        if not deployment.get("status"):
            return str(each["sha"])
    return commit


def deploy(artifact: int, name: str) -> None:
    """Deploy as actions/deploy-pages does, which can use no other name than the run's own commit."""
    url, secret = os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL"), os.environ.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
    if not url:
        raise UsageError("only a workflow's job with `id-token: write` can deploy to Pages")
    network = Store().network
    answer = network.attempt(url, lambda: network.read(url, {"Authorization": f"Bearer {secret}"}))
    try:
        token = (answer.json() if answer else {})["value"]
    except (ValueError, TypeError, KeyError) as error:
        raise CannotCheck("GitHub gave this job no identity token; run the job again") from error
    fields = {"artifact_id": artifact, "pages_build_version": name, "oidc_token": token}
    connect().send("POST", "pages/deployments", json=fields)


def folder_on_branch(pages: dict[str, Any], settings: ReleaseSettings) -> str:
    source = pages.get("source") or {}
    if pages.get("build_type") != "legacy" or source.get("branch") != settings.site_branch:
        raise WheelFault(
            f"release.site_branch is {settings.site_branch}, but Pages does not serve that branch; choose it under "
            "Settings > Pages, or have the workflow that deploys your site run `opwheel index`"
        )
    folder = folder_below(pages, site_address(pages, settings))
    if not folder:
        raise WheelFault(f"release.site_url must name a folder of {pages['html_url']}, like {pages['html_url']}wheels/")
    return f"{source['path']}/{folder}".strip("/")


def commit_site(github: GitHub, site: Path, branch: str, folder: str, write: Callable[[Storage], None]) -> None:
    """Whatever else is on the branch stays, also if it is pushed meanwhile. `site` is what `write` makes by itself."""
    for _ in range(_MOST_ROUNDS):
        storage = BranchFolder.at_head(github, branch, folder, site)
        write(storage)
        if storage.commit():
            break
    else:
        raise CannotCheck(f"{branch} does not take the commit; if it is protected, let this workflow push to it")
    github.send("POST", "pages/builds")  # a workflow's own push starts none
    # The deployment is checked against these, and the branch may hold releases from elsewhere too.
    committed = {file: storage.read(file.relative_to(site).as_posix()) for file in site.rglob("*.json")}
    for file, stored in committed.items():
        if stored:
            file.write_bytes(stored.content)


def write_for_pages(matrix_file: Path, out: Path) -> None:
    """Write the site. With `release.site_branch`, publish it too. Otherwise the outputs say how to deploy it."""
    settings, github = load_matrix(matrix_file).release, connect()
    site = github.get("pages")
    releases = published_releases(github)
    # Without its script, the page cannot find its own address. Pages may name http for a site that has https too.
    url = settings.site_url or (site["html_url"] if site["html_url"].startswith("https://") else None)

    def write(storage: Storage) -> None:
        for task in mirror_tasks(storage, github.repository, releases, url):
            task.do()

    write(Folder(out))
    written = sorted(file.relative_to(out).as_posix() for file in out.rglob("*.html"))
    refuse_foreign_site(site, settings, Store(), written)
    actions.set_outputs(url=site_address(site, settings))
    commit = os.environ.get("GITHUB_SHA")
    if settings.site_branch:
        commit_site(github, out, settings.site_branch, folder_on_branch(site, settings), write)
    elif commit:
        name = undeployed_commit(github, commit)
        actions.set_outputs(other_name="" if name == commit else name)


def check_deployment(site: Path, url: str) -> bool:
    """Pages reports success even where it keeps the old site. Return False if it cannot be read without a login."""
    network, attempts = Store().network, 1
    for file in [*sorted(site.rglob(RELEASES_NAME)), *sorted(site.rglob("releases/*.json"))]:
        while True:
            # The query gets past the caches on the way.
            address = f"{url.rstrip('/')}/{quote(file.relative_to(site).as_posix())}?{uuid.uuid4().hex}"
            served = network.attempt(address, partial(network.get, address))
            if served.status_code in (401, 403) or (served.ok and not served.content.startswith(b"{")):
                return False
            if served.content == file.read_bytes():
                break
            if attempts >= _ATTEMPTS:
                raise CannotCheck(
                    f"{url} does not serve the new {file.name}. If Pages is only slow, run this job again. It also "
                    "deploys a commit only once, so otherwise push one, and run the workflow by hand with this tag"
                )
            attempts += 1
            time.sleep(_PAUSE)
    return True
