import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from kit.actions.expressions import holds, interpolate
from kit.releases import run
from kit.rigs import REPOSITORY
from opwheel.adopt.generate import find_drift
from opwheel.ci.github.jobs import gpu_matrix, jobs_of

SOURCE = f"git+https://example.org/acme/opwheel@{'a' * 40}"
FOLDER = Path(".github/workflows")


def workflow(kind):
    return YAML(typ="safe").load(FOLDER / f"wheels-{kind}.yml")


def generate(planned, ci="", expect=0, **keys):
    planned.write_matrix(ci=f"\n  source: {SOURCE}\n  {ci}", **keys)
    return run("generate", expect=expect)


def test_this_repositorys_workflows_and_loader_are_its_own_output():
    assert [drift.diff() for drift in find_drift(REPOSITORY / "build_matrix.yaml")] == []


def test_editing_the_axes_needs_no_regeneration(planned):
    planned.write_matrix()
    run("generate")
    planned.write_matrix(os="[windows, macos]", python="3.13", cuda="auto", frameworks="{jax: 0.9}", gpu_archs="9.0")
    assert "up to date" in run("generate", "--check")


def test_check_shows_the_drift_and_writes_nothing(planned):
    planned.write_matrix(loader="pkg/_loader.py")
    assert "_loader.py is missing" in run("generate", "--check", expect=1)
    assert not FOLDER.exists()
    run("generate")
    file = FOLDER / "wheels-pr.yml"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    run("generate", "--check")
    file.write_bytes(edited := file.read_bytes().replace(b"timeout-minutes: 20", b"timeout-minutes: 2"))
    assert "-    timeout-minutes: 2\n+    timeout-minutes: 20" in run("generate", "--check", expect=1)
    assert file.read_bytes() == edited


def test_its_own_stale_files_go_and_other_peoples_stay(planned):
    generate(planned)
    (FOLDER / "docs.yml").write_text("name: docs\n")
    generate(planned, "name: ops\n  schedule: off")
    assert sorted(path.name for path in FOLDER.iterdir()) == [
        "docs.yml",
        "ops-pr.yml",
        "ops-release.yml",
        "ops-requirements.txt",
    ]
    (FOLDER / "wheels-pr.yml").write_text("name: mine\n")
    assert "was not written by opwheel" in generate(planned, expect=2)
    assert (FOLDER / "wheels-pr.yml").read_text() == "name: mine\n"


def test_a_matrix_in_a_subfolder_writes_at_the_top_of_the_repository(planned):
    planned.write_matrix(ci="{source: ../tools/opwheel/}")
    for folder in (".git", "my ops"):
        Path(folder).mkdir()
    Path("build_matrix.yaml").rename("my ops/build_matrix.yaml")
    run("generate", "--matrix", "my ops/build_matrix.yaml")
    assert workflow("pr")["jobs"]["plan"]["steps"][2]["env"]["SOURCE"] == "./tools/opwheel"
    assert "--matrix='my ops/build_matrix.yaml'" in workflow("watch")["jobs"]["watch"]["steps"][-1]["run"]


def test_steps_only_call_opwheel_with_pinned_actions_and_no_expression_in_a_script(planned):
    generate(planned, "gpu_runners: t4", release=None)
    jobs = [job for kind in ("pr", "release", "watch") for job in workflow(kind)["jobs"].values()]
    for step in (step for job in jobs for step in job["steps"]):
        if step.get("name") == "Install opwheel":
            installs = re.findall("uv pip install .*", step["run"])
            assert [bool(re.search("--require-hashes|--no-deps --no-build-isolation", each)) for each in installs] == [
                True
            ] * 2
        elif "run" in step:
            assert re.fullmatch(r"opwheel [^\n;|&]*\n?|echo Approved\.", step["run"])
            assert "${{" not in step["run"]
        else:
            assert re.search("@[0-9a-f]{40}$", step["uses"])
            assert "#" not in str(step.get("with")), "a comment has run into a value"
    assert workflow("pr")["concurrency"]["cancel-in-progress"] == "${{ github.event_name == 'pull_request' }}"
    assert "write" not in str([job.get("permissions") for job in workflow("pr")["jobs"].values()])


def test_a_release_is_built_from_and_published_for_the_commit_of_its_plan(planned):
    generate(planned)
    jobs, commit = workflow("release")["jobs"], "${{ needs.plan.outputs.commit }}"
    assert jobs["plan"]["outputs"]["commit"] == "${{ steps.plan.outputs.commit }}"
    refs = [step["with"]["ref"] for job in jobs.values() for step in job["steps"] if "ref" in step.get("with", {})]
    assert refs == [commit] * 3  # two waves and the gate
    publish = jobs["publish"]["steps"][-1]
    assert (publish["run"].endswith('--commit "$COMMIT"'), publish["env"]["COMMIT"]) == (True, commit)


