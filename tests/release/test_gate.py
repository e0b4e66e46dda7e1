import hashlib
from dataclasses import replace

import pytest

from kit.releases import list_torch, run
from kit.wheels import read_member
from opwheel.formats import BuildResult, Manifest
from opwheel.model.evidence import GpuRun
from opwheel.release.gate.proof import PUBLISHED

T4 = GpuRun(name="T4", capability="7.5", driver="580", framework_version="2.10.0")


def refused(planned, *arguments, expect=1):
    output = planned.publish(*arguments, expect=expect)
    assert not planned.github.writes()
    return output


def manifest(planned):
    planned.publish("--dry-run")
    return Manifest.read(planned.wheelhouse / "manifest.json")


def test_the_manifest_names_each_cells_wheel_and_proof(planned):
    planned.plan(naming='{index_path: "whl/{framework_minor}/{cuda_tag}"}').build().mark("cu130", 1, proof="links")
    found = manifest(planned)
    assert (found.package, found.version, found.tag, found.no_gpu_runner) == ("tinyop", "1.0", "v1.0", True)
    assert {cell.index_path: cell.proof for cell in found.cells} == {
        "whl/2.10/cpu": "cpu",
        "whl/2.11/cpu": "cpu",
        "whl/2.10/cu130": "cpu",
        "whl/2.11/cu130": "links",
    }
    cell, file = found.cells[-1], planned.wheel("cu130")
    assert (cell.wheel.filename, cell.wheel.sha256) == (file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    assert cell.wheel.metadata_sha256 == hashlib.sha256(read_member(file, "/METADATA").encode()).hexdigest()
    assert (cell.wheel.requires_python, cell.framework_index) == (">=3.10", f"{planned.index.url}/cu130")


@pytest.mark.parametrize(
    "change",
    [
        lambda result: replace(result, origin=None, evidence=None),
        lambda result: replace(result, origin=replace(result.origin, variables=("CFLAGS",))),
    ],
    ids=["with no commit", "with the shell's variables"],
)
def test_a_record_of_an_earlier_opwheel_opens_and_must_be_built_again(planned, change):
    planned.plan().build()
    change(BuildResult.read(planned.record("cpu"))).write(planned.record("cpu"))
    assert "does not name all that it was built from; run `opwheel build` again" in refused(planned)


def test_a_check_whose_settings_or_framework_version_are_unknown_does_not_count(planned):
    result = BuildResult.read(record := planned.plan().build().record("cpu"))
    replace(result, evidence=tuple(replace(run, settings=None) for run in result.runs)).write(record)
    assert "it was verified with other `verify` settings" in refused(planned)
    replace(result, cells=tuple(replace(cell, framework_version=None) for cell in result.cells)).write(record)
    assert "its record is for torch of unknown version" in refused(planned)


def test_a_wheel_with_no_build_record_is_refused(planned, monkeypatch):
    monkeypatch.setattr("kit.releases._stamp", lambda *_: {})
    assert "holds no build record" in refused(planned.plan().build())


@pytest.mark.parametrize(("smoke", "is_refused"), [("smoke.py", True), ("{script: smoke.py, cells: ends}", False)])
def test_a_wheel_must_have_been_imported_with_each_python_and_framework_version(planned, smoke, is_refused):
    list_torch(planned.index, "2.12.0")
    planned.plan(python="[3.11, 3.12]", cuda="cpu", smoke=smoke).build()
    cells = planned.project.plan.cells

    def leave_out(is_left_out):
        planned.build()
        for position, cell in enumerate(cells):
            if is_left_out(cell):
                planned.mark("cpu", position, proof="links", imported=False)
        return planned.publish("--dry-run", expect=int(is_refused))

    assert is_refused == ("never imported with Python 3.12" in leave_out(lambda cell: cell.python == "3.12"))
    in_between = leave_out(lambda cell: cell.framework_version == "2.11.0")
    assert is_refused == ("never imported with torch 2.11.0" in in_between)
    is_refused = False
    leave_out(lambda cell: (cell.python == "3.11") == (cell.framework_version == "2.11.0"))


def test_a_cell_with_no_record_is_refused(planned):
    planned.plan().build().record("cu130").unlink()
    assert "torch2.10-cu130 and 1 more: missing" in refused(planned)


def test_every_altered_or_lost_wheel_is_named(planned):
    planned.plan(optional="{cuda: 13.0}").build().wheel("cpu").unlink()
    planned.wheel("cu130").write_bytes(b"another")
    output = refused(planned)
    assert f"{planned.wheel('cpu').name} is missing" in output
    assert f"{planned.wheel('cu130').name} is not the file that was tested" in output


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"status": "failed", "problem": "smoke: wrong sum"}, "torch2.11-cu130: failed: smoke: wrong sum"),
        ({"proof": "built"}, "torch2.11-cu130: not checked"),
        ({"proof": None, "status": "unchecked", "problem": "out of time"}, "missing: out of time"),
    ],
)
def test_one_bad_cell_of_a_good_wheel_is_refused(planned, changes, reason):
    planned.plan().build().mark("cu130", 1, **changes)
    assert reason in refused(planned)


