"""One project's life, through the generated workflows' own steps: a pull request, two tags, and a new torch.

The compilers, the CUDA toolkit, git, pip and uv are real. GitHub, torch and the GPU's driver are stand-ins.
Each fixture is a stage, and builds on the one that it names.
"""

import hashlib
import html
import json
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import jsonschema
import pytest

from kit.actions.project import GPU_LABEL, HostedProject, serve_torch
from kit.actions.repository import passes
from kit.cli import opwheel
from kit.github import GitHubStandIn, refusal
from kit.index import LocalIndex
from kit.projects import OP_SOURCE
from opwheel.ci.github.jobs import HOSTED_RUNNERS
from opwheel.formats import Manifest
from opwheel.model.platform import Platform


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("life")
    with GitHubStandIn() as github, LocalIndex(folder / "index") as index:
        for version in ("2.10.0", "2.11.0"):
            serve_torch(index, version)
        github.page_size = 3
        project = HostedProject(folder, github, index)
        project.commit("1.0")
        project.download_toolkit()
        yield project


def manifest_of(project, tag):
    return Manifest.parse(project.github.files(tag)["manifest.json"], tag)


def user_with(project, name, torch):
    """An environment with that torch, and a function that runs a program for it."""
    venv = project.folder / name
    variables = project.variables | {"VIRTUAL_ENV": str(venv), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    variables["PATH"] += f":{project.folder}/tool/bin"

    def run(*command):
        done = subprocess.run(command, env=variables, cwd=project.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    run("uv", "venv", "--python", sys.executable, venv)
    own_index = ["--index", f"{project.index.url}/cpu"] * torch.endswith("+cpu")
    run("uv", "pip", "install", f"torch=={torch}", *own_index)
    python = venv / "bin" / "python"
    question = (
        "import importlib.metadata as m, tinyop, torch; print(m.version('tinyop'), torch.__version__, tinyop.triple(5))"
    )
    return SimpleNamespace(
        run=run,
        python=python,
        variables=variables,
        state=lambda: run(python, "-c", question),
        torch_files=lambda: {path: path.stat().st_ctime_ns for path in venv.glob("lib/*/site-packages/torch*/RECORD")},
    )


@pytest.fixture(scope="module")
def pull_request(project):
    """From a fork: first with no reviewers set up, then rejected, then approved."""
    passes(project.on_main("wheels-pr.yml", "push").run(until="gpu"))
    run = project.pull_request(7, {"package/op.c": OP_SOURCE + "/* a change */\n"}, fork="stranger/ops")
    unprotected = run.run().log, dict(run.results)
    project.github.reviewed_environments.add("fork-approval")
    rejected = dict(run.run().results), [job.labels for job in run.jobs.values()]
    run.approved = True
    return SimpleNamespace(run=passes(run.run()), unprotected=unprotected, rejected=rejected)


@pytest.mark.slow
def test_a_fork_reaches_the_gpu_runner_only_after_approval(pull_request):
    log, results = pull_request.unprotected
    assert "give the environment fork-approval required reviewers" in log
    assert (results["build"], results["gpu"], results["check"]) == ("skipped", "skipped", "failure")
    results, runners = pull_request.rejected
    assert (results["build"], results["gpu"], results["check"]) == ("success", "skipped", "failure")
    assert not any(GPU_LABEL in labels for labels in runners)
    assert pull_request.run.job("gpu .*").labels == [f"runs-on={pull_request.run.record['id']}-3", GPU_LABEL]


@pytest.mark.slow
def test_the_summary_of_a_pull_request_has_the_command_that_installs_its_wheel(project, pull_request):
    summary = pull_request.run.job("wheels").summary
    assert "ran on GPU (Stand-in T4)" in summary
    assert "ran on CPU" in summary
    assert "made tinyop-1.0.tar.gz" in pull_request.run.job("sdist").log
    command = shlex.split(re.search(r"```\n(.*)\n```", summary)[1])
    assert command[:2] == ["uvx", "--from"]
    user = user_with(project, "reviewer", "2.11.0")
    user.variables |= project.github.environment(actions="read")
    user.run(*command[3:])
    assert user.state() == "1.0+torch2.10.stable.cu130 2.11.0 15"
    by_number = opwheel("fetch", "--pr", "7", cwd=project.folder, env=user.variables)
    assert "built from stranger/ops" in by_number.stderr
    assert not project.github.releases


def test_a_pull_request_outside_the_paths_passes_without_building(project):
    run = passes(project.pull_request(8, {"README.md": "Words.\n"}).run())
    assert (run.results["build"], run.results["check"]) == ("skipped", "success")
    assert "nothing changed in package" in run.job("wheels").summary


@pytest.fixture(scope="module")
def first_tag(project):
    """Its run is stopped in one way after another, and each time its failed jobs are run again."""
    github, runners, stops = project.github, project.hosting.runners, {}
    github.reviewed_environments.add("fork-approval")
    hosted = runners[HOSTED_RUNNERS[Platform.host().name]]
    run = project.tag("v1.0")

    def stop(name):
        stops[name] = SimpleNamespace(results=dict(run.run().results), log=run.log, summary=run.job("gate").summary)
        stops[name].releases = [(each["draft"], len(each["assets"])) for each in github.releases]
        stops[name].public = bool(github.pages or project.hosting.pypi)

    hosted["GIVE_UP_ON_CUDA"] = "0"
    stop("failed build")
    del hosted["GIVE_UP_ON_CUDA"]

    runners[GPU_LABEL]["NVIDIA_STAND_IN"] = "wrong"
    stop("failed GPU smoke")
    runners[GPU_LABEL]["NVIDIA_STAND_IN"] = "right"

    artifact = next(name for name in run.record["artifacts"] if re.fullmatch("wheels-.*-cpu", name))
    records = run.record["artifacts"].pop(artifact.replace("wheels-", "records-"))
    stop("missing cell")
    run.record["artifacts"][artifact.replace("wheels-", "records-")] = records

    tested = run.record["artifacts"][artifact]["files"]
    github.add_artifact(run.record, artifact, {name: data + b"\0" for name, data in tested.items()})
    stop("altered wheel")
    github.add_artifact(run.record, artifact, tested)

    github.fail("POST", "/assets", refusal(502, "Bad Gateway"), after=2)
    github.fail("DELETE", "/assets", refusal(403, "Forbidden"))
    stop("interrupted")
    uploads = len(github.writes())
    passed, front_page = passes(run.run()), github.pages["index.html"]
    return SimpleNamespace(run=passed, stops=stops, resumed=github.writes()[uploads:], front_page=front_page)


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        ("failed build", r"torch2\.10-cpu and 1 more: failed"),
        ("missing cell", r"torch2\.10-cpu and 1 more: missing"),
        ("failed GPU smoke", r"cu130.*: failed: smoke: .*failed with exit code 1: AssertionError"),
        ("altered wheel", r"\.cpu-py3-none-.*\.whl is not the file that was tested"),
    ],
)
def test_what_stops_a_release(first_tag, stop, reason):
    stopped = first_tag.stops[stop]
    assert [stopped.results[job] for job in ("gate", "publish", "site", "pypi", "after-publish")] == [
        "failure",
        *["skipped"] * 4,
    ], stopped.log
    assert re.search(reason, stopped.log.partition("the release is refused")[2]), stopped.log
    assert "v1.0 is refused" in stopped.summary
    assert (stopped.releases, stopped.public) == ([], False)


