"""The stand-in's settings, Pages and issues. It starts as a public repository that is set up for releases."""

import json
import re

from kit.net.http_server import Answer

OIDC_TOKEN = "signed by the stand-in"


def demand(request, scope, *levels):
    if request.permissions is None:
        raise Answer(401, {"message": "Requires authentication"})
    if request.permissions.get(scope) not in levels:
        raise Answer(403, {"message": "Resource not accessible by integration"})


class Settings:
    def __init__(self, github):
        self._github = github
        self.private, self.owner, self.plan, self.default_branch = False, "User", "free", "main"
        self.pages_source = "workflow"  # or a branch; None turns Pages off
        # An environment's rules, or "protected". One that is not here takes any ref.
        self.rules = {"github-pages": [("branch", "main"), ("tag", "v*")]}
        self.runners, self.organization_runners, self.larger_runners = [], [], []
        self.secrets, self.organization_secrets = [], []  # their names
        self.history = []  # the commits that are pushed, newest first
        self.deployed = set()  # Pages takes each commit once, and ignores it afterwards
        self.issues, self.has_issues = [], True
        self.routes = {
            "GET ": self._repository,
            "GET /orgs/acme": self._organization,
            "GET actions/runners": lambda request: self._runners(request, "administration", self.runners),
            "GET /orgs/acme/actions/runners": lambda request: self._runners(
                request, "owner", self.organization_runners
            ),
            "GET /orgs/acme/actions/hosted-runners": lambda request: self._runners(
                request, "owner", self.larger_runners
            ),
            "GET actions/secrets": lambda request: self._secrets(request, self.secrets),
            "GET actions/organization-secrets": lambda request: self._secrets(request, self.organization_secrets),
            "GET environments/([^/]+)": self._environment,
            "GET environments/([^/]+)/deployment-branch-policies": self._policies,
            "GET commits": lambda request: github.page(
                request, [{"sha": sha} for sha in self._from(request.query["sha"])]
            ),
            "GET pages": self._pages,
            "POST pages/builds": self._build_pages,
            "POST pages/deployments": self._create_deployment,
            "GET pages/deployments/(.+)": lambda _, sha: Answer(200, {"status": "succeed" * (sha in self.deployed)}),
            "GET issues": self._list_issues,
            r"(?:POST|PATCH) issues(?:/(\d+))?(/comments)?": self._write_issue,
        }

    def admits(self, environment, ref):
        _, folder, name = ref.split("/", 2)
        kind, rules = "tag" if folder == "tags" else "branch", self.rules.get(environment)
        if rules is None or rules == "protected":
            return rules is None or kind == "branch"
        return any(its == kind and re.fullmatch(rule.replace("*", "[^/]*"), name) for its, rule in rules)

    def deploy(self, commit, files):
        if commit not in self.deployed:
            self.deployed.add(commit)
            self._github.pages = files

    def _from(self, sha):
        return self.history[self.history.index(sha) :]

    def _repository(self, _):
        shown = {"private": self.private, "default_branch": self.default_branch, "has_pages": bool(self.pages_source)}
        return Answer(200, shown | {"owner": {"login": "acme", "type": self.owner}})

    def _organization(self, request):
        return Answer(200, {"plan": {"name": self.plan}} if "owner" in request.permissions else {})

    def _runners(self, request, scope, runners):
        demand(request, scope, "read")
        shown = [{"name": each[0], "labels": [{"name": label} for label in each]} for each in runners]
        return self._github.page(request, shown, "runners")

    def _secrets(self, request, names):
        demand(request, "secrets", "read")
        return self._github.page(request, [{"name": name} for name in names], "secrets")

    def _environment(self, request, name):
        demand(request, "actions", "read", "write")
        is_reviewed, rules = name in self._github.reviewed_environments, self.rules.get(name)
        if rules is None and not is_reviewed:
            return None
        policy = {"protected_branches": rules == "protected", "custom_branch_policies": rules != "protected"}
        shown = {"deployment_branch_policy": None if rules is None else policy}
        return Answer(200, shown | {"protection_rules": [{"type": "required_reviewers"}] * is_reviewed})

    def _policies(self, request, name):
        demand(request, "actions", "read", "write")
        shown = [{"type": kind, "name": rule} for kind, rule in self.rules[name]]
        return self._github.page(request, shown, "branch_policies")

    def _pages(self, request):
        demand(request, "pages", "read", "write")
        kind = "workflow" if self.pages_source == "workflow" else "legacy"
        shown = {"html_url": self._github.site_url, "build_type": kind, "public": True}
        return self.pages_source and Answer(200, shown | {"source": {"branch": self.pages_source, "path": "/"}})

    def _build_pages(self, _):
        self._github.pages = self._github.database.files(self.pages_source)
        return Answer(201, {"status": "queued"})

    def _create_deployment(self, request):
        fields = json.loads(request.body)
        if fields["oidc_token"] != OIDC_TOKEN or fields["pages_build_version"] not in self.history:
            return None
        artifacts = [each for run in self._github.runs.values() for each in run["artifacts"].values()]
        (artifact,) = [each for each in artifacts if each["id"] == fields["artifact_id"]]
        self.deploy(fields["pages_build_version"], artifact["files"])
        return Answer(200, {})

    def _list_issues(self, request):
        states = ("open", "closed") if request.query.get("state") == "all" else ("open",)
        own = [each for each in self.issues if each["user"] == request.query.get("creator", each["user"])]
        return self._github.page(request, [each for each in own[::-1] if each["state"] in states])

    def _write_issue(self, request, number, comments):
        if not self.has_issues:
            return Answer(410, {"message": "Issues are disabled for this repo"})
        fields = json.loads(request.body)
        if number is None:
            url = f"{self._github.base}/issues/{len(self.issues)}"
            new = {"url": url, "comments_url": f"{url}/comments", "state": "open", "comments": 0}
            self.issues.append(new | {"user": "github-actions[bot]"} | fields)
        elif comments:
            self.issues[int(number)]["comments"] += 1
        else:
            self.issues[int(number)] |= fields
        return Answer(200, {})
