"""Puts a wheel that this run has not built to the checks of a build."""

from pathlib import Path

from opwheel.errors import WheelFault
from opwheel.formats import BuildRecord, BuildResult, result_path
from opwheel.model.platform import Platform
from opwheel.pipeline import checks
from opwheel.pipeline.progress import Progress
from opwheel.pipeline.session import Session
from opwheel.wheel import WheelArchive


def recheck(session: Session, earlier: BuildResult) -> Progress:
    """A published one, for cells that have come since."""
    assert earlier.wheel
    build = next(build for build in session.project.plan.builds if build.id == earlier.build)
    progress = Progress(session, build, script=checks.script_digest(session.project))
    progress.take_over(earlier)
    progress.log.parent.mkdir(parents=True, exist_ok=True)
    wheel = session.out / earlier.wheel.filename
    checks.verify_cells(progress, wheel)
    checks.smoke_what_is_needed(progress, wheel)
    progress.result().write(result_path(session.out, build.id))
    return progress


def smoke_for_pypi(session: Session, wheel: Path) -> Progress | None:
    """One that was stamped again without its local version, in a cell of its variant. None if it is for another OS."""
    project = session.project
    with WheelArchive(wheel) as archive:
        record = BuildRecord.of_wheel(archive)
    build = next((build for build in project.plan.builds if record and build.id == record.build), None)
    if build is None:
        raise WheelFault(f"{wheel.name} is of no build of this plan")
    if build.platform != Platform.host():
        return None
    cells = [cell for cell in project.plan.cells_of(build) if cell.variant == project.matrix.release.pypi.variant]
    progress = Progress(session, build, script=checks.script_digest(project))
    progress.log.parent.mkdir(parents=True, exist_ok=True)
    checks.smoke_cells(progress, wheel, cells[-1:], gpu=False, at_once=1)
    return progress
