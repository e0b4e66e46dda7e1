"""plan.json: the lock that names every cell, every build and each framework file."""

from dataclasses import field
from functools import cached_property
from typing import Any, Literal

from opwheel.cuda import GpuArch
from opwheel.cuda.archs import nvcc_targets
from opwheel.formats.stored import Frozen, Stored
from opwheel.model.evidence import CheckEnvironment
from opwheel.model.platform import PLATFORMS, Platform, Python, Target
from opwheel.wheel import WheelRef

OsName = Literal["linux-x86_64", "linux-aarch64", "windows-amd64", "macos-arm64"]


class Coordinates(Frozen):
    """A point of the matrix."""

    id: str
    os: OsName
    python: str
    framework: str
    framework_version: str
    cuda: str

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.os]

    @property
    def target(self) -> Target:
        return Target(self.platform, Python.parse(self.python))


class Dropped(Coordinates):
    reason: str


class Cell(Coordinates):
    variant: str  # like torch2.14-cu130
    build: str
    resolved: bool
    optional: bool = False  # a release may go without it
    framework_file: WheelRef | None = None  # None while unresolved, and with no framework
    framework_cuda: str = "cpu"  # what that file is built for; a cpu cell may have to take a CUDA build
    framework_index: str | None = None  # where that file is, if not on the user's default index
    companions: tuple[WheelRef, ...] = ()  # what that file requires, and only its own index has
    requires: tuple[str, ...] = ()  # installed along with that file
    gpu_requires: tuple[str, ...] = ()  # and these, for the framework to use a GPU
    note: str | None = None

    @property
    def environment(self) -> CheckEnvironment:
        return CheckEnvironment(self.os, self.python, self.framework, self.framework_version, self.framework_cuda)


class Build(Coordinates):
    """One wheel to build. Its coordinates are those of its oldest cell, which it is compiled against."""

    cells: tuple[str, ...]  # oldest first
    resolved: bool
    python_tag: str  # like py3-none, cp310-abi3 or cp312-cp312
    abi: Literal["stable", "minor"]
    cuda_abi: Literal["major", "minor"]
    local_version: str
    toolkit: str | None = None
    gpu_archs: tuple[str, ...] = ()
    skipped_archs: tuple[str, ...] = ()  # asked for, but beyond this toolkit
    environment: dict[str, str] = field(default_factory=dict)
    patches: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    system_packages: tuple[str, ...] = ()
    toolkit_path: str | None = None  # None: the toolkit is provisioned
    image: str | None = None
    runner: tuple[str, ...] = ()  # labels from the matrix; empty for the default runner of its OS
    night: int | None = None  # of a nightly, like 20261226; its version ends in .dev and this

    @property
    def archs(self) -> list[GpuArch]:
        return [GpuArch.parse(arch) for arch in self.gpu_archs]

    @property
    def nvcc_targets(self) -> list[str]:
        return nvcc_targets(self.archs)


class GpuGap(Frozen):
    """The GPUs that the builds of one system, toolkit and list of archs could serve, and have no machine code for."""

    os: OsName
    toolkit: str
    gpu_archs: tuple[str, ...]
    skipped: tuple[str, ...]  # like 10.0; no code runs on them
    through_ptx: tuple[str, ...]
    skips_later_gpus: bool  # no PTX serves the generations that are yet to come


class PypiUpdate(Frozen):
    """What PyPI may get for a release that is published already."""

    version: str  # of the merged wheels, like 1.0.post1
    builds: tuple[str, ...]  # those to merge
    held: tuple[str, ...] = ()  # the builds whose wheels PyPI has; it gets nothing unless some other one is good
    served: tuple[Coordinates, ...] = ()  # the cells that it serves, and must go on serving


class Plan(Stored):
    kind = "plan"

    profile: str
    root: str  # the matrix's folder, relative to where `plan` ran
    matrix_file: str | None = None  # its name in that folder
    commit: str | None = None  # the one to build, if that is a tag's and the matrix is a branch's
    occasion: Literal["release", "rehearsal", "nightly"] = "release"
    tag: str | None = None  # of the release that it is for, if that is known
    matrix: dict[str, Any]  # in clean form, so that later stages need only this file
    cells: tuple[Cell, ...]
    builds: tuple[Build, ...]
    dropped: tuple[Dropped, ...]
    gpu_gaps: tuple[GpuGap, ...] = ()
    kernel_groups: tuple[tuple[str, ...], ...] = ()  # builds that can share the device code of the first among them
    warnings: tuple[str, ...] = ()
    pypi_update: PypiUpdate | None = None
    published_at: str | None = None  # of an addition by hand: the folder, bucket or repository that has the release

    @staticmethod
    def encoded(value: Any, indent: int | None) -> str:
        """Encode with pydantic, which is six times as fast. Plans are large, and the client script writes none."""
        from pydantic_core import to_json

        return to_json(value, indent=indent).decode()

    def cells_of(self, build: Build) -> list[Cell]:
        return [self._cells_by_id[cell] for cell in build.cells]

    @cached_property
    def _cells_by_id(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}
