"""No edit may give a stale kernel. The judge is nvcc by itself, in a build with sharing turned off."""

from types import SimpleNamespace

import pytest

from kit.cuda_op import CudaWorkbench
from kit.kernel_edits import CHANGE_THE_KERNELS, LEAVE_THEM_ALONE, PACKAGE_HEADERS, as_of, sources


@pytest.fixture(scope="module")
def builds(tmp_path_factory, index):
    """All the edits at once, and a new torch with them."""
    bench, edits = CudaWorkbench(tmp_path_factory.mktemp("edits"), index), CHANGE_THE_KERNELS | LEAVE_THEM_ALONE
    before, after = (sources(edits, side) | as_of(PACKAGE_HEADERS, side) for side in (0, 1))
    bench.write_op(before, torch="2.10")
    first = bench.compile("first")
    bench.write_op(after, torch="2.11")
    shared = bench.compile("shared")
    bench.write_op(after, torch="2.11", build="share_kernels: false")
    return SimpleNamespace(first=first, shared=shared, plain=bench.compile("plain"))


@pytest.mark.parametrize("edit", CHANGE_THE_KERNELS)
def test_an_edit_that_changes_a_kernel_compiles_it_again(builds, edit):
    assert builds.shared[edit]["misses"]
    assert builds.shared[edit]["device_code"] != builds.first[edit]["device_code"]
    assert builds.shared[edit]["device_code"] == builds.plain[edit]["device_code"]


@pytest.mark.parametrize("edit", LEAVE_THEM_ALONE)
def test_another_edit_reuses_the_very_code_that_nvcc_would_compile(builds, edit):
    assert builds.shared[edit]["reused"] == "kernels", builds.shared[edit]["misses"]
    assert builds.plain[edit]["reused"] == "nothing"
    assert builds.shared[edit]["device_code"] == builds.plain[edit]["device_code"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("package_header", "its device code differs in own.cuh"),
        ("framework_header", "its device code differs in math.cuh"),
        ("framework_constant", "a constant, a type or the set of its kernels differs"),
        ("registers_by_a_constant", "its `maxnreg` is not a plain number"),
        ("flag", "its flags differ: "),
        ("flag_of_ptxas", "its PTX or ptxas's flags are new"),
    ],
)
def test_a_miss_says_why(builds, edit, reason):
    (said,) = builds.shared[edit]["misses"]
    assert said.startswith(reason)
