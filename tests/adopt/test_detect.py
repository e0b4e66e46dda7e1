"""What `init` makes of the ways in which build scripts are written."""

import pytest

from kit.projects import write_files
from opwheel.adopt.detect import inspect_package
from opwheel.matrix import fill_variable

SCIKIT = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
EITHER_KIND = "if CPU_ONLY:\n  Extension = CppExtension\nelse:\n  Extension = CUDAExtension\nExtension()"
RUNTIME = "#include <cuda_runtime.h>\n"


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


@pytest.mark.parametrize(
    ("script", "value"),
    [
        (
            'def modules():\n  if os.environ.get("OPS") != "1": return []\n  return [ext.CUDAExtension()]',
            "{cuda_on}",
        ),
        ('wanted = os.getenv("OPS", "OFF") == "ON"\nif wanted:\n  x = CUDAExtension()', "{cuda?ON:OFF}"),
        ('if os.getenv("OPS"):\n  x = CUDAExtension() if gpu else CppExtension()', "1"),
        ('def modules():\n  if os.getenv("OPS") == "1":\n    return []\n  return [CUDAExtension()]', None),
        ('if os.getenv("OPS", "0") == "0":\n  x = CUDAExtension()', None),
        ('if not os.getenv("OPS"):\n  x = CUDAExtension()', None),
        ('x = [CUDAExtension()]\nif os.getenv("OPS"):\n  x += [CUDAExtension()]', None),
    ],
)
def test_a_variable_without_which_there_are_no_kernels_is_turned_on_whatever_its_name(survey, script, value):
    assert survey(script).switches.environment.get("OPS") == value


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
    assert found.cuda_libraries == ("cublas", "cufft_static")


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
        (f"CPU_ONLY = False\n{EITHER_KIND}", True),
        (f"CPU_ONLY = False\nif no_nvcc: CPU_ONLY = True\n{EITHER_KIND}", False),
        (f"CPU_ONLY = True\n{EITHER_KIND}", False),
        ("if BUILD_CUDA_EXT:\n  x = [CUDAExtension(), CppExtension()]", True),
        ("x = [CppExtension()]\nif WITH_CUDA:\n  x += [CUDAExtension()]", False),
        ('Extension("op", sources=["op.cpp", "op.cu"])', True),
        ("if CUDA_HOME is None:\n  raise OSError\nx = CppExtension()", True),
        ({"setup.py": "x = CUDAExtension()", "CMakeLists.txt": "project(for_cpp_users CXX)"}, True),
        ({"k.cu": "", "op.cpp": '#include "op.h"', "op.h": f"#ifndef H\n#define H\n{RUNTIME}#endif"}, True),
        ({"k.cu": "", "op.cpp": f"#ifdef WITH_CUDA\n{RUNTIME}#endif"}, False),
        ({"k.cu": "", "gpu.cpp": RUNTIME, "cpu.cpp": ""}, False),
    ],
)
def test_a_package_with_no_cpu_build(survey, files, needs_cuda):
    assert survey(files).needs_cuda == needs_cuda


@pytest.mark.parametrize(
    ("files", "libraries"),
    [
        (
            {"CMakeLists.txt": "target_link_libraries(op CUDA::cudart_static CUDA::cufft_static CUDA::culibos)"},
            "cufft_static culibos",
        ),
        ({"setup.py": 'libraries = ["cufft", "cublasLt_static"]'}, "cublas_static cufft"),
    ],
)
def test_a_static_library_stands_for_its_headers(survey, files, libraries):
    assert survey(files | {"op.cu": "#include <cufftXt.h>"}).cuda_libraries == tuple(libraries.split())


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": 'needs = ["numpy", "torch<2.13"]\nsetup(install_requires=needs, python_requires=">=3.12")'},
        {"setup.cfg": "[options]\npython_requires = >=3.12\ninstall_requires =\n  numpy\n  torch<2.13"},
    ],
)
def test_what_setuptools_is_told_bounds_the_versions(survey, files):
    found = survey(files)
    assert (str(found.frameworks["torch"]), str(found.requires_python)) == ("<2.13", ">=3.12")


@pytest.mark.parametrize(("decorator", "bound"), [("script", "<2.16"), ("script_if_tracing", "")])
def test_no_release_is_chosen_that_lacks_what_the_import_uses(survey, decorator, bound):
    assert str(survey({"op/a.py": f"@torch.jit.{decorator}\ndef f(): ..."}).frameworks["torch"]) == bound
