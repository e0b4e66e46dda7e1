"""A torch extension as most are written: pybind11, ATen and a kernel. The benchmark builds it."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="classic",
    version="1.0",
    packages=["classic"],
    ext_modules=[CUDAExtension("classic._C", ["module.cpp", "scale.cpp", "kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
