"""`opwheel smoke` for a plan: tries out the recorded wheels, and adds what it proves to their records."""

from collections.abc import Sequence

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats import Build, BuildResult
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.progress import Progress
from opwheel.pipeline.session import Session


def run_smokes(session: Session, builds: Sequence[Build], gpu: bool, every: bool, named: bool) -> list[Progress]:
    """A build that has no wheel here is an error if it was `named`, and is passed over otherwise."""
    checks.smoke_script(session.project.matrix, session.project.root)
    wanted = [build for build in builds if build.toolkit or not gpu]
    results = [(build, wheelhouse.stored_result(session.out, build)) for build in wanted]
    if not (results := [(build, result) for build, result in results if named or result]):
        raise UsageError(
            f"{session.out} holds no {'CUDA ' if gpu else ''}wheel of this plan; run `opwheel build` first"
        )
    (session.out / "logs").mkdir(parents=True, exist_ok=True)
    return [_smoke(session, build, result, gpu, every) for build, result in results]


def _smoke(session: Session, build: Build, earlier: BuildResult | None, gpu: bool, every: bool) -> Progress:
    progress = Progress(session, build, script=checks.script_digest(session.project))
    with progress.blaming(*progress.planned):
        if earlier is None or earlier.wheel is None:
            raise CannotCheck(f"{session.out} holds no wheel of this build")
        if not wheelhouse.holds(session.out, earlier.wheel):
            raise WheelFault(f"{earlier.wheel.filename} is missing, or is not the file that was built and verified")
        progress.take_over(earlier)
        checks.smoke_what_is_needed(progress, session.out / earlier.wheel.filename, gpu=gpu, every=every)
        wheelhouse.add_evidence(session.out, build.id, progress.runs)
    return progress
