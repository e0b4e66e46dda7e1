import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from kit.releases import list_torch, run
from kit.repositories import commit_all, git
from opwheel.ci.github.steps.watch import report_in_issue
from opwheel.formats import BuildResult, Plan, RecordedFinding
from opwheel.net.github import connect

SUMMARY = ["ci", "summary", "--plan=plan.json", "--dir=wheelhouse", "--out=listing"]


def outputs(printed):
    return dict(line.split("=", 1) for line in printed.splitlines() if line.partition("=")[0].isalnum())


def plan_release(*arguments, expect=0):
    return run("ci", "plan-release", "--out=out", "--tag", *arguments, expect=expect)


def commit(tag=None):
    made = commit_all(".")
    if tag:
        git(".", "tag", tag)
    return made


@pytest.fixture
def plan_pr(planned, monkeypatch, tmp_path):
    def plan(base="", head="", labels=(), fork=False, expect=0):
        pull = {
            "labels": [{"name": label} for label in labels],
            "base": {"sha": base, "repo": {"full_name": "acme/ops"}},
            "head": {"sha": head, "repo": None if fork else {"full_name": "acme/ops"}},
        }
        (tmp_path / "event").write_text(json.dumps({"pull_request": pull}))
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))
        return outputs(run("ci", "plan-pr", "--out", tmp_path / "out", expect=expect))

    return plan


def test_a_label_can_be_demanded(planned, plan_pr):
    planned.write_matrix(ci="{pull_request: {label: Build wheels}}")
    assert plan_pr(labels=["bug"]) == {"skipped": 'the pull request lacks the label "Build wheels"'}
    assert "wave1" in plan_pr(labels=["build wheels"])


@pytest.mark.parametrize(
    ("changed", "built"),
    [("csrc/é 1.c", True), ("k.cu", True), ("a/b/k.cu", True), ("build_matrix.yaml", True), ("csrc.md", False)],
)
def test_paths_can_be_demanded(planned, plan_pr, changed, built):
    planned.write_matrix(ci='{pull_request: {paths: [./csrc/, "**/*.cu"]}}')
    base = commit()
    Path(changed).parent.mkdir(parents=True, exist_ok=True)
    with Path(changed).open("a") as file:
        file.write("# changed\n")
    assert ("wave1" in plan_pr(base, commit())) == built
    assert "wave1" in plan_pr("1" * 40, base), "what changed is unknown, so it is built"


@pytest.mark.parametrize(
    ("keys", "needs_approval"),
    [
        ({"ci": "{gpu_runners: t4}"}, True),
        ({"overrides": "{match: {cuda: cpu}, runner: big}"}, True),
        ({"ci": "{gpu_runners: t4, pull_request: {gpu: false}}"}, False),
        ({}, False),
    ],
)
def test_a_fork_needs_approval_for_the_projects_own_runners(planned, plan_pr, keys, needs_approval):
    planned.write_matrix(**keys)
    assert "approval" not in (own := plan_pr())
    assert bool(own["gpu"]) == (keys == {"ci": "{gpu_runners: t4}"})
    plan_pr(fork=True, expect=2 * needs_approval)
    planned.github.reviewed_environments.add("fork-approval")
    assert ("approval" in plan_pr(fork=True)) == needs_approval


def test_a_fork_goes_without_a_gpu_that_needs_a_secret(planned, plan_pr):
    planned.write_matrix(ci="{gpu_runners: {via: ssh box, secrets: KEY}}")
    assert plan_pr()["gpu"]
    assert not (fork := plan_pr(fork=True))["gpu"] and "approval" not in fork


@pytest.mark.parametrize(
    ("keys", "code", "reason"),
    [
        ({"version": "1.1"}, 1, "its pyproject.toml has the version 1.1"),
        ({"ci": None}, 2, "say that the project has none"),
        ({"release": None, "os": "windows"}, 2, "set release.pypi.sdist to false"),
        ({"release": "{proof: cpu}", "smoke": None}, 2, "no `smoke` script"),
        ({"release": "{pypi: {variant: torch2.11-cu13}}"}, 2, "did you mean 'torch2.11-cu130'"),
    ],
)
def test_a_release_that_cannot_pass_stops_at_its_plan(planned, keys, code, reason):
    planned.write_matrix(**keys)
    assert reason in plan_release("v1.0", expect=code)


def test_an_unresolved_cell_stops_the_plan_unless_it_is_optional(planned):
    planned.index.stop()
    planned.write_matrix(frameworks="{torch: 2.10}", cuda="cpu")
    assert "is unresolved" in plan_release("v1.0", expect=3)
    planned.write_matrix(frameworks="{torch: 2.10}", cuda="cpu", optional="{cuda: cpu}")
    assert json.loads(outputs(plan_release("v1.0"))["wave1"])["include"][0]["optional"]


def test_a_manual_run_plans_the_missing_cells_that_match(planned):
    planned.plan(frameworks='{torch: ">=2.10"}')
    planned.github.commits["v1.0"] = commit("v1.0")
    assert "has no published release" in plan_release("v1.0", "--add", "*-cpu", expect=2)
    plan_release("v1.0", "--add", "*")
    assert Plan.read(Path("out/plan.json")).profile == "release"
    planned.build().publish()
    list_torch(planned.index, "2.12.0")
    planned.write_matrix("2.0", package="package", frameworks='{torch: ">=2.10"}')
    plan_release("v1.0", "--add", "'*2.11*', *-cpu")
    assert [cell.variant for cell in Plan.read(Path("out/plan.json")).cells] == ["torch2.12-cpu"]
    assert "matches no cell" in plan_release("v1.0", "--add", "*rocm*", expect=2)
    assert "has no tag v9" in plan_release("v9", "--add", "*", expect=2)
    assert subprocess.check_output(["git", "diff", "--name-only"], text=True) == "package/pyproject.toml\n"


