"""Judges each cell by the records alone: is there a wheel, and was it proven as far as the matrix demands?"""

from collections.abc import Iterable
from dataclasses import dataclass

from opwheel.ci.jobs import gpu_runner_of
from opwheel.cuda import CPU
from opwheel.matrix import Matrix
from opwheel.plan import Project
from opwheel.records import PROOFS, Build, BuildResult, Cell, CellResult, Proof, WheelFile

PROOF_WORDS: dict[Proof, str] = {"built": "built", "links": "links", "cpu": "ran on CPU", "gpu": "ran on GPU"}
GPU_ADVICE = "list a runner in ci.gpu_runners, or say that the project has none with `gpu: none` under `ci`"
FAILED = "failed: "  # starts the problem of a cell where a check found the wheel at fault
PUBLISHED = "published"  # in a record instead of a builder, if the wheel was taken from the release


@dataclass(frozen=True)
class Verdict:
    cell: Cell
    build: Build
    wheel: WheelFile | None
    outcome: CellResult
    problem: str | None

    @property
    def blocks(self) -> bool:
        return self.problem is not None and not self.cell.optional


def is_reused(result: BuildResult) -> bool:
    return result.builder == PUBLISHED


def demanded_proof(matrix: Matrix, build: Build) -> Proof:
    if matrix.release.proof not in ("auto", "gpu"):
        return matrix.release.proof
    if matrix.release.proof == "auto" and not matrix.smoke.script:
        return "links"  # nothing calls the op
    if build.cuda == CPU:
        return "cpu"
    excused = matrix.ci.gpu == "none" or (matrix.ci.gpu_runners and not gpu_runner_of(matrix, build))
    return "cpu" if matrix.release.proof == "auto" and excused else "gpu"


def judge(project: Project, results: Iterable[BuildResult], *, for_release: bool) -> list[Verdict]:
    """Short of a release, a cell is good unless a check failed or could not be made."""
    by_build = {result.build: result for result in results}
    verdicts = []
    for build in project.plan.builds:
        result = by_build.get(build.id) or BuildResult(build=build.id, cells=())
        recorded = {outcome.id: outcome for outcome in result.cells}
        cells = project.plan.cells_of(build)
        demanded = demanded_proof(project.matrix, build) if for_release else "built"
        faults = {cell.id: _fault(cell, result, recorded.get(cell.id), demanded, for_release) for cell in cells}
        if for_release and (failed := [cell.id for cell in cells if (faults[cell.id] or "").startswith(FAILED)]):
            faults = {cell: fault or _doubt(recorded[cell], failed[0], demanded) for cell, fault in faults.items()}
        passed = [recorded[cell] for cell, fault in faults.items() if fault is None]
        shortfall = _shortfall(project.matrix, build, result, passed, demanded) if passed and for_release else None
        for cell in cells:
            outcome = recorded.get(cell.id) or CellResult(id=cell.id)
            verdicts.append(Verdict(cell, build, result.wheel, outcome, faults[cell.id] or shortfall))
    return verdicts


def by_problem(verdicts: Iterable[Verdict]) -> list[str]:
    """One line for the cells of a build that share a problem."""
    groups: dict[tuple[str, str], list[str]] = {}
    for verdict in verdicts:
        if verdict.problem:
            groups.setdefault((verdict.build.id, verdict.problem), []).append(verdict.cell.id)
    return [
        f"{cells[0]}{f' and {len(cells) - 1} more' * (len(cells) > 1)}: {problem}"
        for (_, problem), cells in groups.items()
    ]


def _fault(
    cell: Cell, result: BuildResult, outcome: CellResult | None, demanded: Proof, for_release: bool
) -> str | None:
    if not cell.resolved:
        return f"unresolved: {cell.note}"
    if outcome is None:
        return "missing: no build has left a record of it"
    if outcome.framework_version not in (None, cell.framework_version):
        checked = f"{cell.framework} {outcome.framework_version}"
        return f"not checked: its record is for {checked}, and the plan has {cell.framework_version}"
    if outcome.status == "failed":
        return f"{FAILED}{outcome.problem}"
    if result.wheel is None or outcome.proof is None:
        return f"missing: {outcome.problem or 'no wheel was made'}"
    unlinked = outcome.proof == "built" and demanded != "built"
    if unlinked or (outcome.status == "unchecked" and not for_release):
        return f"not checked: {outcome.problem or 'its wheel was never verified against it'}"
    return None


def _doubt(outcome: CellResult, failed: str, demanded: Proof) -> str | None:
    """Once a wheel has failed on one cell, a run on another no longer speaks for the rest."""
    if outcome.proof in ("gpu", "gpu" if demanded == "gpu" else "cpu"):
        return None
    return f"not checked: its wheel failed on {failed}, and has not run {'on a GPU ' * (demanded == 'gpu')}here"


def _shortfall(
    matrix: Matrix, build: Build, result: BuildResult, passed: list[CellResult], demanded: Proof
) -> str | None:
    if result.builder == "host" and matrix.build.builder != "host":
        return (
            "its wheel comes from the host builder; use `--builder cibuildwheel`, or set `builder: host` under `build`"
        )
    best = PROOFS[max(PROOFS.index(outcome.proof) for outcome in passed if outcome.proof)]
    if PROOFS.index(best) >= PROOFS.index(demanded):
        return None
    why = next((outcome.problem for outcome in passed if outcome.problem), None)
    if demanded == "gpu" and not why and not gpu_runner_of(matrix, build) and matrix.release.proof == "auto":
        why = GPU_ADVICE
    return f'its proof is "{PROOF_WORDS[best]}", but a release demands "{PROOF_WORDS[demanded]}"' + f"; {why}" * bool(
        why
    )