def test_an_interrupted_publish_stays_a_draft_and_resumes(first_tag):
    stopped = first_tag.stops["interrupted"]
    assert stopped.results["publish"] == "failure"
    assert (stopped.releases, stopped.public) == ([(True, 3)], False)  # two whole files, and an empty one
    assert [request.method for request in first_tag.resumed] == ["POST", "DELETE", *["POST"] * 4, "DELETE", "PATCH"]


def test_a_release_holds_the_tested_wheels_with_their_proof(project, first_tag):
    files, manifest = project.github.files("v1.0"), manifest_of(project, "v1.0")
    jsonschema.validate(json.loads(files["manifest.json"]), json.loads(opwheel("schema", "manifest").stdout))
    assert {cell.variant: cell.proof for cell in manifest.cells} == {
        "torch2.10-cpu": "cpu",
        "torch2.11-cpu": "cpu",
        "torch2.10-cu130": "gpu",
        "torch2.11-cu130": "gpu",
    }
    assert (manifest.commit, manifest.dirty) == (project.github.commits["v1.0"], True)  # by ci.before_build
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items() if name.endswith(".whl")}
    assert hashes == {wheel.filename: wheel.sha256 for wheel in manifest.wheels}
    assert hashes.items() <= project.hosting.attested.items()
    assert files["SHA256SUMS"].decode().split() == [word for name in sorted(hashes) for word in (hashes[name], name)]
    assert "announcing v1.0" in first_tag.run.job("after publishing").log
    assert [job.name for job in first_tag.run.jobs.values() if job.permissions.get("contents") == "write"] == [
        "publish"
    ]


