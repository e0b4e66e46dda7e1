import pytest

from kit.projects import write_files
from opwheel.cuda import GpuArch, cuda_order, cuda_tag, known_toolkits, parse_cuda, toolkit_facts
from opwheel.cuda.archs import for_cmake, for_nvcc
from opwheel.cuda.components import libraries_on
from opwheel.cuda.toolkit import arrange_for_windows
from opwheel.model.platform import PLATFORMS


@pytest.mark.parametrize("text", ["12", "cu12", "12,8", "gpu", "", "1.2"])
def test_what_is_not_a_cuda_version(text):
    with pytest.raises(ValueError, match="CUDA"):
        parse_cuda(text)


def test_versions_sort_as_numbers_and_survive_their_tag():
    assert sorted(["13.0", "12.10", "cpu", "12.8"], key=cuda_order) == ["cpu", "12.8", "12.10", "13.0"]
    assert all(parse_cuda(cuda_tag(version)) == version for version in known_toolkits())


@pytest.mark.parametrize("text", ["9", "12", "ampere", "9.0b", "all"])
def test_what_is_not_an_arch(text):
    with pytest.raises(ValueError, match="is not a GPU architecture"):
        GpuArch.parse(text)


def test_archs_as_each_build_system_spells_them():
    archs = [GpuArch.parse(text) for text in ("sm_90a", "120+PTX")]
    assert list(map(str, archs)) == ["9.0a", "12.0+PTX"]
    assert for_cmake(archs) == "90a-real;120"
    assert for_nvcc(archs).split() == [
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_120,code=sm_120",
        "-gencode=arch=compute_120,code=compute_120",
    ]


@pytest.mark.parametrize(
    ("arch", "gpus"),
    [
        ("8.0", [80, 86]),
        ("8.6", [86]),
        ("8.6+PTX", [86, 90, 100, 103, 120]),
        ("10.0a+PTX", [100]),
        ("10.0f+PTX", [100, 103]),
    ],
)
def test_the_gpus_that_an_arch_runs_on(arch, gpus):
    assert [sm for sm in (75, 80, 86, 90, 100, 103, 120) if GpuArch.parse(arch).runs_on(sm)] == gpus


def test_facts():
    old, new = toolkit_facts("12.6"), toolkit_facts("13.0")
    assert "70" in old.sm_targets - new.sm_targets and "120" in new.sm_targets - old.sm_targets
    assert (old.gcc_max, new.gcc_max) == (13, 15)
    assert toolkit_facts("12.7") == old
    assert toolkit_facts("99.0").version == list(known_toolkits())[-1]


def test_one_list_of_libraries_serves_every_os():
    listed = ["nccl", "cufile", "culibos", "cusolver_static", "nvrtc_static"]
    assert libraries_on(PLATFORMS["windows-amd64"], listed) == {"cusolver", "nvrtc_static"}
    assert libraries_on(PLATFORMS["linux-x86_64"], listed) == {*listed, "cublas_static", "cusparse_static"}


def test_on_windows_cccl_is_put_where_compilers_look(tmp_path):
    """The paths are those of conda-forge's cuda-cccl and cuda-cudart-dev for win-64."""
    files = ["Library/include/targets/x64/nv/target", "Library/include/cuda_fp16.h", "Library/lib/cudart.lib"]
    write_files(tmp_path, dict.fromkeys(files, ""))
    arrange_for_windows(tmp_path)
    assert (tmp_path / "Library/include/nv/target").is_file() and (tmp_path / "Library/lib/x64/cudart.lib").is_file()
