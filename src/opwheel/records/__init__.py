"""The stored formats."""

from opwheel.records.build_record import RECORD_NAME, BuildRecord
from opwheel.records.manifest import MANIFEST_NAME, Manifest, ReleasedCell, ReleasedWheel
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
    "MANIFEST_NAME",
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
    "Manifest",
    "Plan",
    "Proof",
    "RecordedFinding",
    "ReleasedCell",
    "ReleasedWheel",
    "Status",
    "WheelFile",
    "read_results",
    "result_path",
]
