"""A tiny package of each kind that published ones come in, with the real nvcc, frameworks and build backends."""

import io
import json
import os
import re
import zipfile

import pytest
from elftools.elf.elffile import ELFFile
from packaging.version import Version

from kit.adoption import adopt, edit_matrix
from kit.cli import opwheel
from kit.net.closed_port import closed_address
from kit.projects import write_files
from kit.repositories import git
from kit.wheels import read_member
from opwheel.cache import Store
from opwheel.cuda import provision_toolkit
from opwheel.frameworks import FRAMEWORKS, Catalog
from opwheel.model.platform import Platform, Python, Target
from opwheel.wheel.binary import read_binary

KERNEL = "__global__ void fill(int* x) { *x = 1; }\nvoid launch(int* x) { fill<<<1, 1>>>(x); }\n"
MODULE = """\
#include <Python.h>
static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
"""

LISTS_ITS_ARCHS = {
    "setup.py": """\
import os
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

if os.getenv("LISTED_FORCE_BUILD", "FALSE") != "TRUE":
    raise SystemExit("it would download a wheel")
flags = ["-std=c++17", "--threads", "4"]
for sm in (80, 90, 100):
    flags += ["-gencode", f"arch=compute_{sm},code=sm_{sm}"]
hopper = ["-gencode=arch=compute_90a,code=sm_90a"]
setup(
    name="listed", version="1", packages=["listed"], cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        CUDAExtension("listed._C", ["module.cpp", "any.cu"], extra_compile_args={"cxx": ["-std=c++17"], "nvcc": flags}),
        CUDAExtension("listed._hopper", ["hopper.cu"], extra_compile_args={"cxx": [], "nvcc": hopper}),
    ],
)
""",
    "module.cpp": f'static_assert(__cplusplus >= 202002L, "as torch\'s headers demand");\n{MODULE}',
    "any.cu": KERNEL,
    "hopper.cu": '__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }\n',
    "listed/__init__.py": "",
    "other/setup.py": 'setup(options={"bdist_wheel": {"py_limited_api": "cp39"}})',
}

LOOKS_FOR_A_GPU = {
    "setup.py": """\
import shutil
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

seen = [torch.cuda.is_available(), CUDA_HOME is not None, shutil.which("nvcc") is not None]
assert all(seen) or not any(seen), seen
flags = {"cxx": ["-DPy_LIMITED_API=0x03090000"]}
if torch.cuda.is_available():
    flags["nvcc"] = ["-arch=sm_{}{}".format(*torch.cuda.get_device_capability())]
kind, sources = (CUDAExtension, ["module.cpp", "kernel.cu"]) if all(seen) else (CppExtension, ["module.cpp"])
setup(
    name="looks", version="1", packages=["looks"], cmdclass={"build_ext": BuildExtension},
    ext_modules=[kind("looks._C", sources, extra_compile_args=flags, py_limited_api=True)],
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)
""",
    "module.cpp": MODULE,
    "kernel.cu": KERNEL,
    "looks/__init__.py": "",
}

RUNS_CMAKE_ITSELF = {
    "setup.py": """\
import os, shutil, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ARCHS = os.getenv("OWN_CUDA_ARCH", "")

class Build(build_ext):
    def build_extension(self, extension):
        archs = ";".join(f"{int(float(arch) * 10)}-real" for arch in ARCHS.split(";"))
        subprocess.check_call(["cmake", "-S", "csrc", "-B", "out", f"-DARCHS={archs}"])
        subprocess.check_call(["cmake", "--build", "out", "-j"])
        shutil.copy("out/libown.so", self.build_lib + "/own")

setup(name="own", version="1", packages=["own"], cmdclass={"build_ext": Build},
      ext_modules=[Extension("own.lib", [])] if ARCHS else [], install_requires=["torch"])
""",
    "pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch"]\n',
    "csrc/CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(own LANGUAGES CXX CUDA)\n"
    'add_library(own SHARED kernel.cu)\nset_target_properties(own PROPERTIES CUDA_ARCHITECTURES "${ARCHS}")\n',
    "csrc/kernel.cu": KERNEL,
    "own/__init__.py": "",
}

