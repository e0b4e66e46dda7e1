"""The warning that a merged wheel will be too large comes from the sizes of earlier wheels."""

import random
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from kit.frameworks import shared_library
from kit.pypi import ToPypi
from kit.releases import list_torch, run
from kit.wheels import make_wheel
from opwheel.formats import read_results
from opwheel.wheel import WheelArchive
from opwheel.wheel.device_code_size import packed_device_code

MIB = 2**20


@pytest.fixture
def project(planned):
    return ToPypi(planned)


def record_sizes(project, size, device_code):
    for result in read_results(Path("wheelhouse")):
        wheel = replace(result.wheel, size=size * MIB)
        changed = replace(result, wheel=wheel, device_code=device_code and device_code * MIB)
        changed.write(project.planned.record(result.build))


@pytest.mark.parametrize(
    ("keys", "size", "device_code", "expected"),
    [
        ({}, 90, 85, None),
        ({}, 90, 70, "110.0 MiB"),
        ({}, 90, None, None),
        ({}, 101, None, "101.0 MiB"),
        ({"os": "windows"}, 60, None, "120.0 MiB"),
        ({"settings": "max_size: 200MiB"}, 90, 70, None),
        ({"variant": "torch2.11-cu130"}, 90, 70, None),
    ],
)
def test_plan_counts_device_code_once_where_it_is_shared(project, keys, size, device_code, expected):
    project.tag(cuda="13.0", **keys).build()
    record_sizes(project, size, device_code)
    warning = run("plan").partition("by the last known sizes")[2]
    assert f"about {expected}, past PyPI's limit of 100.0 MiB" in warning if expected else not warning


def test_a_version_that_was_never_built_counts_as_its_neighbour(project):
    project.tag(cuda="13.0", gpu_archs="[8.0, 9.0]").build()
    record_sizes(project, 80, 65)
    assert "known sizes" not in run("plan")
    list_torch(project.index, "2.12.0")
    assert "about 110.0 MiB" in (printed := run("plan"))
    assert "goes to: device code of CUDA 13.0 for 8.0 9.0 65.0 MiB, torch2.1" in printed


def test_preflight_and_the_plan_job_go_by_the_latest_release(project):
    project.tag(cuda="13.0", gpu_archs="8.0").build()
    for result in read_results(Path("wheelhouse")):
        replace(result, device_code=result.wheel.size - 100).write(project.planned.record(result.build))
    project.merge().publish()
    assert "each fits PyPI's limit" in run("preflight")
    device_code = max(wheel.device_code for wheel in project.manifest.wheels)
    project.write_matrix(cuda="13.0", gpu_archs="[8.0, 9.0]", settings="max_size: 1000", version="1.1")
    expected = f"about {(2 * device_code + 200) / 1024:.0f} KiB"
    assert expected in project.start(tag="v1.1").log
    assert expected in run("preflight")


def test_device_code_is_measured_as_the_archive_packs_it(tmp_path):
    noise = random.Random(0).randbytes(60_000)
    source = "".join(
        f'__attribute__((section("{section}"))) const char {name}[] = {{{",".join(map(str, data))}}};'
        for name, section, data in (
            ("a", ".nv_fatbin", noise[:40_000] + bytes(40_000)),
            ("b", ".rodata", noise[40_000:]),
        )
    )
    wheel = make_wheel(tmp_path, "op", "1.0", {"op/a.so": shared_library("a.so", source), "op/b.bin": noise})
    assert zipfile.ZipFile(wheel).getinfo("op/a.so").compress_size > 60_000
    with WheelArchive(wheel) as archive:
        assert packed_device_code(archive) == pytest.approx(40_000, rel=0.03)
