"""The sysroot builder with conda-forge's real compilers, on a PATH that has no compiler, binutils or engine."""

import json
import shutil
import subprocess
import uuid
import zipfile

import pytest

from kit.cli import opwheel
from kit.compilers import native
from kit.frameworks import PYTHON
from kit.projects import write_files
from kit.repositories import repository
from opwheel.cache import Store
from opwheel.cache.conda import conda_prefix
from opwheel.model.platform import Platform

RELEASABLE = "ci: {gpu: none}\nrelease: {pypi: false}\n"
OTHER_PYTHON = "3.12" if PYTHON != "3.12" else "3.11"

# On a new system, `stat` and threads bind to glibc 2.33 and 2.34. <filesystem> and <iostream> need a new libstdc++.
WORK = """\
#include <filesystem>
#include <iostream>
#include <omp.h>
#include <sys/stat.h>
#include <thread>
extern "C" int work() {
  struct stat status;
  int found = 0;
  std::thread([&] { found = stat("/", &status) == 0; }).join();
  try {
    return std::filesystem::file_size("/no such file");
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << ' ' << 1.5 << std::endl;
  }
  return found + (omp_get_max_threads() > 0);
}
"""
WITH_SETUPTOOLS = {
    "build_matrix.yaml": f"os: linux-x86_64\npython: [{PYTHON}, {OTHER_PYTHON}]\ncuda: cpu\nsmoke: smoke.py\n"
    f"build: {{strip: true}}\n{RELEASABLE}",
    ".gitignore": "wheelhouse/\n",
    "setup.py": """\
import os
from setuptools import Extension, setup
folders = {"include_dirs": ["/usr/include"], "library_dirs": ["/usr/lib/x86_64-linux-gnu"]}
flags = {"extra_compile_args": ["-fopenmp", "-O0"], "extra_link_args": ["-fopenmp"]}
sources = [os.path.abspath("work.cpp"), "module.c"]
setup(name="plain", version="1", py_modules=[], ext_modules=[Extension("plain", sources, **folders, **flags)])
""",
    "work.cpp": WORK,
    "module.c": """\
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "plain"};
PyMODINIT_FUNC PyInit_plain(void) { return PyModuleDef_Init(&module); }
""",
    "smoke.py": "import ctypes, plain\nassert ctypes.CDLL(plain.__file__).work() == 2\n",
}
CALLER = """\
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_LAZY);
  return library ? ((int (*)(void))dlsym(library, "work"))() : puts(dlerror());
}
"""


@pytest.fixture
def bare(tmp_path):
    (programs := tmp_path / "programs").mkdir()
    for name in ("sh", "git", "ldd", "bash", "uname", "rm", "readlink"):
        (programs / name).symlink_to(shutil.which(name))
    return {"PATH": programs}


def never_compiled():
    """A line that makes a file new to the compiler cache, which outlives the tests."""
    return f"static int line_{uuid.uuid4().hex};\n"


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def records_in(root):
    return [json.loads(record.read_text()) for record in root.glob("wheelhouse/records/*.json")]


def reuse_of(source, root):
    files = [file for record in records_in(root) for file in record["compilation"]["files"]]
    return sorted(file["reused"] for file in files if file["source"] == source)