HAS_ITS_OWN_BACKEND = {
    "pyproject.toml": '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "backend.api"\n'
    'backend-path = ["."]\n[project]\nname = "variant"\nversion = "1"\n[tool.scikit-build]\ncmake.source-dir = "src"\n',
    "backend/__init__.py": "",
    "backend/api.py": "from scikit_build_core.build import *\nfrom .settings import apply\napply()\n",
    "backend/settings.py": """\
import os
def apply():
    variant = os.environ.get("MY_VARIANT", "cpu").lower()
    os.environ["SKBUILD_CMAKE_ARGS"] = "-DUSE_CUDA=" + ("ON" if variant == "cuda" else "OFF")
""",
    "src/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(variant LANGUAGES CXX)
option(USE_CUDA "" OFF)
find_package(Torch REQUIRED)
add_library(op SHARED op.cpp $<$<BOOL:${USE_CUDA}>:kernel.cu>)
target_link_libraries(op ${TORCH_LIBRARIES})
install(TARGETS op DESTINATION variant)
""",
    "src/op.cpp": "#include <c10/util/Exception.h>\nvoid check(bool x) { TORCH_CHECK(x); }\n",
    "src/kernel.cu": KERNEL,
    "variant/__init__.py": "",
}

HAS_A_CMAKE_OPTION = {
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "option"
version = "1"
dependencies = ["jax"]
[tool.cibuildwheel]
enable = "cpython-freethreading"
free-threaded-support = true
[tool.cibuildwheel.linux]
before-all = "echo before-all has $(ls /usr/lib64/libfftw3.so)"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(option LANGUAGES CXX)
option(OPTION_USE_CUDA "" OFF)
add_library(op SHARED op.cpp)
if(OPTION_USE_CUDA)
  enable_language(CUDA)
  target_sources(op PRIVATE kernel.cu)
  target_compile_options(op PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=8>)
  set_target_properties(op PROPERTIES CUDA_ARCHITECTURES all-major CUDA_SEPARABLE_COMPILATION ON)
endif()
install(TARGETS op DESTINATION option)
""",
    "op.cpp": "int answer() { return 42; }\n",
    "kernel.cu": KERNEL,
    "option/__init__.py": "",
}


def build(root, *arguments, builder="host", **options):
    return opwheel("build", f"--builder={builder}", *arguments, cwd=root, **options)


def only_wheel(root):
    (wheel,) = root.glob("wheelhouse/*.whl")
    return wheel


def recorded_archs(root):
    return json.loads(read_member(only_wheel(root), "_opwheel_build.json"))["gpu_archs"]


def binary_of(root, name):
    with zipfile.ZipFile(only_wheel(root)) as archive:
        (member,) = [each for each in archive.namelist() if name in each and ".so" in each]
        return root / archive.extract(member, root / "wheelhouse/unpacked")


@pytest.fixture(scope="module")
def toolkit():
    return provision_toolkit(Store(), "13.0")


@pytest.fixture
def machines_cuda(toolkit):
    """The variables of a machine with CUDA installed."""
    return {"CUDA_HOME": toolkit.home, "PATH": f"{toolkit.nvcc.parent}:{os.environ['PATH']}"}


def test_a_script_that_lists_its_archs_is_held_to_the_matrix(tmp_path):
    write_files(tmp_path, LISTS_ITS_ARCHS)
    written = adopt(tmp_path, "2.14", cuda="13.0", archs="[8.0]")
    assert "\ncuda: gpu\n" in written and "\npython_abi" not in written
    built = build(tmp_path)
    assert "refuse the script's C++17" in built.stderr and "warning: nvcc also" not in built.stderr
    assert recorded_archs(tmp_path) == ["8.0", "9.0a"]
    assert "manylinux1" not in only_wheel(tmp_path).name
    (codes,) = read_binary(binary_of(tmp_path, "_C")).gpu_code
    assert {(code.kind, code.sm) for code in codes} == {("sass", 80)}

    edit_matrix(tmp_path, "trim_archs: true", "trim_archs: false")
    edit_matrix(tmp_path, r"gpu_archs: .*", "gpu_archs: [7.5, 8.0]\npython_abi: abi3")
    report = build(tmp_path, "--check", expect=1).stdout
    assert "  CUDA for 8.0, 9.0, 10.0: 1 file\n    any.cu\n  CUDA for 9.0a: 1 file\n    hopper.cu\n" in report
    assert "warning: nvcc also compiles for 9.0, 10.0, though gpu_archs is 7.5, 8.0; `build: {trim_archs" in report
    assert re.findall(r"fix: (.*)", report) == ["gpu_archs: [8.0]", "python_abi: versioned"]
    assert recorded_archs(tmp_path) == ["8.0", "9.0a"], "a check leaves the wheelhouse as it is"


