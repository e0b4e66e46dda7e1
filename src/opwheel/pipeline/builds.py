"""`opwheel build`: takes each build from its recipe to a proven wheel in the output folder."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from opwheel import process
from opwheel.build.conditions import Conditions
from opwheel.build.make import make_wheel
from opwheel.build.recipe import Recipe, make_recipe
from opwheel.build.sources import Sources, project_sources
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.resources import share_jobs, usable_jobs
from opwheel.pipeline.session import Progress, Session
from opwheel.records import Build, result_path
from opwheel.store.usage import drop_build_supplies, forget


def run_builds(session: Session, builds: Sequence[Build]) -> list[Progress]:
    """One build's failure does not stop the others."""
    project = session.project
    checks.smoke_script(project.matrix, project.root)
    sources = sources_of(session)
    at_once, jobs_each = share_jobs(
        jobs_of(session), 1 if session.low_disk else sum(build.resolved for build in builds)
    )
    (session.out / "logs").mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as downloader, ThreadPoolExecutor(at_once) as workers:
        try:
            return list(workers.map(lambda build: _run(session, build, sources, jobs_each, downloader), builds))
        finally:
            # After Ctrl-C, or with downloads under way for a build that has failed.
            with process.interrupting_all():
                workers.shutdown(cancel_futures=True)
                downloader.shutdown(cancel_futures=True)


def _run(session: Session, build: Build, sources: Sources, jobs: int, downloader: Executor) -> Progress:
    progress, cells = Progress.start(session, build), session.project.plan.cells_of(build)
    recipe = None
    with progress.blaming(*cells):
        recipe = recipe_of(progress, sources)
        progress.inputs, progress.checks = recipe.digest, checks.checks_digest(session, build)
        if _is_unchanged(progress):
            return progress
    with progress.blaming(*cells):
        wheelhouse.withdraw(session.out, build)
        progress.log.unlink(missing_ok=True)
        if recipe and progress.ok:
            _stages(progress, recipe, jobs, downloader)
    with progress.blaming(*cells):
        progress.result().write(result_path(session.out, build.id))
    return progress


def _stages(progress: Progress, recipe: Recipe, jobs: int, downloader: Executor) -> None:
    session, build = progress.session, progress.build
    wheel = _make(progress, recipe, jobs, lambda: downloader.submit(checks.prepare_ahead, session, build))
    if session.low_disk:
        drop_build_supplies(session.store.cache)
    checks.verify_cells(progress, wheel)
    if progress.ok and session.smoke:
        checks.smoke_cells(progress, wheel, checks.smoked_cells(session.project, build), at_once=jobs)
    if progress.ok:
        wheelhouse.deliver(session.out, wheel)
        progress.wheel = wheelhouse.describe(session.out / wheel.name)
    else:
        process.note(progress.log, f"the wheel that did not pass is {wheel}")


def sources_of(session: Session) -> Sources:
    return project_sources(session.project, skip=[session.out.resolve(), session.store.cache.root])


def jobs_of(session: Session) -> int:
    return session.jobs or usable_jobs(session.project.matrix.build.memory_per_job)


def conditions_of(progress: Progress, jobs: int, log: Path) -> Conditions:
    session = progress.session
    return Conditions(
        log, jobs, session.deadline, session.keep, progress.phase, session.say, session.notice, session.warn
    )


def recipe_of(progress: Progress, sources: Sources) -> Recipe:
    session = progress.session
    recipe = make_recipe(session.project, progress.build, sources, session.builder, session.store.offline)
    for notice in recipe.notices:
        session.notice(notice)
    progress.builder = recipe.builder
    return recipe


def _is_unchanged(progress: Progress) -> bool:
    session = progress.session
    earlier = wheelhouse.earlier_result(session.out, progress.build)
    if session.keep or not earlier or not earlier.wheel or earlier.status != "ok":
        return False
    if (earlier.inputs, earlier.checks) != (progress.inputs, progress.checks):
        return False
    if wheelhouse.holds(session.out, earlier.wheel):
        progress.unchanged, progress.wheel = True, earlier.wheel
        progress.cells = {cell.id: cell for cell in earlier.cells}
    return progress.unchanged


def _make(progress: Progress, recipe: Recipe, jobs: int, on_supplied: Callable[[], object]) -> Path:
    """The stamped wheel, in the cache: a run that is killed while checking it need not compile again."""
    session, cache = progress.session, progress.session.store.cache
    conditions = conditions_of(progress, jobs, progress.log)
    if session.keep:
        forget(cache, cache.root / "built" / recipe.digest)
    folder = cache.folder(
        "built", recipe.digest, lambda out: make_wheel(recipe, session.store, conditions, out, on_supplied)
    )
    for cell in session.project.plan.cells_of(progress.build):
        progress.update(cell, proof="built")
    return next(folder.glob("*.whl"))