def test_a_maintainers_steps_arrive_as_written(planned):
    steps = """before_build:
    - 'echo "a: b" # ${{ matrix.job }}'
    - {uses: acme/setup@v1, with: {version: 3.10, empty: }, timeout-minutes: 5, continue-on-error: True}
    - run: |2
         indented

        second"""
    assert "acme/setup@v1 is not pinned" in generate(planned, steps)
    for kind in ("pr", "release"):
        found = workflow(kind)["jobs"]["build"]["steps"]
        build = next(number for number, step in enumerate(found) if "ci build" in step.get("run", ""))
        assert found[build - 3 : build] == [
            {"run": 'echo "a: b" # ${{ matrix.job }}'},
            {
                "uses": "acme/setup@v1",
                "with": {"version": "3.10", "empty": ""},
                "timeout-minutes": 5,
                "continue-on-error": True,
            },
            {"run": " indented\n\nsecond\n"},
        ]


def test_text_from_the_matrix_stays_text(planned):
    generate(planned, """branch: 'a", b: #c'""", release="{tag: ops/v*}")
    assert workflow("pr")["on"]["push"]["branches"] == ['a", b: #c']
    assert workflow("release")["on"]["push"]["tags"] == ["ops/v[0-9]*"]


def test_without_a_source_the_workflows_say_so_and_install_nothing(planned):
    planned.write_matrix()
    assert "cannot install opwheel yet" in run("generate")
    assert re.fullmatch(r"echo .*ci\.source.*; exit 2", workflow("pr")["jobs"]["plan"]["steps"][2]["run"])


@pytest.mark.parametrize(
    ("ci", "reason"),
    [
        ("{source: opwheel}", "not on PyPI"),
        ("{source: opwheel==0.1}", "not on PyPI"),
        ("{source: 'https://me:secret@example.org/opwheel.whl'}", "holds credentials"),
        ("{branch: '${{ secrets.KEY }}'}", "plain text"),
        ("{name: ../up}", "file names"),
        ("{schedule: weekly}", "five cron fields"),
        ("{before_build: [{rnu: ls}]}", "did you mean 'run'"),
        ("{before_build: [{name: nothing}]}", "either `run` or `uses`"),
        ("{gpu_runners: 'gpu-${{ github.head_ref }}'}", "cannot use 'github.head_ref'"),
        ("{gpu_runners: 'gpu-${{ github.run_id || secrets.KEY }}'}", "may be github.run_id,"),
        ("{gpu_runners: 'gpu-${{ github.run_id'}", "plain text"),
        ("{gpu_runners: {via: 'ssh -i ${{ secrets.KEY }} box'}}", "name a secret"),
        ("{gpu_runners: {labels: t4, secrets: KEY}}", "there is none"),
        ("{gpu_runners: {via: ssh box, secrets: GITHUB_TOKEN}}", "cannot start with GITHUB_"),
        ("{gpu_runners: {match: {cuda: 13}}}", "give the runner's `labels`"),
        ("{gpu_runners: none}", "write `gpu: none`"),
        ("{gpu: no, gpu_runners: t4}", "keep one key"),
    ],
)
def test_mistakes_in_the_ci_section(planned, ci, reason):
    planned.write_matrix(ci=ci)
    assert reason in run("generate", expect=2)


def test_a_package_with_no_gpu_runner_has_short_workflows_and_no_job_that_cannot_run(planned):
    generate(planned, "gpu: none", release=None)
    assert sum(len(file.read_text().splitlines()) for file in FOLDER.glob("*.yml")) <= 500
    assert list(workflow("pr")["jobs"]) == ["plan", "sdist", "build", "build-2", "check"]
    assert list(workflow("release")["jobs"]) == ["plan", "sdist", "build", "build-2", "gate", "publish", "site", "pypi"]
    assert workflow("pr")["jobs"]["check"]["name"] == "wheels"