@pytest.mark.slow
def test_a_script_that_looks_for_a_gpu_sees_the_cells_and_never_the_machines(tmp_path, machines_cuda):
    write_files(tmp_path, LOOKS_FOR_A_GPU)
    assert "\npython_abi: abi3" in adopt(tmp_path, "2.11", cuda="[cpu, 13.0]", archs="8.6")
    report = build(tmp_path, "--check", "--only=*-cu130").stdout
    assert "CUDA for 8.6 (the script says 8.6+PTX): 1 file" in report and "Python: the limited API" in report
    build(tmp_path, "--no-smoke", env=machines_cuda)
    records = [json.loads(read_member(wheel, "_opwheel_build.json")) for wheel in tmp_path.glob("wheelhouse/*.whl")]
    assert {record["cuda"]: record["gpu_archs"] for record in records} == {"cpu": [], "13.0": ["8.6"]}


@pytest.mark.slow
def test_a_script_that_runs_cmake_gets_its_own_arch_variable(tmp_path):
    write_files(tmp_path, RUNS_CMAKE_ITSELF)
    written = adopt(tmp_path, "2.11", cuda="13.0", archs="[7.5, 8.0, 9.0]")
    assert "\ncuda: gpu\n" in written and "\ngpu_archs: [7.5, 8.0, 8.6, 9.0, 10.0, 12.0]\n" in written
    assert "CUDA for 7.5, 8.0, 9.0: 1 file\n    csrc/kernel.cu\n" in build(tmp_path, "--check").stdout

    edit_matrix(tmp_path, "OWN_CUDA_ARCH: .*", "UNRELATED: 1")
    for arguments in (["--check"], []):
        report = build(tmp_path, *arguments, expect=1).stdout
        assert 'the script ran no compiler\n  fix: build: {environment: {OWN_CUDA_ARCH: "{archs_dotted}"}}' in report
    edit_matrix(tmp_path, "cuda: 13.0", "cuda: cpu")
    assert "fix: cuda: gpu" in build(tmp_path, "--check", expect=1).stdout


@pytest.mark.slow
def test_a_backend_of_its_own_and_torchs_cmake_package(tmp_path):
    write_files(tmp_path, HAS_ITS_OWN_BACKEND)
    written = adopt(tmp_path, "2.11", cuda="13.0", archs="8.0")
    assert 'MY_VARIANT: "{cuda?cuda:cpu}"' in written and 'CMAKE_ARGS: "' not in written
    assert "CUDA for 8.0: 1 file\n    src/kernel.cu\n" in build(tmp_path, "--check", builder="cibuildwheel").stdout
    build(tmp_path, builder="cibuildwheel")
    assert recorded_archs(tmp_path) == ["8.0"]


