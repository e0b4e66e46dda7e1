"""Merged wheels reach PyPI only by their own evidence, and hold exactly the wheels of the release."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from kit.pypi import GATE, ToPypi
from kit.releases import run
from kit.repositories import git
from opwheel.files import sha256_of
from opwheel.formats import Plan
from opwheel.formats.merged import MergedRecord
from opwheel.wheel import WheelArchive

LINUX = "tinyop-1.0-py3-none-manylinux_2_17_x86_64.whl"


@pytest.fixture
def project(planned):
    return ToPypi(planned)


def contents(wheel):
    """Its variants, and the torch minors that its metadata admits."""
    with WheelArchive(wheel) as archive:
        (torch,) = [each for each in archive.metadata.requirements if each.name == "torch"]
        admitted = [minor for minor in ("2.9", "2.10", "2.11", "2.12") if Version(f"{minor}.0") in torch.specifier]
        return [variant.name for variant in MergedRecord.of_wheel(archive).variants], admitted


def test_each_platform_gets_one_wheel_which_the_manifest_lists(project):
    project.tag(os="[linux, windows]")
    assert [json.loads(job["runner"]) for job in project.jobs("merge")] == [["ubuntu-24.04"], ["windows-2022"]]
    assert project.finish() == [LINUX, "tinyop-1.0-py3-none-win_amd64.whl"]
    assert contents(project.index.folder / LINUX) == (["torch2.10.cpu", "torch2.11.cpu"], ["2.10", "2.11"])
    manifest = project.manifest
    for wheel, os in zip(manifest.pypi, ("linux-x86_64", "windows-amd64"), strict=True):
        cells = [cell for cell in manifest.cells if cell.os == os]
        assert (wheel.version, wheel.sha256) == ("1.0", sha256_of(project.index.folder / wheel.filename))
        assert wheel.cells == tuple(cell.id for cell in cells)
        assert wheel.sources == tuple(cell.wheel.filename for cell in cells)


def test_one_variant_goes_the_same_way(project):
    project.tag(variant="torch2.11-cpu").build().merge(smoked=False)
    assert 'its proof is "links", but a release demands "ran on CPU"' in project.refusal()
    (wheel,) = project.smoke().gate()
    assert (wheel.name, contents(wheel)) == (LINUX, (["torch2.11.cpu"], ["2.11"]))


def test_the_evidence_on_its_sources_does_not_count(project):
    project.tag().build()
    assert "torch2.10-cpu: missing" in project.refusal()
    project.merge(smoked=False).smoke("2.10-cpu")
    assert "torch2.11-cpu: its proof" in project.refusal()
    project.smoke("2.11-cpu", status="failed", problem="wrong result")
    assert "torch2.11-cpu: failed: wrong result" in project.refusal()
    assert "wrong result" in project.planned.publish("--merged=dist", expect=1)
    assert not project.planned.github.releases


def test_it_must_have_run_on_a_gpu_where_its_sources_must(project):
    project.tag(cuda="13.0", ci="{gpu_runners: [{labels: old, match: {framework_version: 2.10}}, t4]}")
    assert [(json.loads(job["runner"]), job["wheels"]) for job in project.jobs("merge_gpu")] == [
        ([label], "linux-x86_64-py3-none") for label in ("old", "t4")
    ]
    project.build(proof="gpu").merge().smoke("2.10-cu130", "gpu")
    assert 'torch2.11-cu130: its proof is "ran on CPU", but a release demands "ran on GPU"' in project.refusal()
    assert project.smoke("2.11-cu130", "gpu").gate()


def test_other_bytes_or_other_sources_are_refused(project):
    project.tag().build().merge()
    project.build(content="changed = True")
    assert "was merged from another tinyop-1.0+torch2.10.cpu" in project.refusal()
    with Path("dist", LINUX).open("ab") as wheel:
        wheel.write(b"\0")
    assert f"{LINUX} is not the file that was tested" in project.refusal()


@pytest.mark.parametrize("status", ["failed", "missing"])
def test_a_version_that_lacks_a_variant_is_not_admitted(project, status):
    project.tag(cuda="[cpu, 13.0]", optional="{framework_version: 2.11, cuda: 13.0}").build().merge()
    if status == "failed":
        project.planned.mark("2.11-cu130", 0, status="failed", problem="no")
    else:
        project.planned.record("2.11-cu130").unlink()
    assert "holds tinyop-1.0+torch2.11.cu130" in project.refusal()
    shutil.rmtree("dist")
    (wheel,) = project.merge().gate()
    assert contents(wheel) == (["torch2.10.cpu", "torch2.10.cu130"], ["2.10"])
    assert "torch2.11-cpu stays off PyPI" in project.log
    assert "stays off PyPI" in run("merge", "--plan=plan.json", "--out=../by hand", "--no-smoke")
    assert sha256_of(Path("../by hand", wheel.name)) == sha256_of(wheel)


def test_a_stable_wheel_that_failed_on_one_cell_cannot_go_there(project):
    project.tag(frameworks='{torch: {versions: ">=2.10", abi: stable}}', optional="{framework_version: 2.11}")
    project.build().merge()
    project.planned.mark("cpu", 1, proof="built", status="failed", problem="no")
    assert "torch2.11-cpu too, which has no good wheel; exclude that cell" in project.refusal()


def test_an_optional_platform_whose_merged_wheel_fails_is_left_out(project):
    project.tag(os="[linux, windows]", optional="{os: windows}")
    assert [job["optional"] for job in project.jobs("merge")] == [False, True]
    project.build().merge()
    next(Path("dist/records").glob("windows*")).unlink()
    assert [file.name for file in project.gate()] == [LINUX]
    # By hand, all of the folder is uploaded.
    (unproven,) = Path("dist").glob("*win_amd64.whl")
    assert f"{unproven} has not passed the gate" in project.planned.publish("--merged=dist", expect=1)
    assert not project.planned.github.releases
    unproven.unlink()
    assert project.publish() == [LINUX]
    assert [wheel.filename for wheel in project.manifest.pypi] == [LINUX]


def test_a_post_release_that_was_merged_by_hand_passes_the_gate(project):
    project.tag().finish()
    run("merge", "--plan=plan.json", "--no-smoke", "--post=1")
    project.smoke().planned.publish("--tag=v1.0", "--merged=dist")
    assert [wheel.version for wheel in project.manifest.pypi] == ["1.0.post1"]


def test_a_post_release_by_hand_must_keep_the_framework_versions_that_pypi_serves(project):
    project.tag().finish()
    project.write_matrix(frameworks="{torch: 2.11}")
    Path("plan.json").write_text(run("plan", "--json"))
    plan = replace(Plan.read(Path("plan.json")), commit=project.manifest.commit)
    plan.write(Path("plan.json"))
    run("merge", "--plan=plan.json", "--no-smoke", "--post=1", "--out=../later")
    shutil.rmtree("dist")
    Path("../later").rename("dist")
    said = project.smoke().planned.publish("--tag=v1.0", "--merged=dist", expect=1)
    assert "torch2.10-cpu now, and 1.0.post1 would not" in said
    assert [wheel.version for wheel in project.manifest.pypi] == ["1.0"]


def test_the_folder_of_merged_wheels_is_no_wheelhouse(project):
    assert "name it with --merged" in project.tag().build().merge().planned.publish("--dir=dist", expect=2)


def test_plan_says_when_no_variant_suits_the_torch_that_pypi_has(project):
    project.index.add("torch", "2.11.0+cu128", under="cu128", tag="py3-none-manylinux_2_17_x86_64")
    project.write_matrix('"*-cu128"', cuda="[12.8, 13.0]", frameworks="{torch: 2.11}")
    assert "PyPI's torch 2.11.0 for linux-x86_64 is built for CUDA 13.0" in run("plan")
    project.write_matrix("all", cuda="[12.8, 13.0]", frameworks="{torch: 2.11}")
    assert "PyPI's torch" not in run("plan")


def test_what_pypi_would_refuse_stops_the_whole_release(project):
    project.tag().build(metadata=["Classifier: Private :: Do Not Upload"]).merge()
    assert f"{LINUX} has the classifier 'Private :: Do Not Upload'" in project.refusal()


def test_the_gate_holds_a_merged_wheel_to_the_size_limit(project):
    project.tag().build().merge()
    Path("dist").rename("../dist")
    project.write_matrix(settings="max_size: 100")
    git(".", "tag", "--force", "v1.0")
    project.start().build()
    Path("../dist").rename("dist")
    assert f"{LINUX} is past PyPI's limit of 100B" in project.refusal()


def test_a_name_that_pypi_has_counts_as_published_only_with_the_same_bytes(project):
    (wheel,) = project.tag().build().merge().gate()
    wheel.rename(project.index.folder / wheel.name)
    shutil.rmtree("dist")
    project.merge()
    assert "pypi=\n" in run(*GATE)
    assert not wheel.exists()
    (project.index.folder / wheel.name).write_bytes(b"x")
    assert f"PyPI has another {wheel.name}" in run(*GATE, expect=1)
    refusal = project.planned.publish("--merged=dist", expect=1)
    assert f"PyPI has another {wheel.name}" in refusal and "merge --post N" in refusal
    project.index.stop()
    run(*GATE, expect=3)


@pytest.mark.parametrize(
    ("frameworks", "reason"),
    [("{torch: 2.10, jax: 0.8}", 'name those of one, like "torch*"'), ("none", "name one of cpu, cu130")],
)
def test_variants_that_no_wheel_can_choose_between_stop_at_the_plan(project, frameworks, reason):
    project.index.add("jaxlib", "0.8.0", tag="py3-none-manylinux_2_17_x86_64")
    project.write_matrix(frameworks=frameworks, cuda="[cpu, 13.0]")
    assert reason in project.start(expect=2).log
    assert reason in run("plan")


def test_a_misspelt_variant_is_named_by_plan_and_merge(project):
    project.write_matrix("[torch2.10-cp]")
    assert "did you mean 'torch2.10-cpu'" in run("plan")
    assert "did you mean 'torch2.10-cpu'" in run("merge", expect=2)
