"""What `init` makes of the ways in which build scripts are written."""

import pytest

from kit.projects import write_files
from opwheel.adopt.detect import inspect_package
from opwheel.matrix import fill_variable

SCIKIT = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'


@pytest.fixture
def survey(tmp_path):
    def run(files, framework="torch"):
        write_files(tmp_path, {"pyproject.toml": "", **({"setup.py": files} if isinstance(files, str) else files)})
        return inspect_package(tmp_path, [framework])

    return run


@pytest.mark.parametrize(
    ("script", "name", "value"),
    [
        ('x = os.getenv("OP_WITH_CUDA", "OFF") == "ON"', "OP_WITH_CUDA", "{cuda?ON:OFF}"),
        ('x = os.environ.get("USE_CUDA", "").lower() in ("true", "yes")', "USE_CUDA", "{cuda?true:false}"),
        ('if os.getenv("BUILD_CUDA_EXT"): pass', "BUILD_CUDA_EXT", "{cuda?1:}"),
        ('if "ENABLE_GPU" in os.environ: pass', "ENABLE_GPU", "{cuda?1:}"),
        ('x = int(os.environ["OP_USE_CUDA"])', "OP_USE_CUDA", "{cuda_on}"),
        ('def flag(name): return os.getenv(name) == "1"\nflag("OP_NO_CUDA")', "OP_NO_CUDA", "{cuda_off}"),
        ('x = os.getenv("DEVICE", "cpu").strip()\nif x == "cuda": pass', "DEVICE", "{cuda?cuda:cpu}"),
        ('x = os.getenv("OP_FORCE_BUILD", "0") == "1"', "OP_FORCE_BUILD", "1"),
        ('x = os.getenv("OP_CUDA_ARCHS", "80;90").split(";")', "OP_CUDA_ARCHS", "{archs_plain}"),
        ('x = os.getenv("OP_CUDA_ARCHS") or "8.0 9.0"', "OP_CUDA_ARCHS", "{archs_dotted: }"),
        ('x = os.getenv("OP_CUDA_ARCH_LIST", "8.0;9.0+PTX")', "OP_CUDA_ARCH_LIST", "{archs}"),
        ('x = os.environ["GPU_ARCHS"].split(",")', "GPU_ARCHS", "{archs_plain:,}"),
        ('x = os.getenv("OP_CUDA_ARCH", "")\ny = [float(arch) for arch in x]', "OP_CUDA_ARCH", "{archs_dotted}"),
        ('x = os.getenv("OP_CUDA_ARCHITECTURES", "native")', "OP_CUDA_ARCHITECTURES", "{archs_cmake}"),
        ('x = os.getenv("OP_NUM_JOBS", 4)', "OP_NUM_JOBS", "{jobs}"),
        ('x = os.getenv("OP_WITH_PYTORCH", "1") == "1"', "OP_WITH_PYTORCH", "{torch?1:0}"),
    ],
)
def test_a_switch_is_set_as_the_script_spells_it(survey, script, name, value):
    assert survey(script).switches.environment == {name: value}


def test_the_forms_of_a_value():
    values = {"cuda": "cpu", "framework": "jax", "archs_plain": "80;90"}
    text = "{cuda?ON:OFF} {jax?{framework}:} {torch?1:} {archs_plain:,} ${cuda?a:b} {key:1}"
    assert fill_variable(text, values) == "OFF jax  80,90 ${cuda?a:b} {key:1}"


def test_what_is_for_amd_or_only_written_is_no_switch(survey):
    found = survey('os.getenv("GPU_ARCHS", "gfx942")\nos.getenv("HIP_ARCHITECTURES")\nos.environ["USE_CUDA"] = "1"')
    assert (found.switches.environment, found.switches.unexplained) == ({}, ("GPU_ARCHS", "HIP_ARCHITECTURES"))


def test_helpers_are_followed_and_other_distributions_are_not(survey):
    found = survey(
        {
            "setup.py": b'\xef\xbb\xbffrom tools import flags\r\nexec(open(join(ROOT, "cfg", "env.py")).read())',
            "tools/flags.py": 'from .deep import x\nimport psutil, os\nos.getenv("A_FORCE_BUILD", "0")',
            "tools/deep.py": 'import pkg_resources\nos.getenv("B_FORCE_BUILD", "0")',
            "cfg/env.py": 'os.getenv("C_FORCE_BUILD", "0")',
            "tools/unused.py": 'os.getenv("D_FORCE_BUILD")',
            "hopper/setup.py": 'os.getenv("E_FORCE_BUILD")\nExtension(py_limited_api=True)',
            "hopper/op.cu": "#include <cufft.h>",
        }
    )
    assert list(found.switches.environment) == ["A_FORCE_BUILD", "B_FORCE_BUILD", "C_FORCE_BUILD"]
    assert (found.python_abi, found.cuda_libraries, found.requires) == ("versioned", (), ("setuptools<81", "psutil"))