def test_the_plan_names_the_commit_that_is_built(planned):
    planned.write_matrix()
    tagged = commit()
    git(".", "tag", "--annotate", "--message=Release", "v1.0")
    head = commit()
    assert outputs(plan_release("v1.0"))["commit"] == head
    assert outputs(plan_release("v1.0", "--add", "*"))["commit"] == tagged


def test_an_immutable_release_that_was_made_by_hand_stops_the_plan(planned, github):
    planned.write_matrix()
    release = github.add_release("v1.0")
    plan_release("v1.0")
    release["immutable"] = True
    assert "the release v1.0 is immutable" in plan_release("v1.0", expect=1)


def test_a_published_wheel_is_not_passed_off_as_one_for_other_gpus(planned):
    planned.plan().build().publish()
    job = planned.plan(gpu_archs="9.0").project.plan.builds[-1].id
    assert "is published for the GPUs" in run("ci", "reuse", job, "--tag=v1.0", "--plan=plan.json", "--dir=d", expect=2)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--results=success skipped", "--skipped=nothing changed"], 0),
        (["--results=failure skipped", "--skipped=nothing changed"], 1),
        (["--results=success skipped"], 1),
    ],
)
def test_with_no_plan_the_check_passes_only_if_the_run_was_skipped_on_purpose(planned, arguments, code):
    assert "No wheels" in run(*SUMMARY, *arguments, expect=code)


def test_the_check_follows_the_records_and_the_jobs(planned):
    planned.plan(optional="{cuda: 13.0}").build().mark("cu130", 0, status="failed", problem="no")
    assert "| linux-x86\\_64 | torch2.10-cu130 | ⚠️ failed (optional) |" in run(*SUMMARY, "--results=success")
    assert "was cancelled" in run(*SUMMARY, "--results=success cancelled", expect=3)
    planned.mark("cpu", 1, status="unchecked", problem="no network")
    assert "not checked: no network" in run(*SUMMARY, "--results=success", expect=3)
    planned.mark("cpu", 1, status="failed")
    assert "❌ failed" in run(*SUMMARY, "--results=success", expect=1)
    assert [wheel["cudas"] for wheel in json.loads(Path("listing/listing.json").read_bytes())["wheels"]] == [["13.0"]]


def test_what_a_wheel_says_stays_text_in_the_summary(planned, monkeypatch):
    hostile = "<img src=x> | [a](http://example.invalid) `c` **b**\n# h &amp;"
    planned.plan().build().mark("cpu", 0, status="failed", problem=hostile)
    result = BuildResult.read(planned.record("cpu"))
    finding = RecordedFinding(code="missing-symbol", severity="error", file="f", message=hostile, remedy=hostile)
    replace(result, findings=(finding,)).write(planned.record("cpu"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    run(*SUMMARY, expect=1)
    page = MarkdownIt().enable("table").render(Path("summary.md").read_text(encoding="utf-8"))
    assert page.count("&lt;img src=x&gt; | [a](http://example.invalid) `c` **b** # h &amp;amp;") == 2


def test_a_deployment_that_pages_ignored_is_noticed(planned, github):
    planned.plan().build().publish()
    run("index", "--repo=acme/ops")
    github.pages = {path.relative_to("site").as_posix(): path.read_bytes() for path in Path("site").rglob("*.json")}
    assert "serves every release" in run("ci", "served", github.site_url, "--site=site")
    list_torch(planned.index, "2.12.0")
    planned.plan().build().publish()
    run("index", "--repo=acme/ops")
    assert "does not serve the new tinyop-1.0.json" in run("ci", "served", github.site_url, "--site=site", expect=3)
    github.pages["releases.json"] = b"<html>Sign in"
    assert "not checked" in run("ci", "served", github.site_url, "--site=site")


def test_the_schedule_before_a_release_and_with_nothing_new(planned):
    planned.plan().build()
    assert "Nothing is published yet" in run("ci", "watch")
    planned.publish()
    assert "There are none" in run("ci", "watch")


def test_the_schedule_does_not_call_an_unreachable_index_good(planned, monkeypatch):
    planned.plan().build().publish()
    planned.index.stop()
    monkeypatch.setenv("OPWHEEL_CACHE_DIR", "another-cache")
    assert "cannot get" in run("ci", "watch", expect=3)


def test_an_issue_is_opened_once_updated_with_news_and_closed(github, monkeypatch, capsys):
    monkeypatch.setenv("GH_TOKEN", github.token(issues="write"))

    def told(news):
        report_in_issue(connect(), "watch", "Wheels", news)
        (issue,) = github.settings.issues
        return issue["state"], issue["comments"]

    assert [told("2.12"), told("2.12"), told("2.13"), told(None)] == [
        ("open", 0),
        ("open", 0),
        ("open", 1),
        ("closed", 1),
    ]
    assert [told("2.13"), told("2.14")] == [("closed", 1), ("open", 2)]
    github.settings.has_issues = False
    report_in_issue(connect(), "watch", "Wheels", "2.15")
    assert "no issue could be written" in capsys.readouterr().out
