"""A cache may never give an object or a setting that the sources no longer call for."""

import os
import subprocess
import uuid
import zipfile

import pytest

from kit.cli import opwheel
from kit.projects import write_files
from opwheel.build.supplies import provide_ccache
from opwheel.cuda import provision_toolkit
from opwheel.model.platform import Platform
from opwheel.store import Store

KERNEL = """\
#ifndef __CUDA_ARCH__
#include "host.h"
const char* host_only = "host one " FROM_HEADER;
#endif
#include <Python.h>
__global__ void kernel(int* x) {
#if __CUDA_ARCH__ == 750
  *x = 751;
#else
  *x = 901;
#endif
}
"""
FILES = {"k.cu": KERNEL, "host.h": '#define FROM_HEADER "header one"', "3.11/Python.h": "", "3.12/Python.h": ""}


@pytest.fixture
def is_cached(tmp_path):
    """Compiles as torch's helper does, and tells whether ccache had the object."""
    tools, nvcc = provide_ccache(Store(), Platform.host()) / "bin", provision_toolkit(Store(), "13.0").nvcc
    link = tmp_path / "i"
    settings = os.environ | {
        "CCACHE_DIR": str(tmp_path / "cache"),
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "OPWHEEL_PYTHON_INCLUDE": str(link),
    }

    def compile_it(python="3.11", lists_files=True, **variables):
        link.unlink(missing_ok=True)
        link.symlink_to(tmp_path / python)
        output = f"{python}/k.o"
        command = [tools / "nvcc_launcher.sh", nvcc, f"-I{tmp_path / python}", "-c", "k.cu", "-o", output]
        command += ["--generate-dependencies-with-compile", "--dependency-output", f"{output}.d"] * lists_files
        command += [f"-gencode=arch=compute_{sm},code=compute_{sm}" for sm in (75, 90)]
        subprocess.run([tools / "ccache", "--zero-stats"], env=settings, check=True)
        subprocess.run(command, cwd=tmp_path, env=settings | variables, check=True)
        statistics = subprocess.check_output([tools / "ccache", "--print-stats"], env=settings, text=True)
        return "cache_hit\t1" in statistics

    write_files(tmp_path, FILES)
    assert not compile_it()
    return compile_it


def test_nvcc_compiles_again_after_an_edit_that_its_preprocessor_does_not_show(is_cached, tmp_path):
    assert is_cached()
    for name, old, new in [("k.cu", "host one", "host two"), ("k.cu", "751", "752"), ("k.cu", "901", "902")]:
        write_files(tmp_path, {name: (tmp_path / name).read_text().replace(old, new)})
        assert not is_cached(), new
    write_files(tmp_path, {"host.h": '#define FROM_HEADER "header two"'})
    assert not is_cached()
    assert b"host two header two" in (tmp_path / "3.11/k.o").read_bytes()
    assert not is_cached(NVCC_APPEND_FLAGS="--use_fast_math")
    assert [is_cached(lists_files=False) for _ in range(2)] == [False, False]


def test_pythons_share_a_kernel_unless_a_header_that_it_reads_differs(is_cached, tmp_path):
    assert is_cached("3.12")
    write_files(tmp_path, {"3.12/Python.h": "#define PY_MINOR_VERSION 12"})
    assert not is_cached("3.12")
    assert is_cached("3.11")


def test_cmake_keeps_its_compilers_and_none_of_the_projects_own_entries(tmp_path):
    project = {
        "build_matrix.yaml": "os: linux-x86_64\npython: 3.12\nframeworks: {jax: 0.8}\ncuda: cpu\n",
        "pyproject.toml": '[build-system]\nrequires = ["scikit-build-core"]\n'
        'build-backend = "scikit_build_core.build"\n[project]\nname = "op"\nversion = "1"\n',
        "CMakeLists.txt": f"# {uuid.uuid4()}, so that no earlier run has seen it\n"
        "cmake_minimum_required(VERSION 3.24)\nproject(op LANGUAGES CXX)\n"
        'file(READ word.txt read)\nset(WORD ${read} CACHE STRING "")\nadd_library(op SHARED op.cpp)\n'
        'target_compile_definitions(op PRIVATE WORD="${WORD}")\ninstall(TARGETS op DESTINATION op)\n',
        "op.cpp": "const char* word() { return WORD; }",
    }
    identified = []
    for word in ("the-first", "the-second"):
        write_files(tmp_path, project | {"word.txt": word})
        opwheel("build", "--builder=cibuildwheel", "--no-smoke", cwd=tmp_path)
        with zipfile.ZipFile(*tmp_path.glob("wheelhouse/*.whl")) as wheel:
            assert word.encode() in wheel.read("op/libop.so")
        (log,) = tmp_path.glob("wheelhouse/logs/*")
        identified.append("compiler identification" in log.read_text())
    assert identified == [True, False]
