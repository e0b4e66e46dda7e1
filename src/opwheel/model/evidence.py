"""Evidence is the list of checks that were run on a wheel. It only grows, and proof is a function of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Proof = Literal["built", "links", "cpu", "gpu"]
PROOFS: tuple[Proof, ...] = ("built", "links", "cpu", "gpu")  # weakest first; cpu and gpu mean "ran on"
PROOF_WORDS: dict[Proof, str] = {"built": "built", "links": "links", "cpu": "ran on CPU", "gpu": "ran on GPU"}
Status = Literal["ok", "failed", "unchecked"]
Check = Literal["build", "verify", "load", "smoke"]  # `load` is smoke with no script to call the op
Device = Literal["cpu", "gpu"]


@dataclass(frozen=True)
class GpuRun:
    name: str
    capability: str
    driver: str
    framework_version: str


@dataclass(frozen=True)
class CheckedIn:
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
    environment: CheckedIn | None = None  # None in what was taken over from an earlier release's record
    device: Device | None = None
    script: str | None = None  # the smoke script's sha256
    problem: str | None = None
    gpu: GpuRun | None = None
    settings: str | None = None  # a digest of the matrix's settings for this check

    def clears(self, failure: "CheckRun") -> bool:
        """Whether this is a pass of the same check, on the same bytes, in the same place."""
        is_same_check = self.check == failure.check or (self.check, failure.check) == ("smoke", "load")
        is_same_place = self.cell == failure.cell and failure.environment in (None, self.environment)
        is_same_wheel_and_device = (self.sha256, self.device) == (failure.sha256, failure.device)
        return self.outcome == "ok" and is_same_check and is_same_place and is_same_wheel_and_device


@dataclass(frozen=True)
class Standing:
    """What the evidence says of one wheel in one place."""

    proof: Proof | None  # None: there is no wheel
    status: Status
    problem: str | None = None
    gpu: GpuRun | None = None
    failure: CheckRun | None = None  # the first that still stands
    loaded_on: frozenset[Device] = frozenset()  # where it has been installed and tried, with a script or without


def open_failures(runs: Sequence[CheckRun]) -> list[CheckRun]:
    """A failure stands until a later run clears it."""
    failures = [(number, run) for number, run in enumerate(runs) if run.outcome == "failed"]
    return [failure for number, failure in failures if not any(run.clears(failure) for run in runs[number + 1 :])]


def standing_of(runs: Sequence[CheckRun], script: str | None = None) -> Standing:
    """`runs` are of one wheel in one place, oldest first. A pass with a script other than `script` proves nothing."""
    passes = [run for run in runs if run.outcome == "ok" and (script is None or run.script in (None, script))]
    failures = open_failures(runs)
    last = runs[-1] if runs else None
    status: Status = "failed" if failures else "unchecked" if last and last.outcome == "unchecked" else "ok"
    # Of a check that failed again and again, the latest words are the ones that still hold.
    problem = failures[-1].problem if failures else last.problem if last and status == "unchecked" else None
    has_wheel = any(run.sha256 and (run.check != "build" or run.outcome == "ok") for run in runs)
    return Standing(
        proof=_proof(passes) if has_wheel else None,
        status=status,
        problem=problem,
        gpu=next((run.gpu for run in reversed(passes) if run.gpu), None),
        failure=failures[0] if failures else None,
        loaded_on=frozenset(run.device for run in passes if run.device),
    )


def _proof(passes: Iterable[CheckRun]) -> Proof:
    passed = {(run.check, run.device) for run in passes}
    # Proofs build on each other: a run does not make up for a link check that never passed.
    if ("verify", None) not in passed:
        return "built"
    return "gpu" if ("smoke", "gpu") in passed else "cpu" if ("smoke", "cpu") in passed else "links"
