"""Evidence is the list of checks that were run on a wheel. It only grows, and proof is a function of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Proof = Literal["built", "links", "imports", "cpu", "gpu"]
PROOF_WORDS: dict[Proof, str] = {  # weakest first
    "built": "built",
    "links": "links",
    "imports": "imports",
    "cpu": "ran on CPU",
    "gpu": "ran on GPU",
}
PROOFS = tuple(PROOF_WORDS)
Status = Literal["ok", "failed", "unchecked"]
Check = Literal["build", "verify", "load", "smoke"]  # `load` is smoke in which no script called the op
Device = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class GpuRun:
    name: str
    capability: str
    driver: str
    framework_version: str
    launches: int | None = None  # of the wheel's own kernels; None if they were not counted
    unobserved: str | None = None  # why they could not be

    @property
    def launches_seen(self) -> str:
        if self.launches:
            return f"{self.launches} launches of its kernels" if self.launches > 1 else "1 launch of its kernels"
        return f"launches not observed: {self.unobserved}" if self.unobserved else "launches not observed"


@dataclass(frozen=True)
class CheckEnvironment:
    """The exact environment of a check."""

    os: str
    python: str
    framework: str
    framework_version: str
    cuda: str  # what the framework is built for


@dataclass(frozen=True)
class CheckRun:
    sha256: str | None  # of the wheel; None if the build made none
    check: Check
    outcome: Status
    cell: str | None  # the id of the plan's cell that the environment is; None if it is another
    environment: CheckEnvironment | None = None  # None in what was taken over from an earlier release's record
    device: Device | None = None
    script: str | None = None  # the smoke script's sha256
    problem: str | None = None
    gpu: GpuRun | None = None
    deferred: tuple[str, ...] = ()  # modules that were not imported, since they need a GPU
    settings: str | None = None  # a digest of the matrix's settings for this check
    imported: tuple[str, ...] = ()  # the modules that were imported
    gpu_only: bool = False  # the matrix keeps its script from this device

    def clears(self, failure: "CheckRun") -> bool:
        """Whether this is a pass of the same check, on the same bytes, in the same place."""
        # Where the script is not meant to run, `load` is the whole of smoke.
        is_whole_smoke = self.check == "smoke" or self.gpu_only
        is_same_check = self.check == failure.check or (is_whole_smoke and failure.check in ("smoke", "load"))
        is_same_place = self.cell == failure.cell and failure.environment in (None, self.environment)
        is_same_wheel_and_device = (self.sha256, self.device) == (failure.sha256, failure.device)
        return self.outcome == "ok" and is_same_check and is_same_place and is_same_wheel_and_device


@dataclass(frozen=True)
class EvidenceSummary:
    """What the evidence says of one wheel in one place."""

    proof: Proof | None  # None: there is no wheel
    status: Status
    problem: str | None = None
    gpu: GpuRun | None = None
    failure: CheckRun | None = None  # the first that still stands
    loaded_on: frozenset[Device] = frozenset()  # where it has been installed and tried, with a script or without
    deferred: tuple[str, ...] = ()  # modules that still wait for a GPU to be imported on


def open_failures(runs: Sequence[CheckRun]) -> list[CheckRun]:
    """A failure stands until a later run clears it."""
    failures = [(number, run) for number, run in enumerate(runs) if run.outcome == "failed"]
    return [failure for number, failure in failures if not any(run.clears(failure) for run in runs[number + 1 :])]


def summarize_evidence(runs: Sequence[CheckRun], script: str | None = None) -> EvidenceSummary:
    """`runs` are of one wheel in one place, oldest first. A pass with a script other than `script` proves nothing."""
    passes = [run for run in runs if run.outcome == "ok" and (script is None or run.script in (None, script))]
    failures = open_failures(runs)
    status: Status = "ok"
    problem = None
    if failures:  # of a check that failed again and again, the latest words are the ones that still hold
        status, problem = "failed", failures[-1].problem
    elif runs and runs[-1].outcome == "unchecked":
        status, problem = "unchecked", runs[-1].problem
    has_wheel = any(run.sha256 and (run.check != "build" or run.outcome == "ok") for run in runs)
    return EvidenceSummary(
        proof=_proof(passes) if has_wheel else None,
        status=status,
        problem=problem,
        gpu=next((run.gpu for run in reversed(passes) if run.gpu), None),
        failure=failures[0] if failures else None,
        loaded_on=frozenset(run.device for run in passes if run.device),
        deferred=_deferred(passes),
    )


def _deferred(passes: Sequence[CheckRun]) -> tuple[str, ...]:
    if any(run.device == "gpu" for run in passes):
        return ()
    return next((run.deferred for run in reversed(passes) if run.device), ())


def _proof(passes: Sequence[CheckRun]) -> Proof:
    passed = {(run.check, run.device) for run in passes}
    # Proofs build on each other: a run does not make up for a link check that never passed.
    if ("verify", None) not in passed:
        return "built"
    if ("smoke", "gpu") in passed:
        return "gpu"
    if ("smoke", "cpu") in passed:
        return "cpu"
    return "imports" if any(run.imported and not run.deferred for run in passes) else "links"
