"""Wheels that hold several builds of one library, and pick one on import. The Linux torch here has CUDA 13."""

import pytest

from kit.compilers import elf, pe
from kit.linking import WINDOWS, codes, cudart


@pytest.mark.parametrize(
    ("good", "bad", "links"),
    [
        ("torch-2.5/a.so", "torch-2.4/a.so", True),
        ("torch-2.4/a.so", "torch-2.5/a.so", False),
        ("a_cuda130.so", "a_cuda118.so", True),
        ("a_cuda118.so", "a_cuda130.so", False),
        ("a_cuda130.so", "a_cuda132.so", True),
        ("a_cuda130.so a_cpu.so", "a_cuda118.so a_xpu.so a_rocm64.so", True),
        ("a_cpu.so", "a_cuda118.so", False),
        ("a_cpu.so", "a_cuda118.so a_cuda128.so", False),
        ("torch25-cu130/a.so", "torch25-cu128/a.so torch24-cu130/a.so", True),
        ("torch24-cu130/a.so", "torch25-cu128/a.so", False),
        ("torch25-cxx11-cu130/a.so", "torch25-cxx98-cu130/a.so", True),
        ("a_sm80.so", "a_sm90.so", False),
    ],
)
def test_the_alternative_that_would_be_picked_must_link(world, good, bad, links):
    files = {f"ops/{path}": elf("a.so") for path in good.split()}
    files |= {f"ops/{path}": elf("a.so", calls=["gone"]) for path in bad.split()}
    result = world.verify(files)
    assert (result.links, codes(result)) == (links, ["missing-symbol"])


@pytest.mark.parametrize(("bad", "links"), [("cuda118 cuda128", True), ("cuda128", False), ("cuda", False)])
def test_beside_a_framework_without_cuda_the_cpu_build_stands_in_for_a_choice_of_cudas(world, bad, links):
    for_cuda = pe("a.dll", calls=["cudaMalloc"], needs=[pe("cudart64_12.dll", ["cudaMalloc"])])
    files = {"ops/a_cpu.dll": pe("a.dll", ["f"])} | {f"ops/a_{name}.dll": for_cuda for name in bad.split()}
    result = world.verify(files, WINDOWS)
    assert (result.links, codes(result)) == (links, ["missing-library"])


def test_binaries_that_differ_in_a_mere_number_are_no_alternatives(world):
    def op(library):
        return elf("op.so", calls=["f"], needs=[elf(library, ["f"])], runpath="$ORIGIN")

    files = {"ops/op1.so": op("lib1.so"), "ops/op2.so": op("lib2.so"), "ops/lib2.so": elf("lib2.so", ["f"])}
    assert not world.verify(files).links


def for_cuda(major):
    return elf("a.so", calls=["cudaMalloc"], needs=[cudart(major)])


@pytest.mark.parametrize(
    ("majors", "links"),
    [
        ({"a_cu12.so": 12, "a_cu13.so": 13, "a.so": 12}, True),
        ({"a_cu12.so": 12, "a.so": 13}, True),
        ({"a12.so": 12, "a13.so": 13}, True),
        ({"a.so.12": 12, "a.so.13": 13}, True),
        ({"cu12/a.so": 12, "cu13/a.so": 13, "cu12/extra.so": 12}, True),
        ({"cu12/a.so": 12, "cu13/a.so": 13, "extra.so": 12}, False),
        ({"a_cu11.so": 11, "a_cu12.so": 12, "a.so": 12}, False),
        ({"a1.so": 12, "a2.so": 13}, False),
    ],
)
def test_the_runtime_that_a_file_links_to_tells_what_its_name_does_not(world, majors, links):
    result = world.verify({f"ops/{path}": for_cuda(major) for path, major in majors.items()})
    assert (result.ok, codes(result)) == (links, ["missing-library"])


@pytest.mark.parametrize(("lacks", "links"), [("torch_old", True), ("misspelt", False)])
def test_a_plain_file_is_excused_only_if_it_fails_as_an_alternative_does(world, lacks, links):
    files = {"ops/a_torch24.so": elf("a.so", calls=["torch_old"]), "ops/a_torch25.so": elf("a.so")}
    assert world.verify(files | {"ops/a.so": elf("a.so", calls=[lacks])}).links == links


def test_a_shared_core_is_no_stand_in_for_the_kernels(world):
    assert not world.verify({"ops/a.so": elf("a.so"), "ops/a_cu12.so": for_cuda(12)}).links


def test_where_all_fail_only_the_one_for_this_framework_is_an_error(world):
    result = world.verify({f"ops/torch-2.{minor}/a.so": elf("a.so", calls=["gone"]) for minor in (4, 5, 6)})
    assert [each.file for each in result.findings if each.blocks] == ["ops/torch-2.5/a.so"]
