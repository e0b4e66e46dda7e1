"""Puts a wheel that is already published to the checks of a build, for cells that have come since."""

from opwheel.pipeline import checks
from opwheel.pipeline.session import Progress, Session
from opwheel.records import BuildResult, result_path


def recheck(session: Session, earlier: BuildResult) -> Progress:
    assert earlier.wheel
    build = next(build for build in session.project.plan.builds if build.id == earlier.build)
    progress = Progress(session, build, {cell.id: cell for cell in earlier.cells}, earlier.wheel, earlier.builder)
    progress.log.parent.mkdir(parents=True, exist_ok=True)
    checks.verify_cells(progress, wheel := session.out / earlier.wheel.filename)
    if progress.ok:
        checks.smoke_cells(progress, wheel, checks.smoked_cells(session.project, build))
    progress.result().write(result_path(session.out, build.id))
    return progress
