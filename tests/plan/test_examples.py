"""The documented examples against the cells of the projects that they are taken from, planned on the shipped facts."""

import json
from pathlib import Path

import pytest

from opwheel.plan import load_project
from opwheel.plan.download_names import download_name
from opwheel.plan.project import matrix_of

DOCS = Path(__file__).parents[2] / "docs"


def peer_cells(name):
    peer = json.loads(Path(__file__).with_name(f"peer_{name}.json").read_text(encoding="utf-8"))
    return [dict(zip(peer["columns"], row, strict=True)) for row in peer["cells"]]


@pytest.fixture
def example(empty):
    empty.default.stop(), empty.own.stop()
    return lambda name, profile=None: load_project(empty.store(), DOCS / f"examples/{name}.yaml", profile=profile).plan


@pytest.mark.parametrize("name", ["flash-attention", "pyg-lib"])
def test_an_example_is_short_and_has_no_excludes(name):
    text = (DOCS / f"examples/{name}.yaml").read_text(encoding="utf-8")
    assert len(text.splitlines()) <= 25 and "exclude:" not in text


def test_flash_attention(example):
    plan, systems = example("flash-attention"), {"ubuntu-22.04": "linux-x86_64", "ubuntu-22.04-arm": "linux-aarch64"}
    theirs = {
        (
            systems[c["os"]],
            c["python-version"],
            c["torch-version"],
            c["cuda-version"][:4],
            c["local_version"],
        ): c
        for c in peer_cells("flash_attention")
    }
    matrix, cells = matrix_of(plan, "the plan"), {cell.id: cell for cell in plan.cells}
    names = {build.id: download_name(matrix, cells[build.id]).split("-")[1].removeprefix("0+") for build in plan.builds}
    ours = {(b.os, b.python, b.framework_version, b.toolkit, names[b.id]): b for b in plan.builds}
    assert (len(theirs), len(ours)) == (56, 52) and ours.keys() <= theirs.keys()
    # The only difference in wheels: they also label four for the old C++ ABI, on a torch file that has the new one.
    assert theirs.keys() - ours.keys() == {
        ("linux-x86_64", python, "2.6.0", "12.9", "cu12torch2.6cxx11abiFALSE")
        for python in ("3.10", "3.11", "3.12", "3.13")
    }
    # They try each wheel on one torch build. Ours serves that one, and the major's other listed minors.
    for key, build in ours.items():
        assert theirs[key]["torch_index"] in [cell.rpartition("-")[2] for cell in build.cells]
    assert len(plan.cells) == 80


def test_pyg_lib(example):
    systems = {"x86_64": "linux-x86_64", "aarch64": "linux-aarch64", "AMD64": "windows-amd64", "arm64": "macos-arm64"}
    theirs = [(systems[c["arch"]], c["torch-version"], c["cuda-version"], c["python"]) for c in peer_cells("pyg_lib")]
    plan = example("pyg-lib")
    ours = [(build.os, build.framework_version, build.id.rpartition("-")[2], build.python_tag) for build in plan.builds]
    assert sorted(ours) == sorted(theirs) and len(ours) == 39
    # They count a wheel once; each of its five Pythons is a cell here.
    assert len(plan.cells) == 5 * 39
    assert {cell.reason for cell in plan.dropped} == {"macOS has no CUDA"}
    # Their six pull request wheels leave out Linux on Arm.
    subset = example("pyg-lib", "pr").builds
    assert len(subset) == 5 and {build.os for build in subset} == set(systems.values())
