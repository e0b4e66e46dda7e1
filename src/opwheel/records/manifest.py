"""manifest.json: what one release holds. For each cell, its wheel and how far that wheel was proven there."""

from typing import Literal

from opwheel.records.plan import Coordinates, Dropped
from opwheel.records.result import GpuRun, Proof, WheelFile
from opwheel.records.stored import Stored

MANIFEST_NAME = "manifest.json"


class ReleasedWheel(WheelFile):
    requires_python: str | None = None
    metadata_sha256: str  # of its METADATA, which lies beside it as FILENAME.metadata (PEP 658)


class ReleasedCell(Coordinates):
    variant: str  # like torch2.14-cu130
    index_path: str  # where the variant's index lies on the site
    wheel: ReleasedWheel
    proof: Proof
    gpu: GpuRun | None = None
    gpu_archs: tuple[str, ...] = ()
    abi: Literal["stable", "minor"] = "minor"
    cuda_abi: Literal["major", "minor"] = "minor"
    framework_distribution: str | None = None  # the name that the framework installs under, like tensorflow-cpu
    framework_cuda: str = "cpu"  # what the framework's file is built for; a cpu cell may have to take a CUDA build
    framework_index: str | None = None  # where that file is, if not on the user's default index
    requires: tuple[str, ...] = ()  # installed along with that file
    gpu_requires: tuple[str, ...] = ()  # and these, for the framework to use a GPU


class Manifest(Stored):
    kind = "manifest"

    package: str  # normalized
    version: str  # without a local part
    tag: str
    no_gpu_runner: bool = False  # the project says that it cannot try its wheels on a GPU
    cells: tuple[ReleasedCell, ...]
    missing: tuple[Dropped, ...] = ()  # optional cells that the release went without

    @property
    def wheels(self) -> list[ReleasedWheel]:
        """Each wheel once, by file name."""
        by_name = {cell.wheel.filename: cell.wheel for cell in self.cells}
        return [by_name[name] for name in sorted(by_name)]
