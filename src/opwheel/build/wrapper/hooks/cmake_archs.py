"""Has every run of CMake below this process read gpu_archs.cmake."""

import os
from pathlib import Path


def give_cmake_our_archs() -> None:
    """A toolchain file is the one way into CMake, whatever starts it. Ours includes the build's own."""
    ours = Path(__file__).with_name("gpu_archs.cmake").as_posix()
    if os.environ.get("CMAKE_TOOLCHAIN_FILE") != ours:
        os.environ["OPWHEEL_OTHER_TOOLCHAIN_FILE"] = os.environ.get("CMAKE_TOOLCHAIN_FILE", "")
        os.environ["CMAKE_TOOLCHAIN_FILE"] = ours
