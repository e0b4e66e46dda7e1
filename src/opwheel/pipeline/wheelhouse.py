"""The output folder, which only ever holds whole wheels that passed their checks."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opwheel.errors import UsageError
from opwheel.files import replacing, sha256_of
from opwheel.formats import Build, BuildResult, WheelFile, result_path
from opwheel.model.evidence import CheckRun


def describe(wheel: Path) -> WheelFile:
    return WheelFile(filename=wheel.name, sha256=sha256_of(wheel), size=wheel.stat().st_size)


def stored_result(out: Path, build: Build) -> BuildResult | None:
    path = result_path(out, build.id)
    return BuildResult.read(path) if path.exists() else None


def earlier_result(out: Path, build: Build) -> BuildResult | None:
    """A damaged record only means that the build runs again."""
    try:
        return stored_result(out, build)
    except UsageError:
        return None


def holds(out: Path, wheel: WheelFile) -> bool:
    return (out / wheel.filename).is_file() and describe(out / wheel.filename) == wheel


def settle(out: Path, earlier: BuildResult | None, result: BuildResult, runs: Sequence[CheckRun]) -> None:
    """Write a build's record. `runs` are the checks that this run made."""
    is_inconclusive = result.wheel is None and not any(run.outcome == "failed" for run in runs)
    if earlier and earlier.wheel and is_inconclusive:  # an index that is down must not cost a good wheel
        return
    result.write(result_path(out, result.build))
    if earlier and earlier.wheel and earlier.wheel.filename != (result.wheel and result.wheel.filename):
        (out / Path(earlier.wheel.filename).name).unlink(missing_ok=True)


def deliver(out: Path, wheel: Path) -> None:
    with replacing(out / wheel.name) as partial:
        shutil.copyfile(wheel, partial)


def add_evidence(out: Path, build: str, runs: Sequence[CheckRun]) -> BuildResult:
    """The record is read again, since another command may have added to it meanwhile."""
    result = BuildResult.read(result_path(out, build))
    script = next((run.script for run in runs if run.script), result.script)
    result = replace(result, script=script).with_runs(runs)
    result.write(result_path(out, build))
    return result