def test_pypi_gets_the_sdist_and_a_merged_wheel_that_ran_on_the_gpu(project, first_tag):
    (merged,) = manifest_of(project, "v1.0").pypi
    assert re.fullmatch(r"tinyop-1\.0-py3-none-manylinux.*\.whl", merged.filename)
    assert {name for name in project.hosting.pypi if "-1.0" in name} == {merged.filename, "tinyop-1.0.tar.gz"}
    assert (hashlib.sha256(project.hosting.pypi[merged.filename]).hexdigest(), len(merged.cells)) == (merged.sha256, 4)
    assert b"pip install &#34;tinyop===1.0&#34; &#34;torch==2.11.*&#34;" in first_tag.front_page
    # The plan is that of the first attempt, and this job could only run in a later one.
    labels = " ".join(first_tag.run.job("merged .*").labels)
    assert re.fullmatch(rf"runs-on={first_tag.run.record['id']}-[2-9] {GPU_LABEL}", labels)
    for name in ("merge .*", "merged .*"):
        assert "write" not in first_tag.run.job(name).permissions.values()


@pytest.mark.parametrize(("installer", "torch"), [("pip", "2.10.0+cpu"), ("uv", "2.11.0")])
def test_a_plain_install_takes_it_and_keeps_the_users_torch(project, first_tag, installer, torch):
    user = user_with(project, f"plain-{installer}", torch)
    before = user.torch_files()
    program = ["python3", "-m", "pip", "--python", user.python] if installer == "pip" else ["uv", "pip"]
    user.run(*program, "install", "tinyop==1.0")
    assert (user.state(), user.torch_files()) == (f"1.0 {torch} 15", before)


@pytest.fixture(scope="module")
def second_tag(project, first_tag):
    """With Pages as it is by default: closed to tags."""
    project.commit("1.1", files={"package/op.c": OP_SOURCE + "int tinyop_since_1_1;\n"})
    rules = project.github.settings.rules["github-pages"]
    rules.remove(("tag", "v*"))
    run = project.tag("v1.1").run()
    closed = dict(run.results), run.log
    rules.append(("tag", "v*"))
    return SimpleNamespace(run=passes(run.run()), closed=closed)


def cache_hits(job):
    cache = job.folder / "temp/cache"
    command = [next(cache.glob("tools/*/bin/ccache")), "--dir", cache / "ccache", "--print-stats"]
    stats = dict(line.split("\t") for line in subprocess.check_output(command, text=True).splitlines())
    return int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"])


def test_a_build_that_stopped_continues_from_its_compiler_cache(first_tag):
    assert cache_hits(first_tag.run.job("build .*-cpu")) == 1


def test_the_sdist_is_compiled_in_one_job_from_its_warm_cache(first_tag):
    compiled = [job for job in first_tag.run.jobs.values() if "tinyop-1.0.tar.gz compiles and links" in job.log]
    assert compiled == [first_tag.run.job("build .*-cu130")]
    assert cache_hits(*compiled) == 1


@pytest.mark.slow
def test_main_warms_the_caches_and_a_tag_uses_none(project, pull_request, second_tag):
    assert cache_hits(pull_request.run.job("build .*-cpu")) == 1
    assert {ref for ref, _, _ in project.hosting.caches} == {"refs/heads/main"}
    assert not any(job.restored for job in second_tag.run.jobs.values())


@pytest.mark.slow
def test_a_tag_that_pages_would_refuse_stops_before_any_build(second_tag):
    results, log = second_tag.closed
    assert [job for job, result in results.items() if result != "skipped"] == ["plan"]
    assert "github-pages > Deployment branches and tags, add the tag rule v*" in log
    assert second_tag.run.results["after-publish"] == "success"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("installer", "torch", "variant", "wanted", "expected"),
    [
        ("pip", "2.10.0+cpu", "torch2.10-cpu", "tinyop", "1.1+torch2.10.stable.cpu"),
        ("pip", "2.11.0", "torch2.11-cu130", "tinyop==1.0", "1.0+torch2.10.stable.cu130"),
        ("uv", "2.10.0", "torch2.10-cu130", "tinyop", "1.1+torch2.10.stable.cu130"),
        ("uv", "2.11.0+cpu", "torch2.11-cpu", "tinyop==1.0", "1.0+torch2.10.stable.cpu"),
    ],
)
def test_installers_take_the_right_wheel_of_either_release_from_the_site(
    project, second_tag, installer, torch, variant, wanted, expected
):
    user = user_with(project, f"{installer}-{variant}", torch)
    before, index = user.torch_files(), f"{project.github.site_url}{variant}/"
    if installer == "pip":
        user.run("python3", "-m", "pip", "--python", user.python, "install", wanted, "--extra-index-url", index)
    else:
        user.run("uv", "pip", "install", wanted, "--index", index)
    assert user.state() == f"{expected} {torch} 15"
    assert before
    assert user.torch_files() == before


