"""What opwheel tells the code inside a build. Paths are as the build sees them."""

from __future__ import annotations

import json
import signal
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

FOLDER = Path(__file__).parents[3]
FILE_NAME = "instructions.json"
GAVE_UP = "gave-up"  # a file in the state folder, which holds the reason


class Instructions(NamedTuple):
    project: str  # the staged sources
    package: str  # the folder in them that is built
    state: str  # the one folder of the job that the build may write to
    python: str  # runs this package
    in_container: bool
    is_check: bool  # compile nothing, and only record the calls
    jobs: int

    uv: str
    uv_cache: str
    requires: list[str]
    backend_memo: str
    system_packages: list[str]
    before: list[str]
    matrix_variables: list[str]  # the names of those that the matrix sets

    framework_site: str
    cxx_floor: int | None  # the oldest C++ standard that the framework's headers accept
    gpu_targets: list[str]  # what the matrix asks for, like sm_80 and compute_90
    trim_archs: bool

    own_folders: list[str]  # opwheel's, the staged sources' and the toolkit's: other digests stand for their files
    host_mounts: list[str]  # where a container sees folders of the user's machine

    chooses_cmake_archs: bool = False  # the scripts touch CMake's list of archs, so CUDAARCHS may not be enough
    sdist: str | None = None  # an unpacked one, which takes the sources' place once the steps before the build have run
    shard: list[int] | None = None  # which of how many, from 1. The other shards' files are not compiled
    audit: float = 0  # the chance that a reused CUDA file is compiled again and compared
    audits_objects: bool = True  # also those that are reused whole, whose text is the very same
    framework_version: str = ""  # with its name, and the same for all its Pythons
    cache_version: str = ""  # changes with the code that makes the keys
    kernel_store: str | None = None  # None if device code is not shared

    sysroot_compiler: str | None = None  # the provisioned g++. This and the next two are only the sysroot builder's
    links: dict[str, str] | None = None  # for folders of headers, the names of links to them in the job's folder
    cross_arch: str | None = None  # the target's CPU, if it is not this machine's

    gcc_max: int | None = None
    ccache: str | None = None
    nvcc_ccache: str | None = None  # what runs nvcc through it. None on Windows
    toolkit_version: str | None = None  # None in a cpu build
    toolkit_targets: list[str] | None = None  # all that it compiles for, like 90 and 90a, if that is known
    toolkit: str | None = None  # where the real one lies
    cuda_home: str | None = None  # the same files, with our launcher in place of nvcc

    @classmethod
    def read(cls) -> Instructions:
        return cls(**json.loads((FOLDER / FILE_NAME).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps(self._asdict()), encoding="ascii")


def give_up(reason: str) -> NoReturn:
    """For a fault of the machine or the image, which says nothing about the package."""
    Path(Instructions.read().state, GAVE_UP).write_text(reason, encoding="utf-8", errors="replace")
    raise SystemExit(f"opwheel cannot go on: {reason}")


def exit_code(program: str, status: int) -> int:
    """Says so if a signal ended the program, since its caller will see only an exit code of ours."""
    if status < 0:
        print(f"{program} terminated with signal {-status} ({signal.Signals(-status).name})", file=sys.stderr)
        return 128 - status
    return status
