"""The record that each build leaves beside its wheel: which bytes were made, and how far each cell was proven."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from packaging.version import Version

from opwheel.errors import UsageError
from opwheel.formats.compilation import Compilation
from opwheel.formats.origin import Origin
from opwheel.formats.stored import Frozen, Stored
from opwheel.model.evidence import (
    PROOFS,
    CheckRun,
    Device,
    EvidenceSummary,
    GpuRun,
    Proof,
    Status,
    open_failures,
    summarize_evidence,
)
from opwheel.model.serves import minor_of


class WheelFile(Frozen):
    filename: str
    sha256: str
    size: int


class RecordedFinding(Frozen):
    code: str
    severity: str
    file: str
    message: str
    remedy: str
    waived: str | None = None


class CellResult(Frozen):
    """A summary of one cell's evidence, as of when the record was written."""

    id: str
    proof: Proof | None = None  # None: there is no wheel
    status: Status = "ok"
    problem: str | None = None
    gpu: GpuRun | None = None
    framework_version: str | None = None  # the release that the plan had for this cell
    framework_cuda: str | None = None  # and what that file is built for
    smoked_on: Device | None = None  # only in a record with no evidence: where the check ran that gave the status


class BuildResult(Stored):
    kind = "build result"

    build: str
    wheel: WheelFile | None = None
    device_code: int | None = None  # how much of the size of a Linux CUDA wheel is its fatbins
    cells: tuple[CellResult, ...]
    findings: tuple[RecordedFinding, ...] = ()
    builder: str | None = None  # cibuildwheel, sysroot or host
    seconds: dict[str, float] = field(default_factory=dict)
    inputs: str | None = None  # a digest of all that the wheel was made from
    checks: str | None = None  # and of all that it was checked against
    origin: Origin | None = None  # None in a record of the first release
    compilation: Compilation | None = None  # None there too, and if no wheel was made
    merged_from: str | None = None  # the id of a build, if this is the record of its variant in a merged wheel
    withheld: str | None = None  # the sha256 of a wheel that was made, but did not pass
    script: str | None = None  # the sha256 of the smoke script that counts
    evidence: tuple[CheckRun, ...] | None = None  # on each wheel that this build has made. None: see `runs`

    @property
    def status(self) -> Status:
        statuses = {cell.status for cell in self.cells}
        if "failed" in statuses:
            return "failed"
        return "unchecked" if "unchecked" in statuses else "ok"

    @property
    def sha256(self) -> str | None:
        return self.wheel.sha256 if self.wheel else self.withheld

    @property
    def runs(self) -> tuple[CheckRun, ...]:
        """The checks that were run. For a record from before they were kept, the fewest that explain its cells."""
        if self.evidence is not None:
            return self.evidence
        return tuple(run for cell in self.cells for run in _migrated_runs(cell, self.sha256))

    @property
    def failures(self) -> list[CheckRun]:
        """The failed checks of the current wheel that no later run has cleared."""
        return open_failures([run for run in self.runs if run.sha256 == self.sha256])

    @property
    def failed_on(self) -> tuple[tuple[str, str], ...]:
        """The Python and the framework's minor version of each such failure."""
        places = [failure.environment for failure in self.failures if failure.environment]
        return tuple((place.python, minor_of(Version(place.framework_version))) for place in places)

    def is_of(self, filename: str, build: str) -> bool:
        """Whether this is the record of that build's wheel, or of its variant in a merged wheel of that name."""
        return (self.merged_from or self.build) == build and self.wheel is not None and self.wheel.filename == filename

    def cell(self, cell_id: str) -> CellResult | None:
        return next((cell for cell in self.cells if cell.id == cell_id), None)

    def summary_of(self, cell: CellResult) -> EvidenceSummary:
        own = []
        for run in self.runs:
            # A cell keeps its id when its framework gets a new patch release.
            is_same_patch = not run.environment or cell.framework_version in (None, run.environment.framework_version)
            if run.sha256 == self.sha256 and run.cell == cell.id and is_same_patch:
                own.append(run)
        return summarize_evidence(own, self.script)

    def with_runs(self, runs: Iterable[CheckRun]) -> "BuildResult":
        grown = replace(self, evidence=(*self.runs, *runs))
        return replace(grown, cells=tuple(_summarized(cell, grown.summary_of(cell)) for cell in self.cells))


def _summarized(cell: CellResult, summary: EvidenceSummary) -> CellResult:
    return replace(cell, proof=summary.proof, status=summary.status, problem=summary.problem, gpu=summary.gpu)


def _migrated_runs(cell: CellResult, sha256: str | None) -> Iterator[CheckRun]:
    reached = PROOFS[: PROOFS.index(cell.proof) + 1] if cell.proof else ()
    if "built" in reached:
        yield CheckRun(sha256, "build", "ok", cell.id)
    if "links" in reached:
        yield CheckRun(sha256, "verify", "ok", cell.id)
    if cell.proof in ("cpu", "gpu"):
        yield CheckRun(sha256, "smoke", "ok", cell.id, device=cell.proof, gpu=cell.gpu)
    if cell.status != "ok" and (cell.smoked_on or "links" in reached):
        yield CheckRun(sha256, "smoke", cell.status, cell.id, device=cell.smoked_on or "cpu", problem=cell.problem)
    elif cell.status != "ok":
        yield CheckRun(sha256, "verify" if reached else "build", cell.status, cell.id, problem=cell.problem)


def result_path(wheelhouse: Path, build: str) -> Path:
    return wheelhouse / "records" / f"{build}.json"


def read_results(wheelhouse: Path) -> list[BuildResult]:
    return [BuildResult.read(path) for path in sorted(wheelhouse.glob("records/*.json"))]


def readable_results(wheelhouse: Path) -> Iterator[BuildResult]:
    """Yield the records in a folder where other or damaged files may lie among them."""
    for path in sorted(wheelhouse.glob("records/*.json")):
        with suppress(UsageError, OSError):
            yield BuildResult.read(path)