def test_a_machine_with_no_compiler_releases_a_wheel_for_glibc_2_28(tmp_path, bare):
    root = repository(tmp_path / "my op é", WITH_SETUPTOOLS | {"work.cpp": WORK + never_compiled()})
    assert opwheel("build", "--jobs=1", cwd=root, env=bare).stdout.count("ran on CPU") == 2
    opwheel("publish", "--dry-run", cwd=root, env=bare)
    wheels = sorted(root.glob("wheelhouse/*.whl"))
    assert [wheel.stem.rpartition("-")[2] for wheel in wheels] == ["manylinux_2_28_x86_64"] * 2
    assert reuse_of("work.cpp", root) == ["nothing", "object"]
    assert not any(record["origin"]["access"].get("read_outside") for record in records_in(root))

    site = unpacked(wheels[0], tmp_path / "site")
    assert [path.name.partition("-")[0] for path in site.glob("plain.libs/*")] == ["libgomp"]
    specs = ["sysroot_linux-64 2.28.*", "libstdcxx-ng 8.5.*", "libgcc-ng 8.5.*"]
    old = conda_prefix(Store(), "tools", specs, Platform.host())
    system = old / "x86_64-conda-linux-gnu/sysroot"
    options = [f"--sysroot={system}", f"-B{system}/usr/lib64", f"-L{system}/usr/lib64", "-Wl,--as-needed", "-ldl"]
    caller = native("call", {"call.cc": CALLER}, ["call.cc", *options])
    loader = [system / "lib64/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", f"{system}/lib64:{old}/lib"]
    ran = subprocess.run([*loader, caller, *site.glob("plain.*.so")], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.endswith("[/no such file] 1.5\n")) == (2, True), ran.stdout


