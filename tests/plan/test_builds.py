"""How cells collapse into builds, and what each build is given."""

import pytest

from kit.planner import ids, reasons
from opwheel.errors import UsageError
from opwheel.pipeline.session import one_of_each_kind
from opwheel.plan.build_settings import split_archs
from opwheel.plan.project import matrix_of

AXES = {"python": "[3.11, 3.12]", "frameworks": "{torch: [2.13, 2.14]}", "cuda": "13.0"}
STABLE = "{torch: {versions: [2.13, 2.14], abi: stable}}"


def wheels(plan):
    return [(f"{build.local_version}-{build.python_tag}", len(build.cells)) for build in plan.builds]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(f"torch2.{minor}.cu130-cp{py}-cp{py}", 1) for minor in (13, 14) for py in (311, 312)]),
        ({"python_abi": "none"}, [("torch2.13.cu130-py3-none", 2), ("torch2.14.cu130-py3-none", 2)]),
        ({"python_abi": "abi3"}, [("torch2.13.cu130-cp311-abi3", 2), ("torch2.14.cu130-cp311-abi3", 2)]),
        ({"frameworks": STABLE}, [(f"torch2.13.stable.cu130-cp{py}-cp{py}", 2) for py in (311, 312)]),
        ({"frameworks": STABLE, "python_abi": "none"}, [("torch2.13.stable.cu130-py3-none", 4)]),
    ],
)
def test_cells_share_a_build_only_where_the_matrix_says_so(plan, keys, expected):
    planned = plan(**AXES | keys)
    assert wheels(planned) == expected
    assert all(build.id == build.cells[0] for build in planned.builds)
    assert {cell.id: cell.build for cell in planned.cells} == {c: b.id for b in planned.builds for c in b.cells}


def test_abi3_does_not_serve_free_threaded_python(plan):
    planned = plan(python="[3.12, 3.14, 3.14t]", python_abi="abi3", cuda="13.0")
    assert wheels(planned) == [("torch2.14.cu130-cp312-abi3", 2), ("torch2.14.cu130-cp314-cp314t", 1)]


def test_an_abi3_build_serves_no_older_python(plan):
    exclude = "exclude: {python: 3.11, framework_version: 2.13}"
    planned = plan(exclude, **AXES | {"frameworks": STABLE, "python_abi": "abi3"})
    assert wheels(planned) == [("torch2.13.stable.cu130-cp312-abi3", 2), ("torch2.14.stable.cu130-cp311-abi3", 1)]


def test_cuda_abi_major_builds_with_the_oldest_minor(plan):
    planned = plan(frameworks="{torch: 2.10}", cuda="[13.0, 12.8, 12.6, cpu]", cuda_abi="major")
    assert [(build.local_version, build.toolkit, len(build.cells)) for build in planned.builds] == [
        ("torch2.10.cpu", None, 1),
        ("torch2.10.cu12", "12.6", 2),
        ("torch2.10.cu13", "13.0", 1),
    ]


def test_overrides_apply_in_order(plan):
    text = """
build: {environment: {A: 1, B: 1}, image: first}
overrides:
  - {match: {cuda: 12}, toolkit: 12.9, gpu_archs: 8.9, environment: {B: 2}, runner: [big, linux]}
  - {match: "*", environment: {B: "{archs}"}}
  - {match: {os: linux, cuda: cpu}, image: second}
"""
    cpu, cuda, _, windows = plan(text, os="[linux, windows]", cuda="[cpu, 12.6]").builds
    assert (cuda.toolkit, cuda.gpu_archs, cuda.runner, cuda.image) == ("12.9", ("8.9",), ("big", "linux"), "first")
    assert cuda.environment == {"A": "1", "B": "{archs}"}
    assert (cpu.toolkit, cpu.gpu_archs, cpu.image, windows.image) == (None, (), "second", None)


def test_a_toolkit_of_another_major_is_refused(plan):
    with pytest.raises(UsageError, match=r"toolkit 12\.9 cannot serve CUDA 13\.0 cells; add `cuda: 12`"):
        plan('overrides: {match: "*", toolkit: 12.9}', cuda="[12.6, 13.0]")


