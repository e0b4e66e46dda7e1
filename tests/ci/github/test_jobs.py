import json
from dataclasses import replace

import pytest

from opwheel.ci.github import actions
from opwheel.ci.github.jobs import gpu_matrix, jobs_of
from opwheel.ci.github.scheduling import parts_of, wave_matrices
from opwheel.errors import UsageError
from opwheel.matrix import Matrix
from opwheel.pipeline.ci_jobs import build_command


def multiplied(plan, times):
    """A plan with as many copies of each build."""
    builds = [
        replace(each, id=f"{each.id}-{n}", framework_version=f"2.{n}") for each in plan.builds for n in range(times)
    ]
    return replace(plan, builds=tuple(builds))


def test_each_build_has_a_job_on_the_runner_of_its_os(planned):
    keys = {"ci": "{gpu_runners: {labels: [own, t4]}}", "overrides": "{match: {os: windows, cuda: 13}, runner: big}"}
    project = planned.plan(os="[linux, windows, macos]", **keys).project
    jobs = jobs_of(project.matrix, project.plan)
    assert [job.builds for job in jobs] == [(build.id,) for build in project.plan.builds]
    runners = [list(job.runner) for job in jobs]
    assert runners == [["ubuntu-24.04"], ["ubuntu-24.04"], ["windows-2022"], ["big"], ["macos-15"]]
    assert json.loads(gpu_matrix(jobs))["include"] == [
        {"job": jobs[1].name, "runner": '["own","t4"]', "optional": False}
    ]
    assert gpu_matrix(jobs[2:]) == ""


@pytest.mark.parametrize("times", [51, 52, 2000])
def test_a_large_plan_is_sharded_within_githubs_limits(planned, times):
    project = planned.plan(
        os="[linux, windows, macos]", optional="{os: windows, cuda: 13}", ci="{gpu_runners: t4}"
    ).project
    plan = multiplied(project.plan, times)
    jobs, builds = jobs_of(project.matrix, plan), {build.id: build for build in plan.builds}
    assert sorted(build for job in jobs for build in job.builds) == sorted(builds)
    assert 128 <= len({job.name for job in jobs}) == len(jobs) <= 256
    assert (len(jobs) == len(builds)) == (len(builds) <= 256)
    for job in jobs:
        assert {builds[build].os for build in job.builds} == {job.os}
        assert {builds[build].cuda for build in job.builds} == {"13.0"} or not (job.gpu_runner or job.optional)


def test_long_labels_mean_fewer_jobs_and_not_a_larger_output(planned):
    project = planned.plan(overrides=f'{{match: "*", runner: {"x" * 5000}}}').project
    jobs = jobs_of(project.matrix, multiplied(project.plan, 100))
    parts = parts_of(project.matrix, multiplied(project.plan, 100))
    assert len("".join([*wave_matrices(parts, {}), gpu_matrix(jobs)]).encode("utf-16")) < 2**20
    assert sum(len(job.builds) for job in jobs) == 200


def test_systems_cannot_share_a_job(planned):
    project = planned.plan(os="[linux, windows]", ci="{max_jobs: 1}").project
    with pytest.raises(UsageError, match="2 kinds of job"):
        jobs_of(project.matrix, project.plan)


@pytest.mark.parametrize(
    ("builder", "expected"), [("auto", "cibuildwheel"), ("sysroot", "cibuildwheel"), ("host", "host")]
)
def test_a_job_never_falls_back_to_the_host_builder(builder, expected):
    keys = {"os": "linux", "python": "3.12", "frameworks": {"torch": "2.10"}, "build": {"builder": builder}}
    command = build_command(Matrix.model_validate(keys | {"ci": {"time_budget": "90"}}), ["a"], "plan", "out")
    assert {f"--builder={expected}", "--time-budget=90", "--low-disk"} <= set(command)


def test_an_output_cannot_set_another_and_a_summary_stays_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    actions.set_outputs(skipped="a\nbuilds=b")
    actions.write_summary("| ✅ |\n" * 200_000)
    assert (tmp_path / "output").read_text() == "skipped=a builds=b\n"
    assert (tmp_path / "summary").stat().st_size <= 2**20
    assert "The rest is left out" in (tmp_path / "summary").read_text(encoding="utf-8")
