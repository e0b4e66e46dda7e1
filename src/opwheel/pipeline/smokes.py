"""`opwheel smoke` for a plan: tries out the recorded wheels, and adds what it proves to their records."""

from collections.abc import Sequence

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.session import Progress, Session
from opwheel.records import Build, BuildResult


def run_smokes(session: Session, builds: Sequence[Build], gpu: bool, every: bool, named: bool) -> list[Progress]:
    """A build that has no wheel here is an error if it was `named`, and is passed over otherwise."""
    checks.smoke_script(session.project.matrix, session.project.root)
    wanted = [build for build in builds if build.toolkit or not gpu]
    results = [(build, wheelhouse.earlier_result(session.out, build)) for build in wanted]
    if not (results := [(build, result) for build, result in results if named or result]):
        raise UsageError(f"{session.out} holds no {'CUDA ' * gpu}wheel of this plan; run `opwheel build` first")
    (session.out / "logs").mkdir(parents=True, exist_ok=True)
    return [_smoke(session, build, result, gpu, every) for build, result in results]


def _smoke(session: Session, build: Build, earlier: BuildResult | None, gpu: bool, every: bool) -> Progress:
    progress = Progress.start(session, build)
    with progress.blaming(*session.project.plan.cells_of(build)):
        if earlier is None or earlier.wheel is None:
            raise CannotCheck(f"{session.out} holds no wheel of this build")
        if not wheelhouse.holds(session.out, earlier.wheel):
            raise WheelFault(f"{earlier.wheel.filename} is missing, or is not the file that was built and verified")
        recorded = {cell.id: cell for cell in earlier.cells}
        progress.wheel = earlier.wheel
        progress.cells = {cell: recorded.get(cell, unproven) for cell, unproven in progress.cells.items()}
        cells = checks.smoked_cells(session.project, build, every)
        checks.smoke_cells(progress, session.out / earlier.wheel.filename, cells, gpu)
        wheelhouse.amend(session.out, earlier, [progress.cells[cell.id] for cell in cells], gpu)
    return progress
