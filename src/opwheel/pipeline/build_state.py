"""One build on its way through the stages: its phases, and the checks that have been run on it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from opwheel.build.job import BuildContext
from opwheel.build.recipe import Recipe, make_recipe
from opwheel.build.sources.files import Sources
from opwheel.errors import CannotCheck, OpwheelError
from opwheel.formats import Build, BuildResult, Cell, CellResult, Origin, RecordedFinding, WheelFile
from opwheel.formats.compilation import Compilation
from opwheel.model.evidence import Check, CheckRun, Device, Status
from opwheel.pipeline.session import Session
from opwheel.redact import redact
from opwheel.release.gate.stale_evidence import check_settings
from opwheel.verify import Result


@dataclass
class BuildState:
    session: Session
    build: Build
    earlier: tuple[CheckRun, ...] = ()  # the evidence that its record already had
    runs: list[CheckRun] = field(default_factory=list)
    sha256: str | None = None  # of its wheel, once there is one
    wheel: WheelFile | None = None  # once that is in the output folder
    device_code: int | None = None
    script: str | None = None  # the smoke script's sha256
    builder: str | None = None
    inputs: str | None = None
    checks: str | None = None
    origin: Origin | None = None
    compilation: Compilation | None = None
    merged_from: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    verified: list[Result] = field(default_factory=list)
    unchanged: bool = False
    excerpt: str = ""  # the lines of the log that show why it failed

    @property
    def log(self) -> Path:
        return self.session.out / "logs" / f"{self.build.id}.log"

    @property
    def planned(self) -> list[Cell]:
        return self.session.project.plan.cells_of(self.build)

    @property
    def cells(self) -> tuple[CellResult, ...]:
        return self.result().cells

    @property
    def ok(self) -> bool:
        return self.result().status == "ok"

    def has_passed(self, cell: Cell) -> bool:
        """Tells whether this cell has passed every check of this run so far."""
        return all(run.outcome == "ok" for run in self.runs if run.cell == cell.id)

    def recipe(self, sources: Sources) -> Recipe:
        session = self.session
        recipe = make_recipe(session.project, self.build, sources, session.builder, session.store.offline)
        for notice in recipe.notices:
            session.notice(notice)
        if recipe.withheld:
            session.notice(
                f"the build does not get {', '.join(recipe.withheld)} from the shell; "
                "set what it needs in `build.environment`, or name it in `build.environment_pass`"
            )
        self.builder = recipe.builder
        return recipe

    def context(self, jobs: int, log: Path) -> BuildContext:
        session = self.session
        audit = session.audit or session.project.matrix.build.audit
        reporting = self.phase, session.say, session.notice, session.warn
        return BuildContext(session.store, log, jobs, session.deadline, session.keep, audit, session.shard, *reporting)

    def resume_from(self, result: BuildResult) -> None:
        """Continues from the wheel of an earlier run."""
        self.earlier, self.wheel, self.sha256, self.builder = result.runs, result.wheel, result.sha256, result.builder
        self.origin, self.compilation, self.device_code = result.origin, result.compilation, result.device_code
        self.merged_from = result.merged_from

    def inherit_failures(self, result: BuildResult) -> None:
        """Keeps the failures of a wheel with the same inputs, so that an empty commit does not clear them."""
        if result.sha256 != self.sha256:
            self.earlier += tuple(replace(run, sha256=self.sha256) for run in result.failures if run.device)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if name not in self.seconds:
            self.session.say(f"{self.build.id}: {name}")
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - began, 3)

    @contextmanager
    def recording_errors(self, *cells: Cell, check: Check = "build", device: Device | None = None) -> Iterator[None]:
        """Records an error in the block against these cells, and lets the run go on."""
        try:
            yield
        except (OpwheelError, OSError) as error:
            outcome: Status = "unchecked" if isinstance(error, CannotCheck | OSError) else "failed"
            if isinstance(error, OpwheelError):
                self.excerpt = self.excerpt or error.excerpt
            for cell in cells:
                self.record(cell, check, outcome, device, str(error))

    def record(
        self,
        cell: Cell,
        check: Check,
        outcome: Status,
        device: Device | None = None,
        problem: str | None = None,
        **details: Any,
    ) -> None:
        script = self.script if check == "smoke" else None
        problem = problem and redact(problem)
        run = CheckRun(self.sha256, check, outcome, cell.id, cell.environment, device, script, problem, **details)
        self.runs.append(replace(run, settings=check_settings(self.session.project.matrix, check)))

    def result(self) -> BuildResult:
        findings = dict.fromkeys(finding for result in self.verified for finding in result.findings)
        briefs = [{**finding.to_json(), "message": finding.brief} for finding in findings]
        cells = [
            CellResult(id=cell.id, framework_version=cell.framework_version, framework_cuda=cell.framework_cuda)
            for cell in self.planned
        ]
        before = BuildResult(
            build=self.build.id,
            wheel=self.wheel,
            device_code=self.device_code,
            withheld=None if self.wheel else self.sha256,
            cells=tuple(cells),
            findings=tuple(map(RecordedFinding.from_data, briefs)),
            builder=self.builder,
            seconds=self.seconds,
            inputs=self.inputs,
            checks=self.checks,
            origin=self.origin,
            compilation=self.compilation,
            merged_from=self.merged_from,
            script=self.script,
            # An attempt that made no wheel is evidence about none.
            evidence=tuple(run for run in self.earlier if run.sha256),
        )
        return before.with_runs(self.runs)
