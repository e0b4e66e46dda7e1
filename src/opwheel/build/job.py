"""One run of a build's script: its options, its folders as the build sees them, and its environment variables."""

import shlex
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath

from opwheel.build.dependencies import Dependencies
from opwheel.build.recipe import Recipe
from opwheel.cache import Store
from opwheel.model.shard import Shard
from opwheel.process import Finished

CONTAINER_PROJECT = PurePosixPath("/project")  # cibuildwheel's choice
CONTAINER_MOUNTS = PurePosixPath("/opwheel")


class StepFailed(Exception):
    """A builder's command failed. `explain` turns this into an error for the user."""

    def __init__(self, step: str, finished: Finished) -> None:
        super().__init__(step)
        self.step = step
        self.finished = finished


@dataclass(frozen=True)
class BuildContext:
    """How a build runs and reports. None of this changes its wheel."""

    store: Store
    log: Path
    jobs: int = 1
    deadline: float | None = None  # on the monotonic clock
    keep: bool = False
    audit: bool = False
    shard: Shard | None = None
    phase: Callable[[str], AbstractContextManager[object]] = nullcontext
    say: Callable[[str], None] = print
    notice: Callable[[str], None] = print  # this and `warn` print each text only once
    warn: Callable[[str], None] = print

    @property
    def seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        return max(self.deadline - time.monotonic(), 0.001)


@dataclass
class Job:
    recipe: Recipe
    context: BuildContext
    dependencies: Dependencies
    folder: Path
    is_check: bool = False  # compilers are only recorded
    mounts: dict[Path, tuple[PurePosixPath, bool]] = field(default_factory=dict)  # (target, is writable)
    defaults: dict[str, str] = field(default_factory=dict)  # the user's own settings replace these
    variables: dict[str, str] = field(default_factory=dict)  # these replace the user's
    prefixes: dict[str, list[str]] = field(default_factory=dict)  # these go in front of a list of paths
    end_of_path: str = ""  # folders whose programs count only if no others are found
    config_settings: list[str] = field(default_factory=list)  # as key=value
    library_paths: list[str] = field(default_factory=list)
    before_build: list[str] = field(default_factory=list)  # shell commands, for a container
    after_build: list[str] = field(default_factory=list)

    @property
    def has_empty_objects(self) -> bool:
        """Whether some objects are only stubs, so that the wheel is neither repaired nor kept."""
        return self.is_check or self.context.shard is not None

    @property
    def staged(self) -> Path:
        return self.folder / "project"

    @property
    def state(self) -> Path:
        """The folder in which the code inside the build logs its compiler calls."""
        return self.folder / "state"

    @property
    def program(self) -> str:
        """The job's copy of `build/wrapper`, as the build sees it. Python runs this folder."""
        return str(self.share(self.folder / "runtime", "runtime"))

    @property
    def project(self) -> PurePath:
        """The staged sources, as the build sees them."""
        return CONTAINER_PROJECT if self.recipe.container else self.staged

    def share(self, path: Path, name: str, writable: bool = False) -> PurePath:
        """Returns where the build sees this path. In a container that never varies, which lets ccache hit."""
        if writable:
            path.mkdir(parents=True, exist_ok=True)
        if not self.recipe.container:
            return path
        self.mounts[path] = (CONTAINER_MOUNTS / name, writable)
        return self.mounts[path][0]

    def prepend(self, name: str, path: PurePath) -> None:
        self.prefixes.setdefault(name, []).append(str(path))

    def wrapper_command(self, *arguments: str) -> str:
        """Returns the shell command that runs one step of the wrapper in a container."""
        return shlex.join(["python", "-IS", self.program, *arguments])
