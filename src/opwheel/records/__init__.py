"""The stored formats."""

from opwheel.records.build_record import RECORD_NAME, BuildRecord
from opwheel.records.plan import Build, Cell, Coordinates, Dropped, Plan
from opwheel.records.result import (
    PROOFS,
    BuildResult,
    CellResult,
    GpuRun,
    Proof,
    RecordedFinding,
    Status,
    WheelFile,
    read_results,
    result_path,
)

__all__ = [
    "PROOFS",
    "RECORD_NAME",
    "Build",
    "BuildRecord",
    "BuildResult",
    "Cell",
    "CellResult",
    "Coordinates",
    "Dropped",
    "GpuRun",
    "Plan",
    "Proof",
    "RecordedFinding",
    "Status",
    "WheelFile",
    "read_results",
    "result_path",
]