@pytest.mark.slow
def test_a_cmake_option_old_cibuildwheel_settings_and_all_that_a_matrix_can_add(tmp_path):
    """CUDA 12.6 refuses the image's gcc 14, so an older one is installed too."""
    patch = (
        '--- a/op.cpp\n+++ b/op.cpp\n@@ -1 +1,3 @@\n+#include <fftw3.h>\n+#include "made.h"\n'
        "-int answer() { return 42; }\n+const char* answer() { return MADE; }\n"
    )
    write_files(tmp_path, HAS_A_CMAKE_OPTION | {"fftw.patch": patch})
    adopt(tmp_path, "0.8.3", cuda="12.6", python="3.12", archs="8.0")
    before = """before: echo '#define MADE "made before"' > made.h"""
    settings = ["patches: fftw.patch", before, "system_packages: fftw-devel", "environment_pass: CIBW_ENVIRONMENT"]
    edit_matrix(tmp_path, "(# )?strip: true", "\n  ".join([*settings, "strip: true"]))
    build(tmp_path, "--no-smoke", builder="cibuildwheel", env={"CIBW_ENVIRONMENT": "SKBUILD_INSTALL_STRIP=0"})
    (log,) = tmp_path.glob("wheelhouse/logs/*")
    assert "before-all has /usr/lib64/libfftw3.so" in log.read_text()
    content = binary_of(tmp_path, "libop").read_bytes()
    assert b"made before" in content and re.search(rb"GCC: \([^)]*\) 13\.", content)
    assert not ELFFile(io.BytesIO(content)).has_section(".symtab")
    assert recorded_archs(tmp_path) == ["8.0"]
    assert (tmp_path / "op.cpp").read_text() == HAS_A_CMAKE_OPTION["op.cpp"]

    edit_matrix(tmp_path, "fftw-devel", "fftw-dev")
    assert "did not install build.system_packages: fftw-dev" in build(tmp_path, builder="cibuildwheel", expect=3).stdout


def test_cmake_does_not_find_the_machines_cuda_in_a_cpu_cell(tmp_path, toolkit, machines_cuda):
    looking = (
        f"list(APPEND CMAKE_SYSTEM_PREFIX_PATH {toolkit.home})\ninclude(CheckLanguage)\ncheck_language(CUDA)\n"
        "find_package(CUDAToolkit)\n"
        'if(CMAKE_CUDA_COMPILER OR CUDAToolkit_FOUND)\nmessage(FATAL_ERROR "seen")\nendif()\n'
    )
    write_files(tmp_path, HAS_A_CMAKE_OPTION | {"CMakeLists.txt": HAS_A_CMAKE_OPTION["CMakeLists.txt"] + looking})
    adopt(tmp_path, "0.8.3", python="3.12")
    assert "CUDA is off" in build(tmp_path, "--check", env=machines_cuda).stdout


@pytest.mark.slow
def test_a_toolkit_of_ones_own_whose_threads_count_as_jobs(tmp_path, toolkit):
    root, own = tmp_path / "package", tmp_path / "my cuda"
    write_files(own, {"bin/nvcc": f'#!/bin/sh\necho "$@" >>"{tmp_path}/calls"\nexec {toolkit.nvcc} "$@"\n'})
    (own / "bin/nvcc").chmod(0o755)
    write_files(root, HAS_A_CMAKE_OPTION)
    adopt(root, "0.8.3", cuda="13.0", python="3.12", archs="[7.5, 8.0, 9.0]")
    edit_matrix(root, "(# )?strip: true", "toolkit_path: ../my cuda")
    build(root, "--no-smoke", "--jobs=2", env={"CCACHE_DISABLE": "1"})
    (call,) = [line for line in (tmp_path / "calls").read_text().splitlines() if "/kernel.cu " in line]
    assert re.findall(r"--threads\S*", call) in ([], ["--threads=2"]), "one, while op.cpp has the other slot"

    edit_matrix(root, "toolkit_path: .*", f"toolkit_path: {toolkit.home}")
    assert "CUDA for 7.5, 8.0, 9.0" in build(root, "--check", builder="cibuildwheel").stdout
    edit_matrix(root, "cuda: 13.0", "cuda: 12.8")
    assert "is CUDA 13.0, and this build is planned with 12.8" in build(root, "--check", expect=3).stdout


@pytest.mark.slow
def test_a_toolkit_that_is_inside_the_container(tmp_path, toolkit):
    write_files(tmp_path, HAS_A_CMAKE_OPTION)
    adopt(tmp_path, "0.8.3", cuda="13.0", python="3.12", archs="8.0")
    edit_matrix(tmp_path, "(# )?strip: true", "toolkit_path: /opt/in-the-image-{toolkit}")
    engine = f"podman; disable_host_mount: true; create_args: '--volume={toolkit.home}:/opt/in-the-image-13.0:ro'"
    build(tmp_path, "--no-smoke", builder="cibuildwheel", env={"CIBW_CONTAINER_ENGINE": engine})
    assert recorded_archs(tmp_path) == ["8.0"]