def test_an_unresolved_cell_is_refused(planned, monkeypatch):
    planned.index.stop()
    planned.plan(frameworks="{torch: 2.10}", cuda="cpu").build()
    assert "unresolved" in refused(planned)


def test_optional_cells_are_left_out_with_a_reason_that_quotes_no_output(planned):
    planned.plan(optional="{framework_version: 2.11}").build().mark("cpu", 1, status="failed", problem="no symbol")
    found = manifest(planned)
    assert len(found.cells) == 3
    assert [(cell.framework_version, cell.reason) for cell in found.missing] == [("2.11.0", "failed: smoke")]


@pytest.mark.parametrize("demand", ["links", "cpu"])
def test_a_wheel_that_failed_on_an_optional_cell_serves_only_those_where_it_ran(planned, demand):
    list_torch(planned.index, "2.12.0")
    planned.plan(optional="{cuda: 13.0}", release=f"{{proof: {demand}}}").build()
    planned.mark("cu130", 1, proof="links", imported=False)
    planned.mark("cu130", 2, status="failed", problem="smoke: wrong sum")
    assert [cell.variant for cell in manifest(planned).cells if cell.cuda != "cpu"] == ["torch2.10-cu130"]
    planned.mark("cu130", 0, status="failed", problem="smoke: wrong sum")
    assert [wheel.filename for wheel in manifest(planned).wheels] == [planned.wheel("cpu").name]


def test_a_release_of_nothing_is_refused(planned):
    planned.plan(optional='"*"')
    assert "missing" in refused(planned)


@pytest.mark.parametrize(
    ("keys", "proof", "reason"),
    [
        ({"ci": None}, "cpu", "or say that the project has none"),
        ({"ci": "{gpu_runners: t4}"}, "cpu", 'its proof is "ran on CPU", but a release demands "ran on GPU"'),
        ({"release": "{proof: gpu}"}, "cpu", 'demands "ran on GPU"'),
        ({}, "links", 'its proof is "links", but a release demands "ran on CPU"'),
        ({"smoke": None}, "built", "not checked"),
        ({"smoke": None, "ci": None}, "links", None),
        ({"smoke": "{script: smoke.py, gpu_only: true}", "ci": None}, "links", 'demands "ran on GPU"'),
        ({"ci": "{gpu_runners: {labels: t4, match: {os: windows}}}"}, "cpu", None),
        ({"release": "{proof: built}"}, "built", None),
    ],
)
def test_the_proof_that_is_demanded(planned, keys, proof, reason):
    planned.plan(**keys).build(proof=proof)
    if reason:
        assert reason in refused(planned)
    else:
        assert {cell.proof for cell in manifest(planned).cells} == {proof}


def test_a_release_that_ran_on_a_gpu_by_hand_does_not_say_that_it_had_none(planned):
    planned.plan(ci="{gpu: none}").build().mark("cu130", 0, proof="gpu", gpu=T4)
    assert not manifest(planned).no_gpu_runner


def test_a_gpu_that_could_not_be_used_is_no_proof(planned):
    planned.plan(ci="{gpu_runners: t4}").build().mark("cu130", 0, status="unchecked", problem="there is no GPU")
    assert "there is no GPU" in refused(planned)
    planned.mark("cu130", 0, status="ok", problem=None, proof="gpu", gpu=T4)
    found = manifest(planned)
    assert [cell.gpu for cell in found.cells if cell.proof == "gpu"] == [T4]
    assert not found.no_gpu_runner


