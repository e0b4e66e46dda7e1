"""The verify and smoke stages of one build."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from opwheel import process
from opwheel.errors import CannotCheck, OpwheelError, UsageError, WheelFault
from opwheel.files import sha256_of
from opwheel.matrix import Matrix
from opwheel.own_code import code_digest
from opwheel.pipeline.session import Progress, Session
from opwheel.plan import Project
from opwheel.records import Build, Cell
from opwheel.smoke import Trial, clean_environment, run_probe
from opwheel.store import key_of
from opwheel.store.usage import drop_downloads
from opwheel.verify import Policy, read_ahead, verify_wheel

_DAY = 24 * 3600


def smoke_script(matrix: Matrix, root: Path) -> Path | None:
    if (script := matrix.smoke.script) and not (root / script).is_file():
        raise UsageError(f"smoke: {root / script} does not exist")
    return root / script if script else None


def smoked_cells(project: Project, build: Build, every: bool = False) -> list[Cell]:
    cells = project.plan.cells_of(build)
    return cells if every or project.matrix.smoke.cells == "all" or len(cells) < 3 else [cells[0], cells[-1]]


def checks_digest(session: Session, build: Build) -> str:
    """Equal digests put the same wheel to the same checks."""
    project = session.project
    script = smoke_script(project.matrix, project.root)
    return key_of(
        code_digest("binary", "verify", "smoke"),
        [(cell.id, cell.framework_file, cell.requires) for cell in project.plan.cells_of(build)],
        project.matrix.verify.model_dump(),
        session.smoke and [project.matrix.smoke.model_dump(), script and sha256_of(script)],
    )


def verify_cells(progress: Progress, wheel: Path) -> None:
    project, build = progress.session.project, progress.build
    policy = Policy.from_matrix(project.matrix, build.framework, build.gpu_archs, expects_cuda=bool(build.toolkit))
    for cell in project.plan.cells_of(build):
        with progress.phase("verify"), progress.blaming(cell):
            result = verify_wheel(wheel, cell.framework_file, cell.target, progress.session.store, policy)
            progress.verified.append(result)
            errors = [finding for finding in result.findings if finding.blocks]
            for finding in errors:
                process.note(progress.log, f"{cell.id}: {finding.code}: {finding.file}: {finding.message}")
            if errors:
                raise WheelFault(f"verify: {', '.join(dict.fromkeys(finding.code for finding in errors))}")
            progress.update(cell, proof="links")


def smoke_cells(progress: Progress, wheel: Path, cells: Sequence[Cell], gpu: bool = False, at_once: int = 1) -> None:
    session = progress.session
    trial = trial_of(session.project, progress.build, wheel, gpu)
    with progress.phase("smoke"), progress.blaming(*cells), session.store.cache.scratch() as logs:
        with ThreadPoolExecutor(1 if session.low_disk else at_once) as pool:
            try:
                list(pool.map(lambda cell: _smoke_cell(progress, trial, cell, logs / cell.id), cells))
            except KeyboardInterrupt:
                with process.interrupting_all():
                    pool.shutdown(cancel_futures=True)
                raise
        # Failures come last, since a report shows the end of the log.
        for cell in sorted(cells, key=lambda cell: progress.cells[cell.id].status != "ok"):
            if (logs / cell.id).exists():
                text = (logs / cell.id).read_text(encoding="utf-8", errors="replace")
                process.note(progress.log, f"== smoke in {cell.id}\n{text}")


def _smoke_cell(progress: Progress, trial: Trial, cell: Cell, log: Path) -> None:
    session = progress.session
    with progress.blaming(cell):
        if cell.framework_file is None:
            raise CannotCheck(f"{cell.variant} is unresolved: {cell.note}")
        if session.low_disk:
            drop_downloads(session.store.cache)
        requires = _requires(session.project, cell, trial.gpu)
        with clean_environment(session.store, cell.target.python, cell.framework_file, requires, log) as environment:
            environment.install(trial.wheel)
            outcome = run_probe(trial, environment.python, session.store, log, environment.bytecode)
            progress.cells[cell.id] = outcome.added_to(progress.cells[cell.id])


def trial_of(project: Project, build: Build, wheel: Path, gpu: bool) -> Trial:
    matrix = project.matrix
    script = smoke_script(matrix, project.root)
    return Trial(wheel, build.framework, script, gpu, matrix.verify.optional, matrix.smoke.timeout, build.toolkit)


def prepare_ahead(session: Session, build: Build) -> None:
    """Fill the caches that the checks will use, while the compiler runs. If this fails, they will fail and say why."""
    if session.low_disk:
        return
    store, smoked = session.store, smoked_cells(session.project, build) if session.smoke else []
    with suppress(OpwheelError, OSError):
        for cell in smoked:
            key = key_of(cell.framework_file, cell.python, _requires(session.project, cell, gpu=False))
            store.cache.remember("downloaded", key, partial(_download_environment, session, cell), _DAY)
        for cell in session.project.plan.cells_of(build):
            assert cell.framework_file
            read_ahead(cell.framework_file, cell.target, store)


def _download_environment(session: Session, cell: Cell) -> None:
    assert cell.framework_file
    requires = _requires(session.project, cell, gpu=False)
    with (
        session.store.cache.scratch() as logs,
        clean_environment(session.store, cell.target.python, cell.framework_file, requires, logs / "log"),
    ):
        pass


def _requires(project: Project, cell: Cell, gpu: bool) -> list[str]:
    return [*cell.requires, *(cell.gpu_requires if gpu else ()), *project.matrix.smoke.requires]