def test_a_check_finds_a_missing_header_and_names_its_library(tmp_path):
    write_files(tmp_path, HAS_A_CMAKE_OPTION)
    adopt(tmp_path, "0.8.3", cuda="13.0", python="3.12", archs="8.0")
    write_files(tmp_path, {"kernel.cu": f"#include <nvjpeg.h>\n{KERNEL}"})
    report = build(tmp_path, "--check", expect=1).stdout
    assert re.search(r"\| \S*kernel.cu:1:10: fatal error: nvjpeg.h: No such file", report)
    assert "fix: build: {cuda_libraries: [nvjpeg]}" in report


NATIVE = """\
cmake_minimum_required(VERSION 3.24)
project(option LANGUAGES CXX)
if(NOT FROM_MY_TOOLCHAIN)
  message(FATAL_ERROR "the package's own toolchain file was lost")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "" FORCE)
endif()
enable_language(CUDA)
add_library(op SHARED kernel.cu op.cpp)
install(TARGETS op DESTINATION option)
add_subdirectory(more)
"""
MORE = """\
add_library(native OBJECT native.cu)
set_target_properties(native PROPERTIES CUDA_ARCHITECTURES native)
add_library(old OBJECT old.cu)
set_target_properties(old PROPERTIES CUDA_ARCHITECTURES "70-real;80-real;90")
"""


def test_native_is_the_matrixs_archs_and_what_the_toolkit_lacks_is_left_out(tmp_path):
    scripts = {"CMakeLists.txt": NATIVE, "more/CMakeLists.txt": MORE, "mine.cmake": "set(FROM_MY_TOOLCHAIN ON)"}
    sources = {"more/native.cu": KERNEL, "more/old.cu": KERNEL, "op.cpp": "#include <cuda/std/version>\n"}
    write_files(tmp_path, HAS_A_CMAKE_OPTION | scripts | sources)
    adopt(tmp_path, "0.8.3", cuda="13.0", python="3.12", archs="[8.0, 9.0+PTX]")
    edit_matrix(tmp_path, "trim_archs: true", f"environment: {{CMAKE_TOOLCHAIN_FILE: {tmp_path}/mine.cmake}}")
    report = build(tmp_path, "--check").stdout
    assert "CUDA for 8.0, 9.0+PTX: 2 files\n    kernel.cu\n    more/native.cu\n" in report
    assert "CUDA for 8.0, 9.0+PTX (the script says 7.0, 8.0, 9.0+PTX): 1 file\n    more/old.cu\n" in report


def test_a_download_of_the_packages_own_that_cannot_be_reached_is_named(tmp_path):
    with closed_address() as address:
        fetching = (
            "cmake_minimum_required(VERSION 3.24)\nproject(option NONE)\ninclude(FetchContent)\n"
            f"FetchContent_Declare(fft GIT_REPOSITORY {address}/fft.git)\nFetchContent_MakeAvailable(fft)\n"
        )
        write_files(tmp_path, HAS_A_CMAKE_OPTION | {"CMakeLists.txt": fetching})
        git(tmp_path, "init")
        adopt(tmp_path, "0.8.3", python="3.12")
        report = build(tmp_path, "--check", expect=3).stdout
    assert re.search(rf"the package's own build downloads {address}/fft.git/?, which cannot be reached", report)
    assert list(tmp_path.glob("wheelhouse/logs/*")) and "wheelhouse" not in git(tmp_path, "status", "--short")


def test_what_a_release_of_torch_demands_of_the_compiler_is_read_from_its_files(tmp_path):
    store, torch, demands = Store(), FRAMEWORKS["torch"], {}
    for version in ("2.11.0", "2.14.1"):
        wheel = torch.releases(Catalog(store)).wheel(Version(version), Target(Platform.host(), Python.parse("3.11")))
        names = ["torch/utils/cpp_extension.py", "torch/include/ATen/ATen.h"]
        write_files(tmp_path / version, {name: store.read_member(wheel, name) for name in names})
        demands[version] = torch.gcc_max(tmp_path / version, "12.8"), torch.cxx_floor(tmp_path / version)
    assert demands == {"2.11.0": (13, 17), "2.14.1": (14, 20)}
