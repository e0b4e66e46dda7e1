"""Checks that the repository's settings are what the release workflow needs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from opwheel.cache import Store
from opwheel.ci.github import pages
from opwheel.ci.github.jobs import jobs_of, labels_of
from opwheel.ci.github.workflows.render import APPROVAL_ENVIRONMENT
from opwheel.errors import CannotCheck
from opwheel.formats import Plan
from opwheel.matrix import Matrix
from opwheel.matrix.release import VERSION
from opwheel.net.github import GitHub
from opwheel.net.github.api import GitHubError
from opwheel.release.preflight import Checked, Remark, checking

PAGES_ENVIRONMENT = "github-pages"
_STANDARD_RUNNER = re.compile(r"(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-intel|-x?large)?")

# Labels that are new for each run, and those of RunsOn and Cirun. GitHub lists such a runner only while a job has it.
_ON_DEMAND = re.compile(r"\$\{\{|^runs-on\b|^cirun-", re.IGNORECASE)


class Ref(NamedTuple):
    """A run starts from a tag or a branch."""

    kind: Literal["tag", "branch"]
    name: str


def has_reviewers(github: GitHub) -> bool:
    """GitHub creates a missing environment without any protection, and would then approve by itself."""
    environment = github.find(f"environments/{APPROVAL_ENVIRONMENT}") or {}
    return any(rule["type"] == "required_reviewers" for rule in environment.get("protection_rules", []))


@dataclass
class RepositorySettings:
    github: GitHub
    matrix: Matrix
    plan: Plan
    store: Store

    def check_all(self, tag: str | None) -> Iterator[Checked]:
        """Check the settings for the next tag, and for the runs that start from the default branch."""
        release, branch = self.matrix.release, Ref("branch", self.matrix.ci.branch)
        yield from checking("default branch", self._default_branch)
        yield from self.check_run(Ref("tag", tag or release.tag.replace(VERSION, "1.0.0")), "release")
        if release.nightly.schedule != "none":
            yield from self._environments(branch, "nightly")
        for subject, remark in self._environments(branch, "release"):
            if remark.state == "fault":
                yield subject, Remark("note", f"to add wheels to a release by hand, {remark.text}")
        yield from checking("forks", self._forks)
        for name in sorted({name for runner in self.matrix.ci.gpu_runners for name in runner.secrets}):
            yield from checking(f"secret {name}", partial(self._secret, name))
        if release.pypi.used:
            publisher = f"{self.github.repository}, {self.matrix.ci.name}-release.yml, environment pypi"
            yield "PyPI", Remark("note", f"nobody else can see a trusted publisher; it must name {publisher}")

    def check_run(self, ref: Ref, mode: str) -> Iterator[Checked]:
        if self.matrix.release.site:
            yield from checking("Pages", self._pages)
        yield from self._environments(ref, mode)
        if self.matrix.release.attest:
            yield from checking("attestation", self._attestation)
        jobs = jobs_of(self.matrix, self.plan)
        runners = {job.runner for job in jobs} | {labels_of(job.gpu_runner) for job in jobs if job.gpu_runner}
        for labels in sorted(runners):
            if len(labels) > 1 or not _STANDARD_RUNNER.fullmatch(labels[0]):
                yield from checking(f"runner {', '.join(labels)}", partial(self._runner, labels))

    @cached_property
    def _repository(self) -> Any:
        return self.github.get("")

    def _default_branch(self) -> Iterator[Remark]:
        found = self._repository["default_branch"]
        if found == self.matrix.ci.branch:
            yield Remark("ok", found)
        else:
            yield Remark("note", f"it is {found}, and only its caches serve pull requests; set ci.branch to it")

    def _pages(self) -> Iterator[Remark]:
        settings = self.matrix.release
        if self._repository["private"]:
            yield Remark("note", "pip cannot download a private repository's assets; release.to publishes to a bucket")
        if not self._repository["has_pages"]:
            source = f"the branch {settings.site_branch}" if settings.site_branch else "GitHub Actions"
            advice = f"under Settings > Pages, choose {source} as the source; or set release.site to false"
            yield Remark("fault", advice)
            return
        site = self.github.get("pages")
        pages.refuse_foreign_site(site, settings, self.store)
        if settings.site_branch:
            yield Remark("ok", f"the site goes to {pages.folder_on_branch(site, settings)} on {settings.site_branch}")
        elif site.get("build_type") != "workflow":
            advice = "under Settings > Pages, choose GitHub Actions as the source; or set release.site_branch"
            yield Remark("fault", advice)
        elif settings.site_url and pages.folder_below(site, settings.site_url) != "":
            yield Remark("fault", f"the site will be at {site['html_url']}; set release.site_url to that")
        else:
            yield Remark("ok", f"the site goes to {site['html_url']}")

    def _environments(self, ref: Ref, mode: str) -> Iterator[Checked]:
        release, names = self.matrix.release, [mode]
        if release.site and not release.site_branch:
            names.append(PAGES_ENVIRONMENT)
        if release.pypi.used and mode == "release":
            names.append("pypi")
        for name in names:
            yield from checking(f"environment {name}", partial(self._environment, name, ref))

    def _environment(self, name: str, ref: Ref) -> Iterator[Remark]:
        if self._admits(name, ref):
            yield Remark("ok", f"takes the {ref.kind} {ref.name}")
            return
        rule = self.matrix.release.tag.replace(VERSION, "*") if ref.kind == "tag" else ref.name
        where = f"under Settings > Environments > {name} > Deployment branches and tags"
        yield Remark("fault", f"{where}, add the {ref.kind} rule {rule}")

    def _admits(self, name: str, ref: Ref) -> bool:
        is_default = ref == Ref("branch", self._repository["default_branch"])
        environment = self.github.find(f"environments/{quote(name)}")
        if environment is None:  # the first run creates it: open to all, except that of Pages
            return name != PAGES_ENVIRONMENT or is_default
        policy = environment.get("deployment_branch_policy")
        if not policy:
            return True
        if policy["protected_branches"]:
            return ref.kind == "branch"
        rules = self.github.pages(f"environments/{quote(name)}/deployment-branch-policies", "branch_policies")
        return any(rule.get("type", "branch") == ref.kind and _matches(rule["name"], ref.name) for rule in rules)

    def _attestation(self) -> Iterator[Remark]:
        owner = self._repository["owner"]
        if not self._repository["private"]:
            yield Remark("ok", "the repository is public")
            return
        plan = self.github.get(f"/orgs/{owner['login']}").get("plan") if owner["type"] == "Organization" else {}
        if plan is None:
            raise CannotCheck("a private repository needs GitHub Enterprise Cloud, and only an owner sees the plan")
        if plan.get("name") == "enterprise":
            yield Remark("ok", "the organization is on GitHub Enterprise Cloud")
        else:
            yield Remark("fault", "a private repository needs GitHub Enterprise Cloud; set release.attest to false")

    def _runner(self, labels: tuple[str, ...]) -> Iterator[Remark]:
        if any(map(_ON_DEMAND.search, labels)):
            yield Remark("note", "it is made on demand, so only a run can show that it starts")
            return
        wanted = {label.lower() for label in labels}
        with _needing_administrator("runners"):
            is_there = any(wanted <= {label.lower() for label in offered} for offered in self._runners())
        if is_there:
            yield Remark("ok", "is registered")
        else:
            yield Remark("fault", "none has these labels, so its jobs would wait for a day; add one, or fix the matrix")

    def _runners(self) -> Iterator[list[str]]:
        """Yield the labels of each runner. The organization is asked only if the repository's own do not serve."""
        owner = self._repository["owner"]
        organization = [f"/orgs/{owner['login']}/"] if owner["type"] == "Organization" else []
        for start in ["", *organization]:
            for runner in self.github.pages(f"{start}actions/runners", "runners"):
                yield [label["name"] for label in runner["labels"]]
        for start in organization:
            yield from ([runner["name"]] for runner in self.github.pages(f"{start}actions/hosted-runners", "runners"))

    def _secret(self, name: str) -> Iterator[Remark]:
        listings = ["actions/secrets"]
        if self._repository["owner"]["type"] == "Organization":
            listings.append("actions/organization-secrets")
        with _needing_administrator("secrets"):
            is_there = any(each["name"] == name for path in listings for each in self.github.pages(path, "secrets"))
        if is_there:
            yield Remark("ok", "is set")
        else:
            yield Remark("fault", "add it as a repository secret, under Settings > Secrets and variables > Actions")

    def _forks(self) -> Iterator[Remark]:
        ci = self.matrix.ci
        if not (ci.gpu_runners and ci.pull_request.gpu) and not any(build.runner for build in self.plan.builds):
            return
        if has_reviewers(self.github):
            yield Remark("ok", f"{APPROVAL_ENVIRONMENT} has reviewers")
        else:
            where = f"under Settings > Environments > {APPROVAL_ENVIRONMENT}"
            yield Remark("note", f"a fork's pull request will fail until there are required reviewers {where}")


@contextmanager
def _needing_administrator(listed: str) -> Iterator[None]:
    try:
        yield
    except GitHubError as error:
        if error.status not in (401, 403, 404):
            raise
        raise CannotCheck(f"only an administrator's token can list the {listed}") from error


def _matches(pattern: str, name: str) -> bool:
    """Match as Ruby's File.fnmatch does for paths, where a wildcard stops at a slash."""
    wildcards = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}
    regex = ""
    for part in re.findall(r"\*\*/|\[[^]]+\]|.", pattern):
        is_character_class = part.startswith("[") and len(part) > 1
        regex += part.replace("[!", "[^") if is_character_class else wildcards.get(part, re.escape(part))
    return bool(re.fullmatch(regex, name))
