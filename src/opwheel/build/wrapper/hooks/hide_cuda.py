"""Keeps the machine's CUDA and GPUs from a cpu build, whose script would use them if it found them."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Collection, MutableMapping
from pathlib import Path

CMAKE_FILE = "no-cuda.cmake"  # in the job's state

_VARIABLES = re.compile(
    r"CUDA_?(HOME|PATH|ROOT|DIR|BIN_PATH|TOOLKIT_\w+|HOSTCXX|ARCHS|CXX)\w*|NVCC(_\w+)?|TORCH_CUDA_\w+", re.I
)
_PROGRAMS = ("nvcc", "nvcc.exe", "nvidia-smi")
_USUAL_PLACES = ("/usr/local/cuda", "/opt/cuda", "C:/Program Files/NVIDIA GPU Computing Toolkit")
# CMake searches those whatever PATH says.
_TOOLCHAIN = """\
set(CMAKE_DISABLE_FIND_PACKAGE_CUDA ON)
set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
set(ENV{CUDACXX} no-nvcc-in-a-cpu-build)
"""


def hide_cuda(environment: MutableMapping[str, str], state: Path, keep: Collection[str]) -> None:
    """`keep` names the variables that the matrix sets on purpose."""
    telling = [name for name in environment if _VARIABLES.fullmatch(name) and name not in keep]
    for name in telling:
        del environment[name]
    environment["CUDA_VISIBLE_DEVICES"] = "-1"
    entries = environment.get("PATH", "").split(os.pathsep)
    cleaned = [_without_cuda(entry, state) for entry in entries]
    environment["PATH"] = os.pathsep.join(filter(None, cleaned))
    if telling or cleaned != entries or any(map(os.path.exists, _USUAL_PLACES)):
        toolchain = state / CMAKE_FILE
        if not toolchain.exists():
            toolchain.write_text(_TOOLCHAIN, encoding="ascii")
        environment.setdefault("CMAKE_TOOLCHAIN_FILE", str(toolchain))


def _without_cuda(entry: str, state: Path) -> str | None:
    """A folder such as /usr/bin holds other programs too, so it is replaced by links to those."""
    if not any(os.path.lexists(Path(entry, name)) for name in _PROGRAMS):
        return entry
    if os.name == "nt":
        return None
    mirror = state / f"path-{zlib.crc32(os.fsencode(entry)):x}"
    if not mirror.exists():
        mirror.mkdir()
        for program in Path(entry).absolute().iterdir():
            if program.name not in _PROGRAMS:
                (mirror / program.name).symlink_to(program)
    return str(mirror)
