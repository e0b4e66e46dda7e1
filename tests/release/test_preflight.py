"""`opwheel preflight`, against each setting that a first release gets wrong."""

import re

import pytest

from kit.github import refusal
from kit.releases import run

OWN_RUNNER = "gpu_runners: [{labels: [self-hosted, t4]}]"


@pytest.fixture
def preflight(planned):
    def check(expect, ci="gpu: none", release="", arguments=()):
        """Returns the lines that are not ok."""
        planned.write_matrix(ci=f"{{source: ./opwheel, {ci}}}", release=f"{{pypi: false, {release}}}")
        run("generate")
        printed = run("preflight", *arguments, expect=expect)
        assert not planned.github.writes()
        return re.sub(r"(?m)^ok .*\n", "", re.sub(" +", " ", printed))

    return check


def test_a_repository_that_is_set_up_has_nothing_to_change(preflight):
    assert preflight(0) == ""


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"pages_source": None}, "Pages: under Settings > Pages, choose GitHub Actions"),
        ({"pages_source": "gh-pages"}, "or set release.site_branch"),
        ({"rules": {}}, "github-pages > Deployment branches and tags, add the tag rule v*"),
        ({"rules": {"github-pages": [("branch", "*")]}}, "add the tag rule v*"),
        ({"rules": {"github-pages": [("tag", "v*")], "release": "protected"}}, "environment release: under"),
        ({"private": True}, "attestation: a private repository needs GitHub Enterprise Cloud"),
    ],
)
def test_a_fault_says_what_to_change(preflight, github, settings, advice):
    vars(github.settings).update(settings)
    (fault,) = re.findall("FAULT.*", preflight(1))
    assert advice in fault


def test_a_star_in_a_rule_stops_at_a_slash(preflight, github):
    github.settings.rules["github-pages"] = [("branch", "main"), ("tag", "*")]
    assert "add the tag rule ops/v*" in preflight(1, release="tag: ops/v*")
    github.settings.rules["github-pages"].append(("tag", "ops/v[0-9].*"))
    assert preflight(0, release="tag: ops/v*") == ""
    assert "add the tag rule" in preflight(1, release="tag: ops/v*", arguments=["--tag=ops/v10.0"])


def test_what_the_token_cannot_see_is_not_called_good_and_hides_no_fault(preflight, github):
    assert "could not check runner self-hosted, t4: only an administrator" in preflight(3, OWN_RUNNER)
    github.settings.pages_source = None
    assert "could not check runner" in preflight(1, OWN_RUNNER)


def test_a_check_that_github_refuses_keeps_no_other_from_running(preflight, github):
    github.fail("GET", "/pages", refusal(403, "Resource not accessible by personal access token"))
    github.settings.rules = {}
    assert re.search("(?s)could not check Pages.*FAULT environment github-pages", preflight(1))


@pytest.mark.parametrize(
    ("runners", "code"),
    [
        ({"runners": [["self-hosted", "Linux", "T4"]]}, 0),
        ({"organization_runners": [["self-hosted", "t4"]]}, 0),
        ({"runners": [["self-hosted"], ["t4"]], "larger_runners": [["t4"]]}, 1),
    ],
)
def test_one_runner_must_have_all_the_labels(preflight, github, monkeypatch, runners, code):
    vars(github.settings).update(runners, owner="Organization")
    monkeypatch.setenv("GH_TOKEN", github.token(actions="read", pages="read", administration="read", owner="read"))
    assert ("none has these labels" in preflight(code, OWN_RUNNER)) == bool(code)


@pytest.mark.parametrize("label", ["gpu--${{ github.run_id }}", "cirun-gpu", "runs-on"])
def test_a_runner_that_is_made_on_demand_is_no_fault(preflight, github, monkeypatch, label):
    monkeypatch.setenv("GH_TOKEN", github.token(actions="read", pages="read", administration="read"))
    assert "it is made on demand" in preflight(0, f"gpu_runners: '{label}'")


def test_a_secret_that_a_gpu_command_names_must_exist(preflight, github, monkeypatch):
    runner = "gpu_runners: {via: ssh box, secrets: [OWN, SHARED, FORGOTTEN]}"
    vars(github.settings).update(owner="Organization", secrets=["OWN"], organization_secrets=["SHARED"])
    assert "could not check secret OWN: only an administrator" in preflight(3, runner)
    monkeypatch.setenv("GH_TOKEN", github.token(actions="read", pages="read", secrets="read"))
    assert re.findall(r"FAULT secret (\w+)", preflight(1, runner)) == ["FORGOTTEN"]


def test_only_an_owner_can_tell_whether_a_private_organization_may_attest(preflight, github, monkeypatch):
    vars(github.settings).update(private=True, owner="Organization", plan="enterprise")
    assert "could not check attestation" in preflight(3)
    monkeypatch.setenv("GH_TOKEN", github.token(actions="read", pages="read", owner="read"))
    assert "pip cannot download a private repository's assets" in preflight(0)


def test_somebody_elses_site_is_found(preflight, github):
    github.pages = {"index.html": b"<h1>The manual</h1>"}
    assert "a site that opwheel did not write" in preflight(1)
    assert preflight(0, release="site: false") == ""


def test_workflows_that_are_out_of_date_and_an_unknown_repository(preflight, planned, monkeypatch):
    preflight(0)
    planned.write_matrix(ci="{source: ./opwheel, gpu: none, branch: trunk}")
    assert re.search("(?s)FAULT +workflows: out of date.*it is main", run("preflight", expect=1))
    monkeypatch.delenv("GITHUB_REPOSITORY")
    assert "name one with --repo" in preflight(3)


def test_a_project_that_publishes_by_hand_needs_no_source(planned, monkeypatch):
    planned.write_matrix()
    assert "published by hand" in run("preflight")
    run("generate")
    assert "cannot install opwheel yet" in run("preflight", expect=1)
    monkeypatch.delenv("GITHUB_REPOSITORY")
    assert "published by hand" in run("preflight")


def test_the_plan_job_stops_on_a_fault_but_not_on_what_its_token_cannot_see(planned, github):
    planned.write_matrix(ci=f"{{{OWN_RUNNER}}}")
    plan_job = ["ci", "plan-release", "--out=out", "--tag=v1.0"]
    assert "could not check" in run(*plan_job)
    github.settings.rules = {}
    assert "builds=" not in run(*plan_job, expect=1)
