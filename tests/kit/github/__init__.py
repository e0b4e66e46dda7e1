"""A stand-in for one GitHub repository, written from the REST API's documentation, with its limits and refusals.

As on GitHub, the API, the web site and the storage that downloads are redirected to are three hosts.
"""

import hashlib
import io
import itertools
import json
import re
import secrets
import threading
import zipfile
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from kit.github.git import GitDatabase
from kit.github.settings import OIDC_TOKEN, Settings, demand
from kit.net.http_server import Answer, Loopback

REPOSITORY = "acme/ops"
WORKFLOW, MAINTAINER = {"login": "github-actions[bot]"}, {"login": "maintainer"}


def refusal(status, message, **more):
    return Answer(status, {"message": message, **more})


class GitHubStandIn:
    def __init__(self):
        self.tags = set()
        self.commits = {}  # by tag; these tags are annotated
        self.releases = []
        self.runs = {}
        self.pulls = {}
        self.reviewed_environments = set()
        self.immutable_releases = False
        self.retired_tags = set()  # an immutable release has had them, so they cannot be made again
        self.account = WORKFLOW  # whose the tokens are
        self.most_listed_assets = 10_000  # a page of releases that has more times out
        self.before = lambda request: None  # may hold a request up
        self.lists_digests = True
        self.page_size = 100
        self.max_assets = 1000
        self.generated_notes = "* A change"
        self.pages = {}  # the deployed site: content by path
        self.ids = itertools.count(1)
        self._lock = threading.Lock()
        self._faults, self._tokens, self._blobs = [], {}, {}
        self.api, self.web, self.storage = Loopback(self._api), Loopback(self._web), Loopback(self._storage)
        self.site_url = f"{self.web.url}/pages/"
        self.base = f"{self.api.url}/repos/{REPOSITORY}"
        self.settings, self.database = Settings(self), GitDatabase(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in (self.api, self.web, self.storage):
            server.stop()
        self.database.close()

    def environment(self, **permissions):
        """The variables of a client whose token has these permissions."""
        return {"GITHUB_API_URL": self.api.url, "GITHUB_REPOSITORY": REPOSITORY, "GH_TOKEN": self.token(**permissions)}

    def token(self, **permissions):
        self._tokens[token := secrets.token_hex(8)] = permissions
        return token

    def fail(self, method, pattern, answer, *, after=0, times=1, takes_effect=False):
        """Give this answer to requests whose path and query match, once `after` of them have passed."""
        self._faults.append(
            {
                "request": (method, pattern),
                "answer": answer,
                "left": after + times,
                "times": times,
                "effect": takes_effect,
            }
        )

    def add_release(self, tag, files=(), *, draft=False, **fields):
        release = {"id": next(self.ids), "tag_name": tag, "draft": draft, "assets": [], "author": MAINTAINER}
        release |= fields
        self.releases.insert(0, release)
        self.tags |= set() if draft else {tag}
        for name in files:
            self.add_asset(release, name, files[name])
        return release

    def add_asset(self, release, name, data, **fields):
        """By default, as somebody does on the release's page."""
        asset = {"id": next(self.ids), "name": name, "state": "uploaded", "data": data, "uploader": MAINTAINER}
        asset["created_at"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        release["assets"].append(asset | {"content_type": "application/octet-stream"} | fields)

    def release(self, tag):
        (found,) = [release for release in self.releases if release["tag_name"] == tag]
        return found

    def files(self, tag):
        return {asset["name"]: asset["data"] for asset in self.release(tag)["assets"]}

    def add_run(self, *, head_sha="0" * 40, event="pull_request", head_repository=REPOSITORY, status="completed"):
        run = {"id": next(self.ids), "head_sha": head_sha, "event": event, "status": status, "conclusion": None}
        run |= {"repository": {"full_name": REPOSITORY}, "head_repository": {"full_name": head_repository}}
        self.runs[run["id"]] = run | {
            "html_url": f"{self.web.url}/{REPOSITORY}/actions/runs/{run['id']}",
            "artifacts": {},
        }
        return self.runs[run["id"]]

    def add_artifact(self, run, name, files):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for path, data in files.items():
                archive.writestr(path, data)
        data = content.getvalue()
        run["artifacts"][name] = {"id": next(self.ids), "files": files, "data": data, "digest": _digest(data)}

    def writes(self):
        return [request for request in self.api.requests if request.method != "GET"]

    def _api(self, request):
        self.before(request)
        with self._lock:
            return self._answer(request)

    def _answer(self, request):
        for fault in self._faults:
            method, pattern = fault["request"]
            if fault["left"] and method == request.method and re.search(pattern, f"{request.path}?{request.query}"):
                fault["left"] -= 1
                if fault["left"] < fault["times"]:
                    return self._faulty(request, fault)
        return self._route(request)

    def _faulty(self, request, fault):
        if fault["effect"]:
            self._route(request)
        elif fault["answer"].status == 502 and "name" in request.query:
            release = self._release_by_id(request.path.split("/")[-2])
            self.add_asset(release, request.query["name"], b"", state="starter", uploader=self.account)
        return fault["answer"]

    def _route(self, request):
        if not request.headers.get("User-Agent"):
            return refusal(403, "Request forbidden by administrative rules")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token not in self._tokens:
            return refusal(401, "Bad credentials")
        request.permissions = self._tokens.get(token)
        path = re.sub(f"^/repos/{REPOSITORY}/?", "", request.path.removeprefix("/uploads"))
        if request.method != "GET":
            section = path.partition("/")[0]
            demand(request, section if section in ("issues", "pages") else "contents", "write")
        for route, handler in {
            "GET releases": self._list_releases,
            "POST releases": self._create_release,
            "GET releases/tags/(.+)": self._release_of_tag,
            r"PATCH releases/(\d+)": self._update_release,
            r"GET releases/(\d+)/assets": self._list_assets,
            r"POST releases/(\d+)/assets": self._upload,
            r"(?:GET|PATCH|DELETE) releases/assets/(\d+)": self._asset,
            "GET git/ref/tags/(.+)": lambda _, tag: Answer(200, self._ref(tag)) if tag in self.tags else None,
            "GET git/matching-refs/tags/?(.*)": lambda _, start: Answer(
                200, [self._ref(tag) for tag in sorted(self.tags) if tag.startswith(start)]
            ),
            "GET git/tags/(.+)": lambda _, sha: Answer(200, {"object": {"type": "commit", "sha": sha[::-1]}}),
            r"GET pulls/(\d+)": lambda _, number: (
                Answer(200, self.pulls[int(number)]) if int(number) in self.pulls else None
            ),
            **self.settings.routes,
            **self.database.routes,
            "GET /oidc": lambda _: Answer(200, {"value": OIDC_TOKEN}) if request.permissions.get("id-token") else None,
            r"DELETE releases/(\d+)": lambda _, number: (
                self.releases.remove(self._release_by_id(number)) or Answer(204)
            ),
            "GET actions/runs": self._list_runs,
            r"GET actions/runs/(\d+)": lambda _, run: Answer(200, _without(self._run(run), "artifacts")),
            r"GET actions/runs/(\d+)/artifacts": self._list_artifacts,
            r"GET actions/artifacts/(\d+)/zip": self._download_artifact,
        }.items():
            if (match := re.fullmatch(route, f"{request.method} {path}")) and (
                answer := handler(request, *match.groups())
            ):
                return answer
        return refusal(404, "Not Found")

    def page(self, request, items, key=None):
        size, number = min(int(request.query.get("per_page", 30)), self.page_size), int(request.query.get("page", 1))
        following = f"{self.api.url}{request.path}?{urlencode({**request.query, 'page': number + 1})}"
        shown = items[(number - 1) * size : number * size]
        headers = {"Link": f'<{following}>; rel="next"'} if number * size < len(items) else {}
        return Answer(200, {"total_count": len(items), key: shown} if key else shown, headers)

    def _ref(self, tag):
        # A tag object has a hash of its own.
        kind, sha = (
            ("tag", self.commits[tag][::-1]) if tag in self.commits else ("commit", self.database.commit_of(tag))
        )
        return {"ref": f"refs/tags/{tag}", "object": {"type": kind, "sha": sha}}

    def _list_releases(self, request):
        if int(request.query.get("page", 1)) * min(int(request.query.get("per_page", 30)), self.page_size) > 1000:
            return refusal(422, "Only the first 1000 results are available.")
        sees_drafts = (request.permissions or {}).get("contents") == "write"
        drafts = [each for each in self.releases if each["draft"] and sees_drafts]
        answer = self.page(request, [*drafts, *(each for each in self.releases if not each["draft"])])
        if sum(len(each["assets"]) for each in answer.body) > self.most_listed_assets:
            return refusal(504, "We couldn't respond to your request in time.")
        return Answer(200, [self._show(each) for each in answer.body], answer.headers)

    def _release_of_tag(self, _, tag):
        return next(
            (Answer(200, self._show(r)) for r in self.releases if r["tag_name"] == tag and not r["draft"]), None
        )

    def _create_release(self, request):
        fields = json.loads(request.body)
        fields["body"] += self.generated_notes * fields.get("generate_release_notes", False)
        if len(fields["body"]) > 125_000:
            return refusal(422, "Validation Failed", errors=[{"code": "custom", "message": "body is too long"}])
        return Answer(201, self._show(self.add_release(fields.pop("tag_name"), author=self.account, **fields)))

    def _update_release(self, request, number):
        release = self._release_by_id(number)
        changed = release | json.loads(request.body)
        if release["draft"] and not changed["draft"]:
            if self._release_of_tag(request, changed["tag_name"]):
                return refusal(422, "Validation Failed", errors=[{"code": "already_exists", "field": "tag_name"}])
            if changed["tag_name"] in self.retired_tags:
                return refusal(422, "Validation Failed", errors=["tag_name was used by an immutable release"])
        release |= changed
        if not release["draft"]:
            self.tags.add(release["tag_name"])
            release["immutable"] = self.immutable_releases
            self.retired_tags |= {release["tag_name"]} if self.immutable_releases else set()
        return Answer(200, self._show(release))

    def _list_assets(self, request, number):
        return self.page(request, self._show_assets(self._release_by_id(number)))

    def _upload(self, request, number):
        release = self._release_by_id(number)
        # A + that was not escaped has become a space by now, which GitHub turns into a dot.
        name = re.sub(r"[^\w.+@-]+", ".", request.query["name"], flags=re.ASCII).strip(".")
        if not request.path.startswith("/uploads/") or "Content-Type" not in request.headers:
            return refusal(400, "Bad request")
        if not 0 < len(request.body) < 2**31:
            return refusal(422, "Validation Failed", errors=[{"code": "custom", "message": "Bad Content-Length"}])
        if len(release["assets"]) >= self.max_assets:
            return refusal(422, "Validation Failed", errors=[{"code": "custom", "message": "file_count is limited"}])
        self._refuse_change(release, name)
        self.add_asset(release, name, request.body, content_type=request.headers["Content-Type"], uploader=self.account)
        return Answer(201, self._show_assets(release)[-1])

    def _asset(self, request, number):
        for release in self.releases:
            for position, asset in enumerate(release["assets"]):
                if asset["id"] != int(number):
                    continue
                if request.method == "DELETE":
                    self._refuse_change(release, None)
                    release["assets"].remove(asset)
                    return Answer(204)
                if request.method == "PATCH":
                    self._refuse_change(release, name := json.loads(request.body)["name"])
                    asset["name"] = name
                elif request.headers["Accept"] == "application/octet-stream":
                    return self._redirect(asset["data"])
                return Answer(200, self._show_assets(release)[position])
        return None

    def _refuse_change(self, release, name):
        if release.get("immutable"):
            raise refusal(422, "Cannot change the assets of an immutable release")
        if any(asset["name"] == name for asset in release["assets"]):
            raise refusal(422, "Validation Failed", errors=[{"code": "already_exists", "field": "name"}])

    def _list_runs(self, request):
        wanted = {key: request.query[key] for key in ("head_sha", "event") if key in request.query}
        runs = [_without(run, "artifacts") for run in self.runs.values() if wanted.items() <= run.items()]
        return self.page(request, runs[::-1], "workflow_runs")

    def _list_artifacts(self, request, run):
        shown = [
            {"id": each["id"], "name": name, "size_in_bytes": len(each["data"]), "digest": each["digest"]}
            | {"expired": each.get("expired", False)}
            | {"archive_download_url": f"{self.base}/actions/artifacts/{each['id']}/zip"}
            for name, each in self._run(run)["artifacts"].items()
        ]
        return self.page(request, shown, "artifacts")

    def _download_artifact(self, request, number):
        demand(request, "actions", "read", "write")
        for artifact in (each for run in self.runs.values() for each in run["artifacts"].values()):
            if artifact["id"] == int(number):
                return (
                    refusal(410, "Artifact has expired")
                    if artifact.get("expired")
                    else self._redirect(artifact["data"])
                )
        return None

    def _run(self, number):
        if int(number) not in self.runs:
            raise refusal(404, "Not Found")
        return self.runs[int(number)]

    def _release_by_id(self, number):
        for release in self.releases:
            if release["id"] == int(number):
                return release
        raise refusal(404, "Not Found")

    def _show_assets(self, release):
        folder = _folder_of(release)
        return [
            _without(asset, "data")
            | {"size": len(asset["data"]), "url": f"{self.base}/releases/assets/{asset['id']}"}
            | {"digest": _digest(asset["data"]) if self.lists_digests else None}
            | {"browser_download_url": f"{self.web.url}/{REPOSITORY}/releases/download/{folder}/{quote(asset['name'])}"}
            for asset in release["assets"]
        ]

    def _show(self, release):
        return release | {
            "assets": [asset for asset in self._show_assets(release) if asset["state"] == "uploaded"],
            "url": f"{self.base}/releases/{release['id']}",
            "upload_url": f"{self.api.url}/uploads/repos/{REPOSITORY}/releases/{release['id']}/assets{{?name,label}}",
            "html_url": f"{self.web.url}/{REPOSITORY}/releases/tag/{_folder_of(release)}",
        }

    def _redirect(self, data):
        self._blobs[key := f"/{secrets.token_hex(8)}"] = data
        return Answer(302, headers={"Location": self.storage.url + key})

    def _storage(self, request):
        if "Authorization" in request.headers:
            return Answer(400, b"a signed address takes no other authentication")
        return Answer(200, self._blobs[request.path])

    def _web(self, request):
        if match := re.fullmatch(rf"/{REPOSITORY}/releases/download/(.+)/([^/]+)", request.path):
            public = [each for each in self.releases if each["tag_name"] == match[1] and not each["draft"]]
            return (
                self._redirect(self.files(match[1])[match[2]])
                if public and match[2] in self.files(match[1])
                else Answer(404)
            )
        path = request.path.removeprefix("/pages/")
        if f"{path}/index.html" in self.pages:
            return Answer(301, headers={"Location": f"{quote(request.path)}/"})
        path += "index.html" if request.path.endswith("/") else ""
        kind = "text/html" if path.endswith(".html") else "application/octet-stream"
        return Answer(200, self.pages[path], {"Content-Type": kind}) if path in self.pages else Answer(404)


def _folder_of(release):
    return f"untagged-{release['id']}" if release["draft"] else release["tag_name"]


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _without(fields, key):
    return {name: value for name, value in fields.items() if name != key}