WITH_CMAKE = {
    "build_matrix.yaml": f"os: [linux-x86_64, linux-aarch64]\npython: {PYTHON}\npython_abi: none\ncuda: [12.8, 13.0]\n"
    f"gpu_archs: 9.0\n{RELEASABLE}",
    ".gitignore": "wheelhouse/\n",
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "plain"
version = "1"
[tool.scikit-build]
wheel.py-api = "py3"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(plain CXX CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(OpenMP REQUIRED)
find_library(libc c REQUIRED)
find_path(stdio stdio.h REQUIRED)
find_path(zlib zlib.h)
if(zlib OR NOT "${libc};${stdio}" MATCHES "/sysroot/.*;.*/sysroot/")
  message(FATAL_ERROR "these are the machine's: ${zlib} ${libc} ${stdio}")
endif()
add_library(plain SHARED work.cpp fill.cu)
target_link_libraries(plain PRIVATE OpenMP::OpenMP_CXX)
install(TARGETS plain DESTINATION plain)
""",
    "work.cpp": WORK,
    "fill.cu": '__global__ void fill(int* x) { *x = 1; }\nextern "C" void launch(int* x) { fill<<<1, 1>>>(x); }\n',
    "plain/__init__.py": "",
}


def test_an_active_environment_is_not_searched_and_a_named_file_of_the_machine_is_on_record(tmp_path, bare):
    header = "/usr/include/linux/limits.h"
    write_files(active := tmp_path / "active", {"lib/cmake/Fast/FastConfig.cmake": "", "bin/python": ""})
    cmake = f"""\
cmake_minimum_required(VERSION 3.24)
project(plain C)
find_package(Fast QUIET)
find_program(git git REQUIRED)
if(Fast_FOUND)
  message(FATAL_ERROR "it is the active environment's")
endif()
add_library(plain SHARED plain.c)
target_compile_options(plain PRIVATE -include {header})
install(TARGETS plain DESTINATION plain)
"""
    files = {
        "build_matrix.yaml": f"os: linux-x86_64\npython: {PYTHON}\npython_abi: none\ncuda: cpu",
        "CMakeLists.txt": cmake,
        "plain.c": "int longest(void) { return PATH_MAX; }\n",
    }
    root = repository(tmp_path / "op", WITH_CMAKE | files)
    opwheel("build", "--no-smoke", cwd=root, env={"PATH": f"{active}/bin:{bare['PATH']}"})
    assert [list(record["origin"]["access"]["read_outside"]) for record in records_in(root)] == [[header]]


@pytest.mark.slow
def test_cmakes_objects_are_shared_between_pythons_and_nvccs_includes_are_on_record(tmp_path, bare):
    (header := tmp_path / "outside.h").write_text(never_compiled())
    files = {
        "build_matrix.yaml": f"os: linux-x86_64\npython: [{PYTHON}, {OTHER_PYTHON}]\ncuda: 13.0\ngpu_archs: 9.0",
        "pyproject.toml": WITH_CMAKE["pyproject.toml"].partition("[tool")[0],
        "fill.cu": f'#include "{header}"\n{WITH_CMAKE["fill.cu"]}',
        "work.cpp": WORK + never_compiled(),
    }
    root = repository(tmp_path / "op", WITH_CMAKE | files)
    opwheel("build", "--jobs=1", "--no-smoke", cwd=root, env=bare)
    for source in ("work.cpp", "fill.cu"):
        assert reuse_of(source, root).count("object") == 1
    assert [list(record["origin"]["access"]["read_outside"]) for record in records_in(root)] == [[str(header)]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("cuda", ["cu128", "cu130"])
def test_a_cuda_wheel_for_arm_is_cross_built_and_waits_for_its_import(tmp_path, bare, cuda):
    root = repository(tmp_path / "op", WITH_CMAKE)
    built = opwheel("build", f"--only=linux-aarch64*{cuda}", cwd=root, env=bare)
    (wheel,) = root.glob("wheelhouse/*.whl")
    assert wheel.name == f"plain-1+{cuda}-py3-none-manylinux_2_28_aarch64.whl" and built.stdout.endswith("links\n")
    refusal = opwheel("publish", "--dry-run", cwd=root, env=bare, expect=1).output
    assert f"{cuda}: its wheel was never installed and imported" in refusal

    specs = ["gxx_impl_linux-aarch64 14.*", "sysroot_linux-aarch64 2.28.*", "qemu-execve-aarch64"]
    arm = conda_prefix(Store(), "tools", specs, Platform.host())
    (tmp_path / "call.c").write_text(CALLER)
    subprocess.run([arm / "bin/aarch64-conda-linux-gnu-gcc", "call.c", "-ldl"], cwd=tmp_path, check=True)
    system, (runtime,) = arm / "aarch64-conda-linux-gnu/sysroot/lib64", arm.glob("lib/gcc/*/14.*")
    loader = [
        arm / "bin/qemu-execve-aarch64",
        system / "ld-linux-aarch64.so.1",
        "--library-path",
        f"{system}:{runtime}",
    ]
    library = unpacked(wheel, tmp_path / "site") / "plain/libplain.so"
    assert subprocess.run([*loader, tmp_path / "a.out", library]).returncode == 2


def test_an_extension_for_arm_is_named_and_compiled_for_it(tmp_path, bare):
    script = "import platform\nassert platform.machine() == 'aarch64'\n" + WITH_SETUPTOOLS["setup.py"]
    matrix = f"os: linux-aarch64\npython: {PYTHON}\ncuda: cpu\nbuild: {{strip: true}}\n{RELEASABLE}"
    root = repository(tmp_path / "op", WITH_SETUPTOOLS | {"build_matrix.yaml": matrix, "setup.py": script})
    assert opwheel("build", cwd=root, env=bare).stdout.endswith("links\n")
    (wheel,) = root.glob("wheelhouse/*manylinux_2_28_aarch64.whl")
    assert f"plain.cpython-{PYTHON.replace('.', '')}-aarch64-linux-gnu.so" in zipfile.ZipFile(wheel).namelist()
    assert "never installed and imported" in opwheel("publish", "--dry-run", cwd=root, env=bare, expect=1).output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "settings", "said"),
    [
        ("#include <zlib.h>", "", "this build does not search the machine's headers"),
        (
            WORK,
            f"environment: {{CXX: {shutil.which('g++')}, LDCXXSHARED: {shutil.which('g++')} -shared}}",
            "earns only",
        ),
    ],
    ids=["header", "compiler"],
)
def test_what_comes_from_the_machine_fails_the_build(tmp_path, source, settings, said):
    matrix = f"os: linux-x86_64\npython: {PYTHON}\ncuda: cpu\nbuild: {{{settings}}}"
    root = repository(tmp_path, WITH_SETUPTOOLS | {"build_matrix.yaml": matrix, "work.cpp": source})
    assert said in opwheel("build", "--builder=sysroot", cwd=root, expect=1).stdout
