"""Smoke-tests a plan's wheels on another machine's GPU, all in one call, since each call is paid for."""

import time
from collections.abc import Sequence
from itertools import zip_longest

from opwheel import process
from opwheel.errors import CannotCheck
from opwheel.formats import Build, Cell
from opwheel.pipeline import checks
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.session import Session
from opwheel.plan import select_builds
from opwheel.smoke.remote.command import Via
from opwheel.smoke.remote.run import Trial, plan_trial, run_trials


def remote_builds(session: Session, globs: Sequence[str] | None) -> list[Build]:
    """Return the CUDA builds for one kind of Linux machine, which is x86_64 unless only Arm builds are wanted."""
    wanted = [build for build in select_builds(session.project.plan, globs) if build.toolkit]
    for system in ("linux-x86_64", "linux-aarch64"):
        chosen = [build for build in wanted if build.os == system]
        if chosen and len(chosen) < len(wanted):
            session.notice(f"trying the {len(chosen)} of {len(wanted)} CUDA builds that are for {system}")
        if chosen:
            return chosen
    raise CannotCheck("--via tries CUDA wheels for Linux, and none of these builds makes one")


def smoke_through(via: Via, session: Session, states: Sequence[BuildState], every: bool) -> None:
    rounds = [checks.rounds_of_smoke(state, gpu=True, every=every) for state in states]
    for cells_by_build in zip_longest(*rounds, fillvalue=()):
        planned = []
        for state, cells in zip(states, cells_by_build, strict=True):
            planned += [(state, cell, trial) for cell in cells if (trial := _trial_of(state, cell))]
        began = time.monotonic()
        outcomes = run_trials([trial for _, _, trial in planned], via, session.store, session.say)
        for (state, cell, trial), outcome in zip(planned, outcomes, strict=True):
            state.seconds["smoke"] = state.seconds.get("smoke", 0) + (time.monotonic() - began) / len(planned)
            with state.recording_errors(cell, check=trial.test.check, device="gpu"):
                outcome.raise_unless_ok()
                checks.record_pass(state, trial.test, cell, outcome)
            process.note(state.log, f"== smoke in {cell.id}, through {via.words[0]}: {outcome.problem or 'passed'}")


def _trial_of(state: BuildState, cell: Cell) -> Trial | None:
    """Return None, and record why, if the cell cannot be tried."""
    assert state.wheel
    session = state.session
    test = checks.smoke_test_of(state, session.out / state.wheel.filename, gpu=True)
    with state.recording_errors(cell, check=test.check, device="gpu"):
        checks.refuse_unresolved(cell)
        requires = [*cell.requires, *cell.gpu_requires]
        archs, store = state.build.gpu_archs, session.store
        trial = plan_trial(cell.id, test, cell.target, cell.framework_file, requires, archs, store, cell.companions)
        if (trial.hashes["wheel"], trial.hashes.get("script")) != (state.sha256, state.script):
            raise CannotCheck("the wheel or the script was changed meanwhile; run it again")
        return trial
    return None
