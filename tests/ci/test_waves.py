import json

import pytest

from opwheel.ci.github.waves import parts_of, wave_matrices

CLASSIC = {"python": "[3.11, 3.12]", "python_abi": None, "frameworks": "{torch: [2.10, 2.11]}"}


def waves(planned, **keys):
    project = planned.plan(**CLASSIC | keys).project
    parts = parts_of(project.matrix, project.plan)
    names = [[part.name.removeprefix("linux-x86_64-") for part in parts if part.wave == wave] for wave in (1, 2, 3)]
    return names, parts


def test_kernels_come_first_then_each_framework_version_then_the_other_pythons(planned):
    (first, second, third), parts = waves(planned, cuda="13.0")
    assert (first, second) == (["py3.11-torch2.10-cu130"], ["py3.11-torch2.11-cu130"])
    assert sorted(third) == ["py3.12-torch2.10-cu130", "py3.12-torch2.11-cu130"]
    takes = {part.name: part.takes[:1] for part in parts}
    assert takes["linux-x86_64-py3.12-torch2.11-cu130"] == ("linux-x86_64-py3.11-torch2.11-cu130",)
    assert [len(group) for group in planned.project.plan.kernel_groups] == [4]


@pytest.mark.parametrize(
    "keys", [{"cuda": "cpu"}, {"cuda": "13.0", "os": "windows"}, {"cuda": "13.0", "build": "{share_kernels: false}"}]
)
def test_builds_that_share_nothing_wait_for_none(planned, keys):
    (first, second, third), parts = waves(planned, **keys)
    assert (len(first), second, third) == (4, [], [])
    assert wave_matrices(parts, {})[1:] == ["", ""]
    assert not planned.project.plan.kernel_groups


def test_builds_for_other_gpus_are_another_group(planned):
    (first, _, _), _ = waves(planned, cuda="13.0", overrides="{match: {framework_version: 2.11}, gpu_archs: [9.0]}")
    assert len(first) == 2


@pytest.mark.parametrize(("max_jobs", "counts"), [(256, [4, 5, 3]), (4, [4, 4, 3])])
def test_a_part_takes_only_from_earlier_waves_and_each_wave_fits(planned, max_jobs, counts):
    _, parts = waves(planned, cuda="13.0", ci=f"{{gpu: none, shards: 4, max_jobs: {max_jobs}}}")
    assert [len(json.loads(matrix)["include"]) for matrix in wave_matrices(parts, {})] == counts
    for part in parts:
        shards = [other for other in parts if other.shard and f"{other.job.name}--*" in part.takes]
        assert all(other.wave < part.wave for other in shards)
        assert bool(shards) != (part.wave == 1)