def test_the_host_builder_counts_only_if_the_matrix_names_it(planned):
    assert "host builder" in refused(planned.plan().build(builder="host"))
    assert manifest(planned.plan(build="{builder: host}")).cells


@pytest.mark.parametrize(("build", "suits"), [("{}", True), ("{system_packages: fftw}", False), ("{image: a}", False)])
def test_the_sysroot_builder_is_advised_only_where_it_can_build(planned, build, suits):
    refusal = refused(planned.plan(build=build).build(builder="host"))
    assert "`--builder cibuildwheel`" in refusal and ("`--builder sysroot`" in refusal) == suits
    assert manifest(planned.plan().build(builder="sysroot")).cells


@pytest.mark.parametrize(
    ("pattern", "version", "tag"),
    [("v*", "1.0rc1", "v1.0.0-rc1"), ("ops/{version}", "1.0", " refs/tags/ops/1.0"), ('"{version}"', "1.0", "1.0")],
)
def test_tags_that_match_the_version(planned, pattern, version, tag):
    planned.github.tags.add(clean := tag.strip().removeprefix("refs/tags/"))
    planned.plan(version, release=f"\n  tag: {pattern}").build().publish("--tag", tag)
    assert planned.github.release(clean)["prerelease"] == ("rc" in version)


def test_tags_that_do_not(planned):
    planned.plan().build()
    assert "the tag is v1.1, but the wheels have the version 1.0" in refused(planned, "--tag", "v1.1")
    assert "a tag looks like v1.2.0" in refused(planned, "--tag", "1.0", expect=2)


def test_wheels_left_from_another_version_or_matrix_are_refused(planned):
    old = planned.plan("1.0").build().record("cpu").read_bytes()
    planned.plan("1.1").build().record("cpu").write_bytes(old)
    assert "not of one package and version" in refused(planned)
    planned.build().plan("1.1", naming='{local_version: "pt{framework_digits}{cuda_tag}"}')
    assert "left from another matrix" in refused(planned)


def test_wheels_left_from_another_plan_are_refused_though_their_names_fit(planned):
    assert manifest(planned.plan(gpu_archs="7.5").build()).cells[-1].gpu_archs == ("7.5",)
    assert "its gpu_archs is ['7.5'], not ['7.5', '9.0']" in refused(planned.plan(gpu_archs="[7.5, 9.0]"))
    list_torch(planned.index, "2.10.1")
    planned.plan(gpu_archs="7.5")
    for suffix in ("cpu", "cu130"):
        planned.mark(suffix, 0)  # checked again, as a published wheel is
    assert "its framework_version is 2.10.0, not 2.10.1" in refused(planned)
    for suffix in ("cpu", "cu130"):
        result = BuildResult.read(planned.record(suffix))
        replace(result, builder=PUBLISHED).write(planned.record(suffix))
    assert len(manifest(planned).cells) == 4


def test_a_pull_requests_plan_is_no_release(planned):
    assert "of the pr profile" in refused(planned.plan(profile="pr").build(), expect=2)


def test_githubs_limits_are_met_before_anything_is_uploaded(planned, monkeypatch):
    monkeypatch.setattr("opwheel.release.destinations.github.limits.MAX_ASSETS", 5)
    monkeypatch.setattr("opwheel.release.destinations.github.limits.MAX_ASSET_BYTES", 10)
    output = refused(planned.plan().build())
    assert "limit of 2 GiB" in output
    assert "holds 5 files, which is 1 wheels" in output


def test_the_gate_job_refuses_after_any_failed_job(planned):
    planned.plan().build()
    command = ["ci", "gate", "--tag=v1.0", "--plan=plan.json", "--dir=wheelhouse", "--out=gate", "--results"]
    assert "a job of this run failed" in run(*command, "success cancelled", expect=1)
    assert "passes the gate" in run(*command, "success skipped")


def test_a_record_made_on_another_patch_of_the_framework_does_not_count(planned):
    planned.plan().build().mark("cpu", 1, framework_version="2.11.9")
    assert "its record is for torch 2.11.9, and the plan has 2.11.0" in refused(planned)
