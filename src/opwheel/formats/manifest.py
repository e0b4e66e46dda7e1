"""manifest.json: what one release holds. For each cell, its wheel and how far that wheel was proven there."""

from typing import Any, Literal

from pydantic import ValidationError, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator

from opwheel.formats.plan import Coordinates, Dropped
from opwheel.formats.result import WheelFile
from opwheel.formats.stored import TOLERANT, Stored
from opwheel.model.evidence import GpuRun, Proof

MANIFEST_NAME = "manifest.json"
FAILED = "failed: "  # starts the reason of such a cell, which is how clients of the first release know it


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


class MissingCell(Dropped):
    failed: bool = False  # a check found the wheel at fault there

    @model_validator(mode="before")
    @classmethod
    def _before_the_key_existed(cls, value: Any) -> Any:
        if isinstance(value, dict) and "failed" not in value:
            return {**value, "failed": str(value.get("reason")).startswith(FAILED)}
        return value


class Manifest(Stored):
    kind = "manifest"

    package: str  # normalized
    version: str  # without a local part
    tag: str
    commit: str | None = None  # that every wheel was built from; None if they do not all name the same one
    dirty: bool = False  # some wheel was built with changes to its commit
    nightly: bool = False
    runs: tuple[int, ...] = ()  # the workflow runs that built it, oldest first, if they kept what they compiled
    no_gpu_runner: bool = False  # the project says that it cannot try its wheels on a GPU
    cells: tuple[ReleasedCell, ...]
    missing: tuple[MissingCell, ...] = ()  # optional cells that the release went without

    @field_validator("cells", "missing", mode="wrap")
    @classmethod
    def _only_known_cells(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """A later release may have systems, proofs or ABIs that this one does not know."""
        try:
            return validate(value)
        except ValidationError as error:
            if info.context != TOLERANT:
                raise
            unknown = {each["loc"][0] for each in error.errors() if each["type"] == "literal_error"}
            return validate([cell for number, cell in enumerate(value) if number not in unknown] if unknown else value)

    @property
    def wheels(self) -> list[ReleasedWheel]:
        """Each wheel once, by file name."""
        by_name = {cell.wheel.filename: cell.wheel for cell in self.cells}
        return [by_name[name] for name in sorted(by_name)]
