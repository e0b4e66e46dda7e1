"""What the stages of one run share, and the progress of one build within it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from opwheel.build.recipe import Builder
from opwheel.errors import CannotCheck, OpwheelError
from opwheel.plan import Project
from opwheel.records import Build, BuildResult, Cell, CellResult, RecordedFinding, Status, WheelFile
from opwheel.redact import redact
from opwheel.store import Store
from opwheel.verify import Result


@dataclass(frozen=True)
class Session:
    project: Project
    store: Store
    out: Path
    say: Callable[[str], None]
    builder: Builder = "auto"
    smoke: bool = True
    keep: bool = False
    low_disk: bool = False
    jobs: int | None = None
    deadline: float | None = None  # on the monotonic clock
    _said: set[str] = field(default_factory=set)
    _saying: threading.Lock = field(default_factory=threading.Lock)

    def notice(self, text: str) -> None:
        self._say_once(f"note: {text}")

    def warn(self, text: str) -> None:
        self._say_once(f"warning: {text}")

    def _say_once(self, line: str) -> None:
        """However many builds it concerns."""
        with self._saying:
            if line not in self._said:
                self._said.add(line)
                self.say(line)

    def log_of(self, build: Build) -> Path:
        return self.out / "logs" / f"{build.id}.log"


@dataclass
class Progress:
    """One build on its way through the stages."""

    session: Session
    build: Build
    cells: dict[str, CellResult]
    wheel: WheelFile | None = None
    builder: str | None = None
    inputs: str | None = None
    checks: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    verified: list[Result] = field(default_factory=list)
    unchanged: bool = False
    excerpt: str = ""  # the lines of the log that show why it failed

    @classmethod
    def start(cls, session: Session, build: Build) -> "Progress":
        cells = session.project.plan.cells_of(build)
        results = {cell.id: CellResult(id=cell.id, framework_version=cell.framework_version) for cell in cells}
        return cls(session, build, results)

    @property
    def log(self) -> Path:
        return self.session.log_of(self.build)

    @property
    def ok(self) -> bool:
        return all(cell.status == "ok" for cell in self.cells.values())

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
    def blaming(self, *cells: Cell) -> Iterator[None]:
        """An error in the block is recorded against these cells, and the run goes on."""
        try:
            yield
        except (OpwheelError, OSError) as error:
            status: Status = "unchecked" if isinstance(error, CannotCheck | OSError) else "failed"
            if isinstance(error, OpwheelError):
                self.excerpt = self.excerpt or error.excerpt
            for cell in cells:
                self.update(cell, status=status, problem=redact(str(error)))

    def update(self, cell: Cell, **changes: object) -> None:
        self.cells[cell.id] = self.cells[cell.id].model_copy(update=changes)

    def result(self) -> BuildResult:
        findings = dict.fromkeys(finding for result in self.verified for finding in result.findings)
        return BuildResult(
            build=self.build.id,
            wheel=self.wheel,
            cells=tuple(self.cells.values()),
            findings=tuple(
                RecordedFinding.model_validate({**each.to_json(), "message": each.brief or each.message})
                for each in findings
            ),
            builder=self.builder,
            seconds=self.seconds,
            inputs=self.inputs,
            checks=self.checks,
        )