@pytest.mark.parametrize("profile", ["release", "pr"])
def test_two_builds_with_one_file_name_are_refused(plan, profile):
    with pytest.raises(UsageError, match=r"would give one file name \(\+torch2\.13\.cu130-py3-none\)"):
        plan("overrides: {match: {python: 3.12}, environment: {A: 1}}", profile, python_abi="none", **AXES)
    with pytest.raises(UsageError, match="would give one file name"):
        plan('naming: {local_version: "{cuda_tag}"}', profile, **AXES)


def test_a_local_version_is_spelt_as_in_the_file_name(plan):
    (build,) = plan('naming: {local_version: "PT{framework_digits}_{cuda_tag}"}', cuda="13.0").builds
    assert build.local_version == "pt214.cu130"
    with pytest.raises(UsageError, match=r"naming\.local_version gives 'a/cpu'"):
        plan('naming: {local_version: "a/{cuda}"}')


def test_variants_that_share_an_index_get_a_warning(plan):
    (warning,) = plan('naming: {index_path: "/whl/{cuda_tag}/"}', **AXES).warnings
    assert "torch2.13-cu130 and torch2.14-cu130 in one index, whl/cu130/" in warning


def test_archs_that_a_toolkit_cannot_compile_are_left_out_visibly(plan):
    planned = plan("gpu_archs: [7.0, 9.0, 12.0+PTX]", cuda="[12.6, 13.0]")
    assert [(build.gpu_archs, build.skipped_archs) for build in planned.builds] == [
        (("7.0", "9.0+PTX"), ("12.0+PTX",)),
        (("9.0", "12.0+PTX"), ("7.0",)),
    ]
    assert "CUDA 13.0 cannot compile 7.0; its builds have 9.0, 12.0+PTX" in planned.warnings


@pytest.mark.parametrize(
    ("text", "keys", "archs"),
    [
        ("", {}, ["7.0 7.5 8.0 8.6 9.0+PTX", "7.5 8.0 8.6 9.0 10.0 12.0+PTX"]),
        ("", {"frameworks": "none"}, ["7.5 8.0 9.0+PTX", "7.5 8.0 9.0 10.0 12.0+PTX"]),
        ("overrides: {match: '*', toolkit: 12.9}", {"cuda": "12.6"}, ["7.0 7.5 8.0 8.6 9.0 10.0 12.0+PTX"]),
        ("cuda_abi: major", {"frameworks": "none", "cuda": "[12.6, 12.8]"}, ["7.5 8.0 9.0+PTX"]),
    ],
)
def test_the_default_archs_are_the_frameworks_for_each_builds_toolkit(plan, text, keys, archs):
    planned = plan(text, **{"cuda": "[12.6, 13.0]"} | keys)
    assert [" ".join(build.gpu_archs) for build in planned.builds] == archs
    assert not any(build.skipped_archs for build in planned.builds)


@pytest.mark.parametrize(("text", "kinds"), [("", 1), ("overrides: {match: {cuda: 12}, gpu_archs: 8.0}", 2)])
def test_default_archs_make_no_further_kind_of_build_to_check(plan, text, kinds):
    planned = plan(text, cuda="[12.6, 13.0]")
    assert len(one_of_each_kind(planned.builds, matrix_of(planned, "the plan"))) == kinds


def test_a_cell_whose_toolkit_compiles_no_arch_is_dropped(plan):
    text = "overrides: {match: {python: 3.11}, gpu_archs: 7.0}"
    planned = plan(text, python="[3.11, 3.12]", cuda="[12.6, 13.0]")
    assert ids(planned.dropped) == ["linux-x86_64-py3.11-torch2.14-cu130"]
    assert "CUDA 13.0 compiles none of the gpu_archs (7.0)" in str(reasons(planned))


@pytest.mark.parametrize(
    ("wanted", "toolkit", "kept"),
    [
        (("9.0+PTX", "8.0", "9.0"), "12.8", ("8.0", "9.0+PTX")),
        (("8.0", "9.0a", "12.0+PTX"), "12.6", ("8.0+PTX", "9.0a")),
        (("9.0", "10.0f"), "12.8", ("9.0",)),
        (("9.0", "12.0"), "12.7", ("9.0",)),  # unknown, but not newer than the facts
    ],
)
def test_split_archs(wanted, toolkit, kept):
    assert split_archs(wanted, toolkit)[0] == kept
