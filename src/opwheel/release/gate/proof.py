"""Judges each cell by the evidence alone: is there a wheel, and was it proven as far as the matrix demands?"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging.version import Version

from opwheel.build.builders.choice import builders_for_release
from opwheel.build.diagnostics.consistency import and_more
from opwheel.cuda import CPU
from opwheel.formats import Build, BuildResult, Cell, WheelFile
from opwheel.matrix import Matrix
from opwheel.model.evidence import PROOF_WORDS, PROOFS, EvidenceSummary, Proof
from opwheel.model.serves import minor_of
from opwheel.plan import Project
from opwheel.plan.smoke_cells import axis_values, gpu_runner_of
from opwheel.release.gate.checkout import Checkout
from opwheel.release.gate.stale_evidence import StalePasses, drop_stale_evidence, not_repeated

GPU_ADVICE = (
    "list a runner or a command in ci.gpu_runners, or say that the project has none with `gpu: none` under `ci`"
)
PUBLISHED = "published"  # in a record instead of a builder, if the wheel was taken from the release
_NEVER_VERIFIED = "its wheel was never verified against it"


@dataclass(frozen=True)
class Verdict:
    cell: Cell
    build: Build
    result: BuildResult  # with only the evidence that counts
    outcome: EvidenceSummary
    problem: str | None = None

    @property
    def wheel(self) -> WheelFile | None:
        return self.result.wheel

    @property
    def blocks(self) -> bool:
        return self.problem is not None and not self.cell.optional

    @property
    def failed(self) -> bool:
        return self.outcome.status == "failed"


def is_reused(result: BuildResult) -> bool:
    return result.builder == PUBLISHED


def demanded_proof(matrix: Matrix, build: Build) -> Proof:
    setting = matrix.release.proof
    if setting not in ("auto", "gpu"):
        return setting
    if setting == "auto" and not matrix.smoke.script:
        return "links"  # nothing calls the op
    has_no_runner = matrix.ci.gpu == "none" or (matrix.ci.gpu_runners and not gpu_runner_of(matrix, build))
    if build.cuda == CPU or (setting == "auto" and has_no_runner):
        return "links" if matrix.smoke.gpu_only else "cpu"
    return "gpu"


def judge(
    project: Project, results: Iterable[BuildResult], *, for_release: bool, checkout: Checkout | None = None
) -> list[Verdict]:
    """Give a verdict on each cell. Short of a release, a cell is good unless a check failed or could not be made."""
    checkout = checkout or Checkout(project)
    by_build = {result.build: result for result in results}
    verdicts = []
    for build in project.plan.builds:
        recorded = by_build.get(build.id) or BuildResult(build=build.id, cells=())
        result, stale = drop_stale_evidence(recorded, checkout)
        cells = project.plan.cells_of(build)
        of_build = [Verdict(cell, build, result, _outcome(cell, cells, result)) for cell in cells]
        problems = {verdict.cell.id: _record_problem(verdict) for verdict in of_build}
        good = [verdict for verdict in of_build if not problems[verdict.cell.id]]
        if for_release:
            problems |= _release_problems(good, stale, project.matrix)
        else:
            problems |= {verdict.cell.id: _unchecked_problem(verdict) for verdict in good}
        verdicts += [replace(verdict, problem=problems[verdict.cell.id]) for verdict in of_build]
    return verdicts


def by_problem(verdicts: Iterable[Verdict]) -> list[str]:
    """Return one line for all the cells of a build that share a problem."""
    groups = defaultdict(list)
    for verdict in verdicts:
        if verdict.problem:
            groups[verdict.build.id, verdict.problem].append(verdict.cell.id)
    return [f"{and_more(cells, 1)}: {problem}" for (_, problem), cells in groups.items()]


def _outcome(cell: Cell, siblings: list[Cell], result: BuildResult) -> EvidenceSummary:
    recorded = result.cell(cell.id)
    outcome = result.summary_of(recorded) if recorded else EvidenceSummary(None, "ok")
    if outcome.status == "failed":
        return outcome
    # A failure outside the plan is one that users of the nearest cells would meet too.
    minors = {sibling.id: minor_of(Version(sibling.framework_version)) for sibling in siblings}
    for failure in result.failures:
        place = failure.environment
        if failure.cell is None and place:
            minor = minor_of(Version(place.framework_version))
            if minor == minors[cell.id] or minor not in minors.values():
                where = f"Python {place.python} and {place.framework} {place.framework_version} ({place.cuda})"
                return EvidenceSummary(outcome.proof, "failed", f"with {where}: {failure.problem}", failure=failure)
    return outcome


def _record_problem(verdict: Verdict) -> str | None:
    cell, outcome = verdict.cell, verdict.outcome
    recorded = verdict.result.cell(cell.id)
    if not cell.resolved:
        return f"unresolved: {cell.note}"
    if recorded is None:
        return "missing: no build has left a record of it"
    if recorded.framework_version != cell.framework_version:
        checked = f"{cell.framework} {recorded.framework_version or 'of unknown version'}"
        return f"not checked: its record is for {checked}, and the plan has {cell.framework_version}"
    if verdict.failed:
        return f"failed: {outcome.problem}"
    if verdict.wheel is None or outcome.proof is None:
        return f"missing: {outcome.problem or 'no wheel was made'}"
    return None


def _unchecked_problem(verdict: Verdict) -> str | None:
    if verdict.outcome.status == "unchecked":
        return f"not checked: {verdict.outcome.problem or _NEVER_VERIFIED}"
    return None


def _release_problems(verdicts: list[Verdict], stale: StalePasses, matrix: Matrix) -> dict[str, str | None]:
    """Apply the stricter rules of a release to cells of one build. Each rule sees the cells that passed the last."""
    problems = {verdict.cell.id: _evidence_problem(verdict, stale, matrix) for verdict in verdicts}
    verdicts = [verdict for verdict in verdicts if not problems[verdict.cell.id]]
    problems |= _import_problems(verdicts, matrix)
    verdicts = [verdict for verdict in verdicts if not problems[verdict.cell.id]]
    if verdicts:
        problem = _proof_problem(verdicts, stale, matrix)
        problems |= {verdict.cell.id: problem for verdict in verdicts}
    return problems


def _evidence_problem(verdict: Verdict, stale: StalePasses, matrix: Matrix) -> str | None:
    if reason := not_repeated(stale, verdict.result, verdict.cell.id):
        return f"not checked: {reason}"
    if verdict.outcome.proof == "built" and demanded_proof(matrix, verdict.build) != "built":
        return f"not checked: {verdict.outcome.problem or _NEVER_VERIFIED}"
    # Once a wheel has failed to run in one place, a run in another no longer speaks for the rest.
    for failure in verdict.result.failures:
        if failure.device and not verdict.outcome.loaded_on & {"gpu", failure.device}:
            on_what = "on a GPU " if failure.device == "gpu" else ""
            where = failure.cell or "another environment"
            return f"not checked: its wheel failed on {where}, and has not run {on_what}here"
    return None


def _import_problems(verdicts: list[Verdict], matrix: Matrix) -> dict[str, str]:
    """Find the cells whose Python, or whose framework version, the wheel was never imported with."""
    imported_with: set[str] = set()
    for verdict in verdicts:
        if verdict.outcome.loaded_on:
            imported_with.update(axis_values(verdict.cell))
    if not imported_with or matrix.release.proof in ("built", "links") or matrix.smoke.cells == "ends":
        return {}
    problems = {}
    for verdict in verdicts:
        lacking = " or ".join(value for value in axis_values(verdict.cell) if value not in imported_with)
        if lacking:
            why = verdict.outcome.problem or "run `opwheel smoke`"
            problems[verdict.cell.id] = f"not checked: its wheel was never imported with {lacking}; {why}"
    return problems


def _proof_problem(verdicts: list[Verdict], stale: StalePasses, matrix: Matrix) -> str | None:
    """Check that one wheel, on the best of its cells, has the proof that a release demands."""
    build, outcomes = verdicts[0].build, [verdict.outcome for verdict in verdicts]
    if verdicts[0].result.builder == "host" and matrix.build.builder != "host":
        others = " or ".join(f"`--builder {builder}`" for builder in builders_for_release(build))
        return f"its wheel comes from the host builder; use {others}, or set `builder: host` under `build`"

    demanded = demanded_proof(matrix, build)
    best = max((outcome.proof for outcome in outcomes if outcome.proof), key=PROOFS.index)
    causes = [outcome.problem for outcome in outcomes if outcome.problem]
    if PROOFS.index(best) < PROOFS.index(demanded):
        if demanded == "gpu":
            causes += [reason for run, reason in stale if run.device == "gpu"]
            if matrix.release.proof == "auto" and not gpu_runner_of(matrix, build):
                causes.append(f"run `opwheel smoke --gpu`, with --via if the GPU is elsewhere; or {GPU_ADVICE}")
        problem = f'its proof is "{PROOF_WORDS[best]}", but a release demands "{PROOF_WORDS[demanded]}"'
        return f"{problem}; {causes[0]}" if causes else problem

    # Where these demands come down to `links`, they still ask for all that can be tried without a script.
    if matrix.release.proof not in ("auto", "gpu"):
        return None
    imported = [outcome for outcome in outcomes if outcome.loaded_on]
    if not imported:
        return f"its wheel was never installed and imported; {causes[0] if causes else 'run `opwheel smoke`'}"
    if matrix.ci.gpu != "none" and all(outcome.deferred for outcome in imported):
        module = imported[0].deferred[0]
        return f"`import {module}` needs a GPU, and has run on none; name it in smoke.gpu_imports and {GPU_ADVICE}"
    return None