@pytest.mark.parametrize(("ci", "jobs"), [("gpu: none", "merge"), ("gpu_runners: t4", "gpu merge merge-gpu")])
def test_merged_wheels_are_proved_before_the_gate_by_jobs_that_cannot_publish(planned, ci, jobs):
    generate(planned, ci, release="{pypi: {variant: all}}")
    found = workflow("release")["jobs"]
    before = ["plan", "sdist", "build", "build-2", *jobs.split()]
    assert (list(found), found["gate"]["needs"]) == ([*before, "gate", "publish", "site", "pypi"], before)
    needs = {"plan": {"outputs": {"tag": "v1", "mode": "release", "wave1": "[]"}}, "publish": {"result": "success"}}
    after_a_failed_upload = {"needs": needs | {"pypi": {"result": "failure"}}}
    assert "pypi" in found["site"]["needs"]
    assert holds(found["site"]["if"], after_a_failed_upload, success=False, failure=True)
    assert {level for name in before for level in found[name]["permissions"].values()} == {"read"}
    assert "gpu" in jobs or sum(len(file.read_text().splitlines()) for file in FOLDER.glob("*.yml")) <= 500


@pytest.mark.parametrize(
    ("ci", "keys", "jobs"),
    [
        ("gpu: none", {"build": "{share_kernels: false}"}, "build"),
        ("shards: 2", {}, "build build-2 build-3"),
        ("gpu_runners: t4", {}, "approve build build-2 gpu"),
        ("gpu_runners: t4\n  pull_request: {gpu: false}", {}, "build build-2"),
        ("gpu: none", {"overrides": "{match: {cuda: 13}, runner: big}"}, "approve build build-2"),
    ],
)
def test_the_jobs_of_a_pull_request_follow_the_matrix(planned, ci, keys, jobs):
    generate(planned, ci, **keys)
    assert list(workflow("pr")["jobs"]) == ["plan", *jobs.split(), "check"]


def test_a_branch_is_no_pattern(planned):
    generate(planned, "branch: c++/next")
    assert workflow("pr")["on"]["push"]["branches"] == [r"c\+\+/next"]


def test_every_artifact_has_a_retention(planned):
    generate(planned, "gpu_runners: t4", release=None)
    steps = [step for kind in ("pr", "release") for job in workflow(kind)["jobs"].values() for step in job["steps"]]
    uploads = [step["with"] for step in steps if "actions/upload-artifact" in step.get("uses", "")]
    assert len(uploads) > 10 and all(0 < each["retention-days"] <= 90 for each in uploads)


def test_a_tag_here_releases_opwheel_and_linscan_has_tags_of_its_own():
    tags = {
        name: YAML(typ="safe").load(REPOSITORY / FOLDER / name)["on"]["push"]["tags"]
        for name in ("release.yml", "wheels-release.yml")
    }
    assert tags == {"release.yml": ["v[0-9]*"], "wheels-release.yml": ["linscan-v[0-9]*"]}


def gpu_job_as_run(planned, cuda):
    """The labels and the variables that GitHub would give the GPU job for that CUDA."""
    project, job = planned.project, workflow("release")["jobs"]["gpu"]
    entries = json.loads(gpu_matrix(jobs_of(project.matrix, project.plan)))["include"]
    context = {
        "matrix": next(entry for entry in entries if cuda in entry["job"]),
        "github": {"run_id": 77, "run_attempt": 2, "run_number": 5},
        "strategy": {"job-index": 0},
        "runner": {"temp": ""},
        "secrets": {"KEY": "its key", "OTHER": "another key"},
    }
    variables = {name: interpolate(value, context) for name, value in job["steps"][-2]["env"].items()}
    return interpolate(job["runs-on"], context), variables


def test_a_labels_expressions_are_evaluated_and_the_rest_of_it_stays_text(planned):
    labels = ["runs-on=${{ github.run_id }}-${{github.RUN_ATTEMPT}}-${{ strategy.job-index }}/runner=gpu", '{0} }} "\\']
    planned.plan(ci=json.dumps({"gpu_runners": {"labels": labels}}))
    run("generate")
    assert gpu_job_as_run(planned, "cu130")[0] == ["runs-on=77-2-0/runner=gpu", labels[1]]


def test_only_the_job_that_calls_a_command_gets_its_secret(planned):
    others = {"via": "ssh other", "secrets": "${{ secrets.OTHER }}"}
    planned.plan(ci=json.dumps({"gpu_runners": [{"via": "ssh -i {KEY} box", "secrets": "KEY"}, others]}))
    run("generate")
    labels, variables = gpu_job_as_run(planned, "cu130")
    assert (labels, variables["KEY"], variables["OTHER"]) == (["ubuntu-24.04"], "its key", "")
    assert [name for name, job in workflow("release")["jobs"].items() if "secrets.KEY" in str(job)] == ["gpu"]
