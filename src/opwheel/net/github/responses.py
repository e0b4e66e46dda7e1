"""What opwheel reads of each answer of the API. An answer is held to this once, so its readers can index into it.

A shape is a type, a dict of shapes by key, a list of the items' one shape, or a tuple of alternatives. A key that is
absent counts as null.
"""

import re
from types import UnionType
from typing import Any, NamedTuple, get_args, get_type_hints


class Asset(NamedTuple):
    id: int  # grows with each upload
    name: str
    url: str
    browser_download_url: str
    state: str
    size: int
    digest: str | None
    content_type: str | None
    created_at: str  # like 2026-03-01T12:00:00Z
    uploader: str | None  # the account's login

    @property
    def whole(self) -> bool:
        """Whether the upload finished. One that failed can leave an empty asset behind."""
        return self.state == "uploaded"

    @property
    def sha256(self) -> str | None:
        return self.digest and self.digest.removeprefix("sha256:")


class Artifact(NamedTuple):
    id: int
    name: str
    size_in_bytes: int
    archive_download_url: str
    expired: bool
    digest: str | None


_ACCOUNT = ({"login": str}, None)
_OBJECT = {"object": {"sha": str, "type": str}}
_ASSET = get_type_hints(Asset) | {"uploader": _ACCOUNT}
_RELEASE = {
    "url": str,
    "upload_url": str,
    "html_url": str,
    "tag_name": str,
    "draft": bool,
    "immutable": bool | None,
    "body": str | None,
    "author": _ACCOUNT,
    "assets": [_ASSET],
}
_RUN = {
    "id": int,
    "event": str,
    "status": str | None,
    "html_url": str,
    "repository": {"full_name": str},
    "head_repository": ({"full_name": str}, None),
}
_ENVIRONMENT = {
    "protection_rules": ([{"type": str}], None),
    "deployment_branch_policy": ({"protected_branches": bool}, None),
}
_SHAPES: dict[str, Any] = {
    "GET ": {"default_branch": str, "private": bool, "has_pages": bool, "owner": {"login": str, "type": str}},
    "GET /orgs/[^/]+": {"plan": ({}, None)},
    "GET (/orgs/[^/]+/)?actions/runners": {"runners": [{"labels": [{"name": str}]}]},
    "GET /orgs/[^/]+/actions/hosted-runners": {"runners": [{"name": str}]},
    "GET actions/runs": {"workflow_runs": [_RUN]},
    r"GET actions/runs/\d+": _RUN,
    r"GET actions/runs/\d+/artifacts": {"artifacts": [get_type_hints(Artifact)]},
    "GET commits": [{"sha": str}],
    "GET environments/[^/]+": _ENVIRONMENT,
    "GET environments/[^/]+/deployment-branch-policies": {"branch_policies": [{"name": str}]},
    "GET git/blobs/.+": {"content": str},
    "GET git/commits/.+": {"message": str, "tree": {"sha": str}, "parents": list},
    "GET git/matching-refs/.+": [{"ref": str, **_OBJECT}],
    "GET git/(ref|tags)/.+": _OBJECT,
    "GET git/trees/.+": {"tree": [{"path": str, "sha": str, "type": str}]},
    "POST git/(trees|commits)": {"sha": str},
    "GET issues": [{"url": str, "comments_url": str, "state": str, "title": str, "body": str | None}],
    "GET pages": {"html_url": str, "source": ({"path": str}, None)},
    r"GET pulls/\d+": {"head": {"sha": str}},
    "GET releases": [_RELEASE],
    "POST releases|GET releases/tags/.+": _RELEASE,
    r"GET releases/\d+/assets": [_ASSET],
    r"POST releases/\d+/assets": _ASSET,
    "GET .*": dict,
}


def shape_of(method: str, path: str) -> Any:
    """Return the shape of the response to a request, or None if nothing is read of it."""
    route = re.sub(r"^\w+://.*?/repos/[^/]+/[^/]+/?", "", path).partition("?")[0]
    return next((shape for pattern, shape in _SHAPES.items() if re.fullmatch(pattern, f"{method} {route}")), None)


def has_shape(value: Any, shape: Any) -> bool:
    if shape is None:
        return value is None
    if isinstance(shape, UnionType):
        return type(value) in get_args(shape)
    if isinstance(shape, tuple):
        return any(has_shape(value, each) for each in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(each, shape[0]) for each in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(has_shape(value.get(key), inner) for key, inner in shape.items())
    return type(value) is shape
