"""Runs checks on wheels that an earlier run built, and adds the results to their records."""

from collections.abc import Sequence

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats import Build, BuildResult, result_path
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.remote_smoke import smoke_through
from opwheel.pipeline.session import Session
from opwheel.plan.pyproject import project_name
from opwheel.release.destinations.published import destination_at
from opwheel.release.gate.checkout import Checkout
from opwheel.smoke.remote.command import Via


def recheck_published(session: Session, builds: Sequence[Build]) -> list[BuildState]:
    """For an addition by hand, fetches and checks the wheels that the release has, which are never built again."""
    plan = session.project.plan
    if not (plan.published_at and plan.tag):
        return []
    if plan.commit and Checkout(session.project).head != plan.commit:
        raise UsageError(f"{plan.tag} is of another commit; run `git switch --detach {plan.commit[:12]}` first")
    published = destination_at(plan.published_at).find(plan.tag, project_name(session.project.package_dir))
    if published is None:
        raise UsageError(f"{plan.published_at} no longer has the release {plan.tag}")
    return [recheck(session, result) for result in published.take(plan, builds, session.out)]


def recheck(session: Session, earlier: BuildResult) -> BuildState:
    """Checks a published wheel in the cells that have come since."""
    assert earlier.wheel
    build = next(build for build in session.project.plan.builds if build.id == earlier.build)
    state = BuildState(session, build, script=checks.script_digest(session.project))
    state.resume_from(earlier)
    state.log.parent.mkdir(parents=True, exist_ok=True)
    wheel = session.out / earlier.wheel.filename
    checks.verify_cells(state, wheel)
    if session.smokes(build):
        checks.smoke_needed_cells(state, wheel)
    state.result().write(result_path(session.out, build.id))
    return state


def run_smokes(
    session: Session, builds: Sequence[Build], gpu: bool, every: bool, named: bool, via: Via | None = None
) -> list[BuildState]:
    """Runs `opwheel smoke` for a plan. A build without a wheel is an error only if it was `named`."""
    checks.smoke_script(session.project.matrix, session.project.root)
    wanted = [build for build in builds if build.toolkit or not gpu]
    results = [(build, wheelhouse.stored_result(session.out, build)) for build in wanted]
    results = [(build, result) for build, result in results if named or result]
    if not results:
        kind = "CUDA wheel" if gpu else "wheel"
        raise UsageError(f"{session.out} holds no {kind} of this plan; run `opwheel build` first")
    (session.out / "logs").mkdir(parents=True, exist_ok=True)
    states = [_resumed(session, build, result) for build, result in results]
    ready = [state for state in states if state.wheel]
    if via:
        smoke_through(via, session, ready, every)
    for state in ready:
        with state.recording_errors(*state.planned):
            if state.wheel and not via:
                checks.smoke_needed_cells(state, session.out / state.wheel.filename, gpu=gpu, every=every)
            wheelhouse.add_evidence(session.out, state.build.id, state.runs)
    return states


def _resumed(session: Session, build: Build, earlier: BuildResult | None) -> BuildState:
    """The state has a wheel only if the folder holds the one of the record."""
    state = BuildState(session, build, script=checks.script_digest(session.project))
    with state.recording_errors(*state.planned):
        if earlier is None or earlier.wheel is None:
            raise CannotCheck(f"{session.out} holds no wheel of this build")
        if not wheelhouse.holds(session.out, earlier.wheel):
            raise WheelFault(f"{earlier.wheel.filename} is missing, or is not the file that was built and verified")
        state.resume_from(earlier)
    return state