@pytest.mark.slow
def test_a_tag_that_is_not_the_version_stops_before_any_build(project, second_tag):
    run = project.tag("v1.2").run()
    assert set(run.results.values()) == {"failure", "skipped"}
    assert "the tag is v1.2, but its pyproject.toml has the version 1.1" in run.log


@pytest.fixture(scope="module")
def new_torch(project, second_tag):
    """torch 2.12 comes out. Main has moved on, and gives its CPU cells a build of their own."""
    serve_torch(project.index, "2.12.0")
    watched = passes(project.on_main("wheels-watch.yml", "schedule").run())
    override = "overrides: [{match: {framework_version: 2.12, cuda: cpu}, environment: {TINYOP_FLAGS: -O1}}]\n"
    project.commit("2.0", matrix=override, files={"package/op.c": "this does not compile"})
    before = project.github.files("v1.1")
    run = project.on_main("wheels-release.yml", "workflow_dispatch", tag=" v1.1", cells="*torch2.12*").run()
    return SimpleNamespace(watched=watched, run=passes(run), before=before)


@pytest.mark.slow
def test_the_schedule_reports_a_new_framework_release(project, new_torch):
    assert [(issue["title"], issue["state"]) for issue in project.github.settings.issues] == [
        ("Wheels for torch 2.12.0", "open")
    ]
    job = new_torch.watched.job("watch")
    assert "::notice::torch 2.12.0 is out; 2 of the 2 wheels checked link against it" in job.log
    assert re.search(r"\| torch 2\.12\.0 \| tinyop-1\.1\+torch2\.10\.stable\.cu130\S+ \| yes \|", job.summary)


@pytest.mark.slow
def test_a_manual_run_adds_only_what_the_release_lacks(project, new_torch):
    files, manifest = project.github.files("v1.1"), manifest_of(project, "v1.1")
    added = {cell.variant: cell for cell in manifest.cells if cell.framework_version == "2.12.0"}
    built, reused = added["torch2.12-cpu"].wheel.filename, added["torch2.12-cu130"].wheel.filename
    assert manifest.commit == project.github.commits["v1.1"]
    assert built.startswith("tinyop-1.1+torch2.12.stable.cpu")
    assert files.keys() - new_torch.before.keys() == {built, f"{built}.metadata"}
    assert {name for name, data in new_torch.before.items() if files[name] != data} == {"manifest.json", "SHA256SUMS"}
    assert (reused in new_torch.before, added["torch2.12-cu130"].proof, len(manifest.cells)) == (True, "gpu", 6)
    assert reused in html.unescape(project.github.pages["torch2.12-cu130/tinyop/index.html"].decode())
    user = user_with(project, "latest", "2.12.0+cpu")
    user.run("opwheel", "install", "tinyop", "--index", project.github.site_url)
    assert user.state() == "1.1+torch2.12.stable.cpu 2.12.0+cpu 15"


@pytest.mark.slow
def test_a_manual_run_with_nothing_to_add_only_writes_the_site(project, new_torch):
    run = passes(project.on_main("wheels-release.yml", "workflow_dispatch", tag="v1.1").run())
    assert [job for job, result in run.results.items() if result == "success"] == ["plan", "site"]
    assert "Nothing to add" in run.job("plan").summary


@pytest.mark.slow
def test_a_manual_run_says_why_an_immutable_release_takes_nothing(project, new_torch):
    project.github.release("v1.0")["immutable"] = True
    run = project.on_main("wheels-release.yml", "workflow_dispatch", tag="v1.0").run()
    assert "the release v1.0 is immutable" in run.job("plan").log
    assert run.results["build"] == "skipped"


def test_what_is_typed_into_a_manual_run_stays_text(project):
    marker = project.folder / "marker"
    run = project.on_main(
        "wheels-release.yml", "workflow_dispatch", tag=f'v1"; touch {marker}; "', cells=f"$(touch {marker})"
    )
    assert "does not fit release.tag" in run.run().log
    assert not marker.exists()


@pytest.mark.slow
def test_the_schedule_fails_when_a_new_release_breaks_a_published_wheel(project, new_torch):
    serve_torch(project.index, "2.13.0", symbols=("torch_renamed",))
    job = project.on_main("wheels-watch.yml", "schedule").run().job("watch")
    assert job.failed
    assert "these install together, but do not link" in job.log
    assert "torch\\_scale" in job.summary
    (issue,) = project.github.settings.issues
    assert (issue["title"], issue["comments"]) == ("Wheels for torch 2.13.0", 1)
