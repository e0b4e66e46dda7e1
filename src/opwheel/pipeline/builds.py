"""`opwheel build`: takes each build from its recipe to a proven wheel in the output folder."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from opwheel import process
from opwheel.build.dependencies import new_releases
from opwheel.build.job import BuildContext
from opwheel.build.recipe import Recipe
from opwheel.build.sources.file_access import changed_by_the_build
from opwheel.build.sources.snapshot import Snapshot
from opwheel.build.wheel import access_in, build_wheel, compilation_in
from opwheel.cache import key_of
from opwheel.cache.usage import remove_entry
from opwheel.files import sha256_of
from opwheel.formats import Build, BuildResult
from opwheel.formats.compilation import Compilation
from opwheel.formats.origin import FileAccess
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.session import Session, share_jobs
from opwheel.plan.kernel_groups import WAVES, wave_by_build
from opwheel.repair.stamp import has_origin, restamp_origin
from opwheel.wheel import WheelArchive
from opwheel.wheel.device_code_size import packed_device_code

T = TypeVar("T")


def run_builds(session: Session, builds: Sequence[Build]) -> list[BuildState]:
    """Runs the builds in waves, so that some can reuse the kernels of others. A failure stops no other build."""
    project = session.project
    checks.smoke_script(project.matrix, project.root)
    waves = wave_by_build(project.matrix, builds)
    done: dict[str, BuildState] = {}
    with session.snapshot() as snapshot:
        session.make_out()
        for wave in WAVES:
            runs = _run_together(session, [build for build in builds if waves[build.id] == wave], snapshot)
            done |= {run.build.id: run for run in runs}
    return [done[build.id] for build in builds]


def _run_together(session: Session, builds: Sequence[Build], snapshot: Snapshot) -> list[BuildState]:
    if not builds:
        return []
    most_at_once = 1 if session.low_disk else sum(build.resolved for build in builds)
    at_once, jobs_each = share_jobs(session.total_jobs(), most_at_once)
    with ThreadPoolExecutor(1) as downloader, ThreadPoolExecutor(at_once) as workers:
        try:
            return list(workers.map(lambda build: _run(session, build, snapshot, jobs_each, downloader), builds))
        finally:
            # After Ctrl-C, or with downloads under way for a build that has failed.
            with process.interrupting_all():
                workers.shutdown(cancel_futures=True)
                downloader.shutdown(cancel_futures=True)


def _run(session: Session, build: Build, snapshot: Snapshot, jobs: int, downloader: Executor) -> BuildState:
    earlier = wheelhouse.earlier_result(session.out, build)
    state = BuildState(session, build, earlier.runs if earlier else ())
    with state.recording_errors(*state.planned):
        state.script = checks.script_digest(session.project)
        recipe = state.recipe(snapshot.sources)
        state.origin = snapshot.origin_of(recipe)
        state.inputs, state.checks = recipe.digest, checks.checks_digest(session, build)
        if earlier and _is_unchanged(state, recipe, earlier):
            state.resume_from(earlier)
            state.unchanged = True
            return state
        state.log.unlink(missing_ok=True)
        _build_and_check(state, recipe, earlier, jobs, downloader)
    with state.recording_errors(*state.planned):
        wheelhouse.write_record(session.out, earlier, state.result(), state.runs)
    return state


def _build_and_check(
    state: BuildState, recipe: Recipe, earlier: BuildResult | None, jobs: int, downloader: Executor
) -> None:
    session, build = state.session, state.build
    session.make_room_for(recipe.cell)
    wheel = _cached_wheel(state, recipe, jobs, lambda: downloader.submit(checks.prefetch_for_checks, session, build))
    if earlier and earlier.inputs == state.inputs:
        state.inherit_failures(earlier)
    checks.verify_cells(state, wheel)
    if session.smokes(build):
        checks.smoke_needed_cells(state, wheel, at_once=jobs)
    if _is_deliverable(state):
        wheelhouse.deliver(session.out, wheel)
        state.wheel = wheelhouse.describe(session.out / wheel.name)
        if build.toolkit and build.platform.system == "linux":
            with WheelArchive(wheel) as archive:
                state.device_code = packed_device_code(archive)
    else:
        process.note(state.log, f"the wheel that did not pass is {wheel}")


def _is_deliverable(state: BuildState) -> bool:
    """Tells whether every required cell has passed.

    A failure on a GPU withholds nothing, since only a run of this very file can clear it.
    """
    result = state.result()
    at_fault = {failure.cell for failure in result.failures if failure.device != "gpu"}
    good = [cell for cell in state.planned if state.has_passed(cell) and cell.id not in at_fault]
    return bool(good) and all(cell.optional or cell in good for cell in state.planned)


def _is_unchanged(state: BuildState, recipe: Recipe, earlier: BuildResult) -> bool:
    if not earlier.wheel or not earlier.origin or earlier.status != "ok":
        return False
    if (earlier.inputs, earlier.checks) != (state.inputs, state.checks):
        return False
    if replace(earlier.origin, access=FileAccess()) != state.origin:
        return False
    is_there = wheelhouse.holds(state.session.out, earlier.wheel)
    return is_there and _is_reusable(state, recipe, earlier.compilation, earlier.origin.access)


def _is_reusable(state: BuildState, recipe: Recipe, compilation: Compilation | None, access: FileAccess) -> bool:
    """Tells whether a wheel that was made from the same inputs can be used again."""
    session = state.session
    if session.keep or session.audit:
        return False
    if access.read_outside:
        # They may have changed, and a new file may now come before one of them on the include path.
        session.notice(f"building again, since the build reads {min(access.read_outside)}, outside its sources")
        return False
    released = new_releases(recipe, session.store, compilation.requirements) if compilation else []
    if released:
        session.notice(f"building again, with the newer {', '.join(released)}")
    return not released


def _cached_wheel(state: BuildState, recipe: Recipe, jobs: int, on_downloaded: Callable[[], object]) -> Path:
    """Builds the wheel into the cache, so that a run which is killed while checking it need not compile again."""
    session, cache = state.session, state.session.store.cache
    context = state.context(jobs, state.log)
    origin = state.origin
    assert origin
    stored = cache.existing_folder("built", recipe.digest)
    if stored and not _is_reusable(state, recipe, compilation_in(stored), access_in(stored)):
        remove_entry(cache, stored)
    folder = cache.folder("built", recipe.digest, lambda out: build_wheel(recipe, origin, context, out, on_downloaded))
    state.compilation = compilation_in(folder)
    state.origin = replace(origin, access=access_in(folder))
    if state.origin.access.changed:
        session.warn(changed_by_the_build(state.origin.access.changed))
    wheel = compiled = next(folder.glob("*.whl"))
    if not has_origin(compiled, origin):  # another commit had the same sources
        with state.phase("stamp"):
            key = key_of(sha256_of(compiled), origin.commit, origin.dirty)
            wheel = cache.folder("built", key, lambda out: restamp_origin(compiled, out, origin)) / compiled.name
    state.sha256 = sha256_of(wheel)
    for cell in state.planned:
        state.record(cell, "build", "ok")
    return wheel


@dataclass(frozen=True)
class PartialBuild(Generic[T]):
    state: BuildState  # holds the error, if the script could not be run
    outcome: T | None
    log: Path
    seconds: float


def run_partial_builds(
    session: Session, builds: Sequence[Build], name: str, run: Callable[[Recipe, BuildContext], T]
) -> list[PartialBuild[T]]:
    """Runs `--check` or `--shard`, which leave no wheel. The output folder gets only their logs."""
    passes = []
    with session.snapshot() as snapshot:
        session.make_out()
        for build in builds:
            state, outcome = BuildState(session, build), None
            log = session.out / "logs" / f"{build.id}.{name}.log"
            log.unlink(missing_ok=True)
            began = time.monotonic()
            with state.recording_errors(*state.planned):
                recipe = state.recipe(snapshot.sources)
                session.make_room_for(recipe.cell)
                outcome = run(recipe, state.context(session.total_jobs(), log))
            passes.append(PartialBuild(state, outcome, log, time.monotonic() - began))
    return passes
