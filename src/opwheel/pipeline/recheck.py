"""Puts a wheel that is already published to the checks of a build, for cells that have come since."""

from opwheel.formats import BuildResult, result_path
from opwheel.pipeline import checks
from opwheel.pipeline.progress import Progress
from opwheel.pipeline.session import Session


def recheck(session: Session, earlier: BuildResult) -> Progress:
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
