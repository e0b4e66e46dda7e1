"""Packages that know nothing of opwheel, from `init` on, with no change to their sources."""

import json
import zipfile

import pytest

from kit.adoption import adopt, unpack_sdist
from kit.cli import opwheel
from kit.projects import write_files
from opwheel.wheel.binary import read_binary

CLASSIC = {
    "setup.py": """\
import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="dot",
    version="1.0",
    packages=["dot"],
    description=f"built on torch {torch.__version__}",
    ext_modules=[CUDAExtension("dot._C", ["dot.cpp", "kernel.cu"], libraries=["cublas", "cuda"])],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "kernel.cu": """\
#include <cub/block/block_reduce.cuh>
__global__ void block_sum(float* x) {
  __shared__ cub::BlockReduce<float, 32>::TempStorage storage;
  x[threadIdx.x] = cub::BlockReduce<float, 32>(storage).Sum(x[threadIdx.x]);
}
""",
    "dot.cpp": """\
#include <ATen/cuda/CUDAContext.h>
#include <Python.h>
#include <torch/library.h>

double dot(const at::Tensor& x, const at::Tensor& y) {
  float result = 0;
  const float *a = x.data_ptr<float>(), *b = y.data_ptr<float>();
  if (x.is_cuda()) {
    TORCH_CHECK(cuInit(0) == CUDA_SUCCESS);
    cublasSdot(at::cuda::getCurrentCUDABlasHandle(), x.numel(), a, 1, b, 1, &result);
  } else {
    for (int64_t i = 0; i < x.numel(); ++i) result += a[i] * b[i];
  }
  return result;
}

TORCH_LIBRARY(dot, library) { library.def("dot", dot); }

static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
""",
    "dot/__init__.py": "import torch\nfrom . import _C\ndot = torch.ops.dot.dot\n",
    "smoke.py": "import dot, torch\nassert dot.dot(torch.arange(4.0), torch.arange(4.0)) == 14\n",
}

IMPORTS_FROM_CMAKE = {
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core", "jax>=0.10"]
build-backend = "scikit_build_core.build"
[project]
name = "version-op"
version = "1.0"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(version_op LANGUAGES CXX)
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jax; print(jax.ffi.include_dir(), jax.__version__, sep=';')"
                OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT found include version)
add_library(op SHARED op.cpp)
target_include_directories(op PRIVATE ${include})
target_compile_definitions(op PRIVATE VERSION="${version}")
install(TARGETS op DESTINATION version_op)
""",
    "op.cpp": '#include "xla/ffi/api/c_api.h"\nextern "C" const char* built_on() { return VERSION; }\n',
    "version_op/__init__.py": "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libop.so')\n"
    "library.built_on.restype = ctypes.c_char_p\n",
    "smoke.py": "import version_op\nassert version_op.library.built_on() == b'0.8.3'\n",
}


@pytest.mark.slow
def test_a_cpp_extension_references_the_providers_libraries_and_bundles_none(tmp_path):
    write_files(tmp_path, CLASSIC)
    adopt(tmp_path, "2.11", cuda="13.0", archs="[7.5, 8.0, 9.0+PTX]")
    assert "ran on CPU" in opwheel("build", "--builder=cibuildwheel", cwd=tmp_path).stdout
    (wheel,) = tmp_path.glob("wheelhouse/*.whl")
    assert wheel.name == "dot-1.0+torch2.11.cu130-cp311-cp311-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(wheel) as archive:
        (library,) = [name for name in archive.namelist() if ".so" in name]
        binary = read_binary(tmp_path / archive.extract(library, tmp_path / "unpacked"))
        assert "built on torch 2.11.0" in archive.read("dot-1.0+torch2.11.cu130.dist-info/METADATA").decode()
    assert {"libcublas.so.13", "libcudart.so.13", "libcuda.so.1", "libtorch_cuda.so"} <= set(binary.needed)
    (result,) = json.loads(opwheel("verify", wheel, "--json").stdout)["results"]
    assert (result["gpu"]["machine_code"], result["gpu"]["ptx"]) == (["7.5", "8.0", "9.0"], ["9.0"])


def test_cmake_imports_the_cells_framework_whatever_the_build_requires(tmp_path):
    write_files(tmp_path, IMPORTS_FROM_CMAKE)
    adopt(tmp_path, "0.8.3", python="3.12")
    assert "ran on CPU" in opwheel("build", "--builder=cibuildwheel", cwd=tmp_path).stdout


@pytest.mark.slow
def test_haste_tf_whose_failed_build_exits_0_is_refused(tmp_path):
    root = unpack_sdist("haste-tf", "0.5.0rc0", tmp_path)
    adopt(root, "2.22", python="3.12")
    assert "a wheel with no binary" in opwheel("build", "--builder=cibuildwheel", cwd=root, expect=1).stdout
    assert not list(root.glob("wheelhouse/*.whl"))
