"""The verify and smoke stages of one build."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from opwheel import process
from opwheel.cache import Store, key_of
from opwheel.errors import CannotCheck, OpwheelError, UsageError, WheelFault
from opwheel.files import sha256_of
from opwheel.formats import Build, Cell
from opwheel.matrix import Matrix
from opwheel.own_code import code_digest
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.session import Session
from opwheel.plan import Project
from opwheel.plan.smoke_cells import covering_both_axes, ends
from opwheel.smoke.environment import clean_environment
from opwheel.smoke.run import SmokeResult, SmokeTest, run_in_clean
from opwheel.verify import Policy, Result, read_ahead, verify_wheel

_DAY = 24 * 3600


def smoke_script(matrix: Matrix, root: Path, gpu: bool = True) -> Path | None:
    name = matrix.smoke.script_on("gpu" if gpu else "cpu")
    if not name:
        return None
    script = root / name
    if not script.is_file():
        raise UsageError(f"smoke: {script} does not exist")
    return script


def script_digest(project: Project) -> str | None:
    script = smoke_script(project.matrix, project.root)
    return sha256_of(script) if script else None


def refuse_edited(script: Path | None, digest: str | None) -> None:
    """Refuses a run whose script has changed, since evidence names the script by its digest from before the run."""
    if script and (not script.is_file() or sha256_of(script) != digest):
        raise CannotCheck(f"{script.name} was changed while it ran, so the run proves nothing; run it again")


def smoked_cells(project: Project, build: Build, every: bool = False, gpu: bool = False) -> list[Cell]:
    cells = project.plan.cells_of(build)
    if every or project.matrix.smoke.cells == "all":
        return cells
    return ends(cells) if gpu or project.matrix.smoke.cells == "ends" else covering_both_axes(cells)


def checks_digest(session: Session, build: Build) -> str:
    """Hashes all that decides the checks, so that a wheel need not go through equal ones again."""
    project = session.project
    return key_of(
        code_digest("wheel", "verify", "smoke", "portable"),
        [(cell.id, cell.framework_file, cell.requires) for cell in project.plan.cells_of(build)],
        project.matrix.verify.model_dump(),
        session.smokes(build) and [project.matrix.smoke.model_dump(), script_digest(project)],
    )


def verify_in(session: Session, build: Build, cell: Cell, wheel: Path) -> Result:
    matrix = session.project.matrix
    policy = Policy.from_matrix(matrix, build.framework, build.gpu_archs, expects_cuda=bool(build.toolkit))
    return verify_wheel(wheel, cell.framework_file, cell.target, session.store, policy, variant=build.local_version)


def verify_cells(state: BuildState, wheel: Path) -> None:
    for cell in state.planned:
        with state.phase("verify"), state.recording_errors(cell, check="verify"):
            result = verify_in(state.session, state.build, cell, wheel)
            state.verified.append(result)
            errors = [finding for finding in result.findings if finding.blocks]
            for finding in errors:
                process.note(state.log, f"{cell.id}: {finding.code}: {finding.file}: {finding.message}")
            if errors:
                raise WheelFault(f"verify: {', '.join(dict.fromkeys(finding.code for finding in errors))}")
            state.record(cell, "verify", "ok")


def rounds_of_smoke(state: BuildState, gpu: bool, every: bool) -> Iterator[list[Cell]]:
    """Yields the cells that stand for the others, and then the rest if the wheel has failed in one of those."""
    failures = state.result().failures
    unlinked = {failure.cell for failure in failures if failure.check == "verify"}

    def worth_trying(wanted: Sequence[Cell]) -> list[Cell]:
        if not all(cell.optional or state.has_passed(cell) for cell in state.planned):
            return []
        return [cell for cell in wanted if state.has_passed(cell) and cell.id not in unlinked]

    first = smoked_cells(state.session.project, state.build, every or bool(failures), gpu)
    yield worth_trying(first)
    if any(run.outcome == "failed" for run in state.runs):
        yield worth_trying([cell for cell in state.planned if cell not in first])


def smoke_needed_cells(
    state: BuildState, wheel: Path, gpu: bool = False, every: bool = False, at_once: int = 1
) -> None:
    for cells in filter(None, rounds_of_smoke(state, gpu, every)):
        smoke_cells(state, wheel, cells, gpu, at_once)


def smoke_cells(state: BuildState, wheel: Path, cells: Sequence[Cell], gpu: bool, at_once: int) -> None:
    session = state.session
    test = smoke_test_of(state, wheel, gpu)
    script = script_digest(session.project)
    if script != state.script:  # it was edited while the compiler ran
        state.script, state.checks = script, None
    recording_errors = state.recording_errors(*cells, check=test.check, device=test.device)
    with state.phase("smoke"), recording_errors, session.store.cache.scratch() as logs:
        with ThreadPoolExecutor(1 if session.low_disk else at_once) as pool:
            try:
                list(pool.map(lambda cell: _smoke_cell(state, test, cell, logs / cell.id), cells))
            except KeyboardInterrupt:
                with process.interrupting_all():
                    pool.shutdown(cancel_futures=True)
                raise
        # Failures come last, since a report shows the end of the log.
        for cell in sorted(cells, key=lambda cell: not state.has_passed(cell)):
            if (logs / cell.id).exists():
                text = (logs / cell.id).read_text(encoding="utf-8", errors="replace")
                process.note(state.log, f"== smoke in {cell.id}\n{text}")


def smoke_in(session: Session, test: SmokeTest, cell: Cell, log: Path) -> SmokeResult:
    session.make_room_for(cell)
    requires = [*cell.requires, *(cell.gpu_requires if test.gpu else ())]
    store, python = session.store, cell.target.python
    with clean_environment(store, python, cell.framework_file, requires, log, cell.companions) as environment:
        outcome = run_in_clean(test, environment)
        outcome.raise_unless_ok()
        return outcome


def _smoke_cell(state: BuildState, test: SmokeTest, cell: Cell, log: Path) -> None:
    with state.recording_errors(cell, check=test.check, device=test.device):
        refuse_unresolved(cell)
        record_pass(state, test, cell, smoke_in(state.session, test, cell, log))


def refuse_unresolved(cell: Cell) -> None:
    if not cell.resolved:
        raise CannotCheck(f"{cell.variant} is unresolved: {cell.note}")


def record_pass(state: BuildState, test: SmokeTest, cell: Cell, outcome: SmokeResult) -> None:
    refuse_edited(test.script, state.script)
    state.record(cell, outcome.check_of(test), "ok", test.device, **outcome.details_of(test))
    for module in outcome.deferred:
        state.session.notice(f"`import {module}` needs a GPU, so it is left to `opwheel smoke --gpu`")


def smoke_test_of(state: BuildState, wheel: Path, gpu: bool) -> SmokeTest:
    project, build = state.session.project, state.build
    settings = project.matrix.smoke
    if gpu:
        deferred = chain.from_iterable(run.deferred for run in state.earlier if run.sha256 == state.sha256)
        settings = settings.model_copy(update={"gpu_imports": (*settings.gpu_imports, *deferred)})
    script = smoke_script(project.matrix, project.root, gpu)
    optional, variant = project.matrix.verify.optional, build.local_version if state.merged_from else None
    return SmokeTest(wheel, build.framework, settings, script, gpu, optional, build.toolkit, variant)


def prefetch_for_checks(session: Session, build: Build) -> None:
    """Fills the caches of the checks while the compiler runs. If this fails, they will fail and say why."""
    if session.low_disk:
        return
    store = session.store
    smoked = smoked_cells(session.project, build) if session.smokes(build) else []
    settings = session.project.matrix.smoke
    with suppress(OpwheelError, OSError):
        for cell in smoked:
            requires = [*cell.requires, *(settings.requires if settings.script_on("cpu") else ())]
            key = key_of(cell.framework_file, cell.python, requires)
            store.cache.remember("downloaded", key, partial(_download_environment, store, cell, requires), _DAY)
        for cell in session.project.plan.cells_of(build):
            if cell.framework_file:
                read_ahead(cell.framework_file, cell.target, store)


def _download_environment(store: Store, cell: Cell, requires: list[str]) -> None:
    python = cell.target.python
    with (
        store.cache.scratch() as logs,
        clean_environment(store, python, cell.framework_file, requires, logs / "log", cell.companions),
    ):
        pass