def test_cmake_options_are_the_packages_own_and_libraries_may_be_a_vendored_projects(survey):
    found = survey(
        {
            "pyproject.toml": SCIKIT,
            "CMakeLists.txt": 'option(OP_USE_CUDA "" OFF)\n# option(OLD_USE_CUDA "" OFF)\n'
            'add_subdirectory(vendor/fft)\nset(OP_CUDA_ARCHS "8.0;9.0" CACHE STRING "")',
            "vendor/fft/CMakeLists.txt": 'option(FFT_USE_CUDA "" OFF)\ntarget_link_libraries(fft CUDA::cufft_static)',
            "vendor/unused/CMakeLists.txt": "target_link_libraries(other CUDA::nvjpeg)",
            "op.cu": "#include <cublas_v2.h>",
        },
        "jax",
    )
    assert found.switches.environment == {"CMAKE_ARGS": "-DOP_USE_CUDA={cuda_on} -DOP_CUDA_ARCHS={archs_dotted}"}
    assert found.cuda_libraries == ("cublas", "cufft")


def test_extras_of_a_wheel_with_every_back_end_are_turned_off(survey):
    script = "".join(f'os.getenv("{name}", "0")\n' for name in ("WITH_TORCH", "WITH_TF", "WITH_PLUGIN", "DEBUG"))
    settings = '[tool.cibuildwheel.linux]\nenvironment = "WITH_PLUGIN=1 CFLAGS=-O2"'
    assert survey({"setup.py": script, "pyproject.toml": settings}).switches.extras == {"WITH_PLUGIN": "0"}


@pytest.mark.parametrize(
    ("files", "needs_cuda"),
    [
        ("from torch.utils.cpp_extension import CppExtension, CUDAExtension\nx = CUDAExtension()", True),
        ("x = (cpp_extension.CUDAExtension if gpu else cpp_extension.CppExtension)()", False),
        ({"CMakeLists.txt": "project(op\n  LANGUAGES CXX CUDA)"}, True),
        ({"CMakeLists.txt": "if(A)\nendif()\nfind_package(CUDAToolkit 12 REQUIRED)"}, True),
        ({"CMakeLists.txt": "project(my-cuda CXX)\nif(A)\n  enable_language(CUDA)\nendif()"}, False),
    ],
)
def test_a_package_with_no_cpu_build(survey, files, needs_cuda):
    assert survey(files).needs_cuda == needs_cuda


@pytest.mark.parametrize(
    ("script", "archs"),
    [
        ("", "7.5 8.0 9.0+PTX"),
        ('flags = ["arch=compute_80,code=sm_80", "arch=compute_90a,code=sm_90a"]', "8.0 9.0"),
        ('flags = ["arch=compute_100a,code=sm_100a"]', "10.0a"),
        ('flags = [f"arch=compute_{sm},code=sm_{sm}", "arch=compute_90a,code=sm_90a"]', "7.5 8.0 9.0"),
        ('flags = ["arch=compute_80,code=sm_80", "arch=compute_90,code=sm_90"]', "8.0 9.0"),
        ('flags = ["arch=compute_90,code=sm_90", "arch=compute_90,code=compute_90"]', "9.0+PTX"),
        ('os.getenv("OP_CUDA_ARCHS", "80;100")', "8.0 9.0"),
    ],
)
def test_the_archs_are_those_that_the_script_can_give(survey, script, archs):
    assert survey(script).gpu_archs == tuple(archs.split())


GUESSING = """
import sys, torch.utils.cpp_extension
URL = "https://example.org/o/r/releases/download/{tag}/{name}"
NAME = "my_op"
python = f"cp{sys.version_info.major}{sys.version_info.minor}"
kind = "hip" if HIP_BUILD else "cu"
loop = again
again = loop
amd = f"{NAME}-{get_version()}+rocm{torch_hip.major}{torch_hip.minor}-{python}-{python}-{get_platform()}.whl"
name = f"{NAME}-{get_version()}+{kind}%spt{torch_raw.major}{torch_raw.minor}-{python}-{python}-{get_platform()}.whl"
"""


@pytest.mark.parametrize(
    ("cuda", "name"),
    [
        ("{torch_cuda.major}", "my_op-{version}+cu{cuda_major}pt{framework_digits}-{python_tag}-{platform}.whl"),
        ("{torch_cuda.major}{torch_cuda.minor}", None),  # such scripts round the minor
        ("{loop}", None),
    ],
)
def test_the_name_that_a_script_guesses_is_read_whole_or_not_at_all(tmp_path, cuda, name):
    write_files(tmp_path, {"setup.py": GUESSING % cuda})
    detected = inspect_package(tmp_path, [])
    assert (detected.guesses_an_address, detected.download_name) == (True, name)
