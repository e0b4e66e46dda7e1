"""The record that each build leaves beside its wheel: which bytes were made, and how far each cell was proven."""

from pathlib import Path
from typing import Literal

from opwheel.records.stored import Frozen, Stored

Proof = Literal["built", "links", "cpu", "gpu"]
PROOFS: tuple[Proof, ...] = ("built", "links", "cpu", "gpu")  # weakest first; cpu and gpu mean "ran on"
Status = Literal["ok", "failed", "unchecked"]


class WheelFile(Frozen):
    filename: str
    sha256: str
    size: int


class GpuRun(Frozen):
    name: str
    capability: str
    driver: str
    framework_version: str


class RecordedFinding(Frozen):
    code: str
    severity: str
    file: str
    message: str
    remedy: str
    waived: str | None = None


class CellResult(Frozen):
    id: str
    proof: Proof | None = None  # None: there is no wheel
    status: Status = "ok"  # of the last check that was tried
    problem: str | None = None
    gpu: GpuRun | None = None
    framework_version: str | None = None  # the release that the plan had for this cell
    smoked_on: Literal["cpu", "gpu"] | None = None  # where `smoke` gave that status


class BuildResult(Stored):
    kind = "build result"

    build: str
    wheel: WheelFile | None = None
    cells: tuple[CellResult, ...]
    findings: tuple[RecordedFinding, ...] = ()
    builder: str | None = None  # cibuildwheel or host
    seconds: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    inputs: str | None = None  # a digest of all that the wheel was made from
    checks: str | None = None  # and of all that it was checked against

    @property
    def status(self) -> Status:
        statuses = {cell.status for cell in self.cells}
        return "failed" if "failed" in statuses else "unchecked" if "unchecked" in statuses else "ok"


def result_path(wheelhouse: Path, build: str) -> Path:
    return wheelhouse / "records" / f"{build}.json"


def read_results(wheelhouse: Path) -> list[BuildResult]:
    return [BuildResult.read(path) for path in sorted(wheelhouse.glob("records/*.json"))]
