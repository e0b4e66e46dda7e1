"""The repository's Pages site: whose it is, and the two ways of getting ours there that no action offers."""

import hashlib
import os
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats.site import NIGHTLY_FOLDER, RELEASES_NAME, SiteContents
from opwheel.matrix.release import ReleaseSettings
from opwheel.store import Store
from opwheel.store.github import GitHub
from opwheel.store.github.api import GitHubError
from opwheel.store.github.commits import text_file, write_commit, write_tree

_MOST_COMMITS, _MOST_ROUNDS = 100, 5
_BESIDE_IT = "to put the wheels' site in a folder of it, see release.site_branch"


def site_address(pages: dict[str, Any], settings: ReleaseSettings) -> str:
    return (settings.site_url if settings.site_branch and settings.site_url else str(pages["html_url"])).rstrip(
        "/"
    ) + "/"


def folder_below(pages: dict[str, Any], site_url: str) -> str | None:
    """Empty for the site's root, and None if the address is not on that site."""
    root, ours = (
        urlsplit(url.strip().removesuffix("index.html").rstrip("/") + "/") for url in (pages["html_url"], site_url)
    )
    is_on_it = root.netloc.lower() == ours.netloc.lower() and ours.path.startswith(root.path)
    return ours.path.removeprefix(root.path).strip("/") if is_on_it else None


def refuse_foreign_site(pages: dict[str, Any], settings: ReleaseSettings, store: Store) -> None:
    """A deployment replaces the whole site."""
    url = site_address(pages, settings)
    if pages.get("public") is False:
        raise CannotCheck(f"{url} asks for a login, which pip and uv cannot give; use release.to, with `site: false`")
    front, listing = (
        store.network.attempt(each, partial(store.network.read, each)) for each in (url, url + RELEASES_NAME)
    )
    if front is not None and not (listing is not None and _is_our_listing(listing.content)):
        advice = "choose another folder" if settings.site_branch else f"{_BESIDE_IT}. Or unpublish it"
        raise WheelFault(f"{url} is a site that opwheel did not write, and it is never replaced; {advice}")


def _is_our_listing(content: bytes) -> bool:
    try:
        SiteContents.parse(content, RELEASES_NAME)
    except UsageError:
        return False
    return True


def undeployed_commit(github: GitHub, commit: str) -> str:
    """Pages names a deployment by a commit, and ignores one whose name it has seen. Any pushed commit serves."""
    for each in islice(github.pages("commits", sha=commit), _MOST_COMMITS):
        if not (github.find(f"pages/deployments/{each['sha']}") or {}).get("status"):
            return str(each["sha"])
    return commit


def deploy(github: GitHub, artifact: int, name: str, store: Store) -> None:
    """As actions/deploy-pages does, which can use no other name than the run's own commit."""
    url, secret = (os.environ.get(f"ACTIONS_ID_TOKEN_REQUEST_{each}") for each in ("URL", "TOKEN"))
    if not url:
        raise UsageError("only a workflow's job with `id-token: write` can deploy to Pages")
    answer = store.network.attempt(url, lambda: store.network.read(url, {"Authorization": f"Bearer {secret}"}))
    fields = {"artifact_id": artifact, "pages_build_version": name, "oidc_token": answer and answer.json()["value"]}
    github.send("POST", "pages/deployments", json=fields)


def folder_on_branch(pages: dict[str, Any], settings: ReleaseSettings) -> str:
    source = pages.get("source") or {}
    if pages.get("build_type") != "legacy" or source.get("branch") != settings.site_branch:
        raise WheelFault(
            f"release.site_branch is {settings.site_branch}, but Pages does not serve that branch; choose it under "
            "Settings > Pages, or have the workflow that deploys your site run `opwheel index`"
        )
    if not (folder := folder_below(pages, settings.site_url or "")):
        raise WheelFault(f"release.site_url must name a folder of {pages['html_url']}, like {pages['html_url']}wheels/")
    return f"{source['path']}/{folder}".strip("/")


def commit_site(github: GitHub, site: Path, branch: str, folder: str) -> None:
    """Whatever else is on the branch stays, also if it is pushed meanwhile."""
    for _ in range(_MOST_ROUNDS):
        head = github.get(f"git/ref/heads/{quote(branch)}")["object"]["sha"]
        base = github.get(f"git/commits/{head}")["tree"]["sha"]
        if not (changes := _changes(github, base, site, folder)):
            break
        commit = write_commit(github, "Update the index of wheels", write_tree(github, changes, base), [head])
        try:
            github.send("PATCH", f"git/refs/heads/{quote(branch)}", json={"sha": commit})
            break
        except GitHubError as error:
            if error.status != 422:  # which says that the branch has moved
                raise
    else:
        raise CannotCheck(f"{branch} does not take the commit; if it is protected, let this workflow push to it")
    github.send("POST", "pages/builds")  # a workflow's own push starts none


def _changes(github: GitHub, tree: str, site: Path, folder: str) -> list[dict[str, Any]]:
    held = _files_below(github, tree, folder)
    if "index.html" in held and RELEASES_NAME not in held:
        raise WheelFault(f"{folder} holds a site that opwheel did not write; name another folder in release.site_url")
    files = {file.relative_to(site).as_posix(): file.read_bytes() for file in site.rglob("*") if file.is_file()}
    changed = {path: content.decode() for path, content in files.items() if held.get(path) != _blob_id(content)}
    has_nightlies = f"{NIGHTLY_FOLDER}/{RELEASES_NAME}" in held
    dropped = [path for path in held.keys() - files.keys() if has_nightlies and path.startswith(f"{NIGHTLY_FOLDER}/")]
    return [text_file(f"{folder}/{path}", changed.get(path)) for path in [*changed, *dropped]]


def _files_below(github: GitHub, tree: str, folder: str) -> dict[str, str]:
    """One level at a time, since the listing of a whole site may be cut short."""
    for name in folder.split("/"):
        entries = {each["path"]: each["sha"] for each in github.get(f"git/trees/{tree}")["tree"]}
        if name not in entries:
            return {}
        tree = entries[name]
    listed = github.get(f"git/trees/{tree}?recursive=1")["tree"]
    return {each["path"]: each["sha"] for each in listed if each["type"] == "blob"}


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
