"""The output folder, which only ever holds whole wheels that passed their checks."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from opwheel.errors import UsageError
from opwheel.files import replacing, sha256_of
from opwheel.records import Build, BuildResult, CellResult, WheelFile, result_path


def describe(wheel: Path) -> WheelFile:
    return WheelFile(filename=wheel.name, sha256=sha256_of(wheel), size=wheel.stat().st_size)


def earlier_result(out: Path, build: Build) -> BuildResult | None:
    try:
        return BuildResult.read(result_path(out, build.id))
    except (FileNotFoundError, UsageError):
        return None


def holds(out: Path, wheel: WheelFile) -> bool:
    return (out / wheel.filename).is_file() and describe(out / wheel.filename) == wheel


def withdraw(out: Path, build: Build) -> None:
    """Remove what an earlier run left for this build, so that it cannot pass for the new result."""
    earlier = earlier_result(out, build)
    if earlier and earlier.wheel:
        (out / Path(earlier.wheel.filename).name).unlink(missing_ok=True)
    result_path(out, build.id).unlink(missing_ok=True)


def deliver(out: Path, wheel: Path) -> None:
    with replacing(out / wheel.name) as partial:
        shutil.copyfile(wheel, partial)


def amend(out: Path, result: BuildResult, smoked: Iterable[CellResult], gpu: bool) -> None:
    changed = {cell.id: cell.model_copy(update={"smoked_on": "gpu" if gpu else "cpu"}) for cell in smoked}
    merged = tuple(_later(cell, changed.get(cell.id, cell)) for cell in result.cells)
    result.model_copy(update={"cells": merged}).write(result_path(out, result.build))


def _later(earlier: CellResult, later: CellResult) -> CellResult:
    """A failure stands until the same check has been made again."""
    is_same_check = later.smoked_on == earlier.smoked_on and later.status != "unchecked"
    return earlier if earlier.status == "failed" and not is_same_check else later
