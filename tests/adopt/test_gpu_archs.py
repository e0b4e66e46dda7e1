"""Which GPUs a new matrix names, for each way in which a package speaks of them."""

import pytest

from kit.projects import write_files
from opwheel.adopt.detect import inspect_package
from opwheel.adopt.gpu_archs import choose_archs
from opwheel.frameworks import FRAMEWORKS

TORCH = "7.5 8.0 8.6 9.0 10.0 12.0"
FROM_AMPERE = "8.0 8.6 9.0 10.0 12.0+PTX"


def flags(*targets):
    return repr([f"arch=compute_{target.partition('_')[2]},code={target}" for target in targets])


def cmake(text):
    return {"CMakeLists.txt": text}


@pytest.fixture
def choose(tmp_path):
    def run(files, cudas=("13.0",)):
        write_files(tmp_path, {"pyproject.toml": "", **({"setup.py": files} if isinstance(files, str) else files)})
        frameworks = [arch for cuda in cudas for arch in FRAMEWORKS["torch"].archs_for(cuda)]
        return choose_archs(inspect_package(tmp_path, ["torch"]).archs, frameworks, {cuda: cuda for cuda in cudas})

    return run


@pytest.mark.parametrize(
    ("files", "archs"),
    [
        (flags("sm_75", "sm_87", "sm_121", "sm_100"), "7.5 8.7 10.0 12.1"),
        (flags("sm_35", "sm_70", "sm_80", "sm_90a", "compute_90a"), "7.0 8.0 9.0a"),
        (flags("sm_80", "compute_80", "sm_100", "sm_100f"), "8.0+PTX 10.0"),
        ('nvcc = ["-arch=sm_86"]', "8.6+PTX"),
        ('os.getenv("OP_CUDA_ARCHS", "80;100")', "8.0 10.0"),
        ('os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.0 8.0+PTX")', "7.0 7.5 8.0+PTX"),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "7.0;8.0+PTX"', "7.0 8.0+PTX"),
        ('SUPPORTED_ARCHS: set[str] = {"8.0", "8.9",\n "12.0"}\nUNSUPPORTED_ARCHS = [60, 61]', "8.0 8.9 12.0"),
        ({"pyproject.toml": '[tool.cibuildwheel.environment]\nTORCH_CUDA_ARCH_LIST = "8.0 9.0"'}, "8.0 9.0"),
        (cmake('project(a)\nset(CMAKE_CUDA_ARCHITECTURES\n "70;80;89" CACHE STRING "")'), "7.0 7.5 8.0 8.9+PTX"),
        (cmake('set(CMAKE_CUDA_ARCHITECTURES "70;80" CACHE STRING "")\nproject(a)'), "7.0 8.0+PTX"),
        (cmake("set_target_properties(a PROPERTIES CUDA_ARCHITECTURES 86-real)"), "8.6"),
    ],
)
def test_the_packages_own_list_is_kept(choose, files, archs):
    choice = choose(files)
    assert (" ".join(choice.archs), choice.is_own) == (archs, True)


@pytest.mark.parametrize(
    ("files", "archs"),
    [
        ("", f"{TORCH}+PTX"),
        (cmake("set(CMAKE_CUDA_ARCHITECTURES native)"), f"{TORCH}+PTX"),
        (
            'HOPPER_ARCHS = ["90", "100"]\nif cuda_major < 11: raise OSError\nif major < 9: raise OSError',
            f"{TORCH}+PTX",
        ),
        ('os.getenv("OP_CUDA_ARCH", "").split()', TORCH),
        ('flags = [f"arch=compute_{sm},code=sm_{sm}", "arch=compute_90a,code=sm_90a"]', TORCH),
        ("major, _ = torch.cuda.get_device_capability()\nif major < 8:\n  raise OSError", FROM_AMPERE),
        ("assert capability >= (8, 9)", "8.9 9.0 10.0 12.0+PTX"),
        ('MIN_CUDA_ARCH = "8.0"', FROM_AMPERE),
        (cmake("if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 80)\nendif()"), FROM_AMPERE),
        (cmake('if(${arch} LESS 80)\n  message(FATAL_ERROR "too old")\nendif()'), FROM_AMPERE),
        ({"k.cu": "#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ < 800)\n#error too old\n#endif"}, FROM_AMPERE),
        ("MIN_CUDA_ARCH = 121", "12.1+PTX"),
    ],
)
def test_otherwise_the_frameworks_from_the_packages_floor(choose, files, archs):
    choice = choose(files)
    assert (" ".join(choice.archs), choice.is_own, choice.must_be_forced) == (archs, False, False)


@pytest.mark.parametrize(("kernel", "oldest"), [("", "5.0"), ("atomicAdd(sum, x);", "6.0")])
def test_an_older_cuda_brings_the_older_gpus_that_the_kernels_compile_for(choose, kernel, oldest):
    assert choose({"k.cu": kernel}, ("12.6", "13.0")).archs[0] == oldest


def test_a_toolkit_is_not_asked_for_ptx_that_a_fixed_list_lacks(choose):
    choice = choose(flags("sm_80", "sm_90", "sm_120", "compute_120"), ("12.6", "13.0"))
    assert (choice.archs, choice.by_cuda) == (("8.0", "9.0", "12.0+PTX"), {"12.6": ("8.0", "9.0")})


def test_a_list_that_no_toolkit_compiles_gives_way_to_the_frameworks(choose):
    choice = choose(flags("sm_60", "sm_70"))
    assert (" ".join(choice.archs), choice.must_be_forced) == (f"{TORCH}+PTX", True)
