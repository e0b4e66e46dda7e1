"""What the stages of one run share: its options, its messages, and this machine's cores and memory."""

import os
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from opwheel.build.builders.choice import Builder, cross_builds
from opwheel.build.sources.snapshot import Snapshot, taking_snapshot
from opwheel.cache import Store
from opwheel.cache.usage import drop_downloads
from opwheel.errors import CannotCheck
from opwheel.files import write_text
from opwheel.formats import Build, Cell
from opwheel.matrix import Matrix
from opwheel.model.platform import Platform
from opwheel.model.shard import Shard
from opwheel.plan import Project, select_builds
from opwheel.plan.build_settings import settings_of

_ROOM_FOR_A_FRAMEWORK = 5 * 2**30  # its wheel, packed and unpacked, and a build beside it
_MAX_BUILDS_AT_ONCE = 4  # each holds a framework and an environment on disk


@dataclass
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
    audit: bool = False
    shard: Shard | None = None
    _last_cell: Cell | None = None
    _said: set[str] = field(default_factory=set)
    _saying: threading.Lock = field(default_factory=threading.Lock)

    def notice(self, text: str) -> None:
        self._say_once(f"note: {text}")

    def warn(self, text: str) -> None:
        self._say_once(f"warning: {text}")

    def _say_once(self, line: str) -> None:
        with self._saying:
            if line not in self._said:
                self._said.add(line)
                self.say(line)

    def make_out(self) -> None:
        """Makes the output folder. git ignores a new one, so that its wheels are neither committed nor sources."""
        if not self.out.exists():
            write_text(self.out / ".gitignore", "*\n")
        (self.out / "logs").mkdir(exist_ok=True)

    def make_room_for(self, cell: Cell) -> None:
        """With `--low-disk`, drops other framework releases from the cache before a build or a smoke test."""
        last, self._last_cell = self._last_cell, cell
        if not self.low_disk or (last and last.framework_file == cell.framework_file):
            return
        # The Pythons of one release share its dependencies, which are most of its size.
        is_another_release = last is not None and _release_of(last) != _release_of(cell)
        if is_another_release or shutil.disk_usage(self.store.cache.root).free < _ROOM_FOR_A_FRAMEWORK:
            drop_downloads(self.store.cache)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        return taking_snapshot(self.project, self.store.cache, self.out)

    def smokes(self, build: Build) -> bool:
        return self.smoke and build.platform == Platform.host()

    def total_jobs(self) -> int:
        return self.jobs or usable_jobs(self.project.matrix.build.memory_per_job)


def _release_of(cell: Cell) -> tuple[str, str, str]:
    return cell.framework, cell.framework_version, cell.framework_cuda


def usable_jobs(memory_per_job: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = psutil.virtual_memory().available
    # In a container, the machine's figures are not ours.
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(file).read_bytes()))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_bytes().split()
        cores = min(cores, -(-int(quota) // int(period)))
    return max(1, min(cores, memory // max(memory_per_job, 1)))


def share_jobs(jobs: int, builds: int) -> tuple[int, int]:
    """Returns how many builds run at once, and the jobs of each. Builds overlap well, since linking uses one core."""
    at_once = max(1, min(builds, jobs, _MAX_BUILDS_AT_ONCE))
    return at_once, jobs // at_once


def local_builds(session: Session, globs: Sequence[str] | None, may_cross: bool = False) -> list[Build]:
    wanted, here = select_builds(session.project.plan, globs), Platform.host()
    crossed = _asked_to_cross(session, globs) if may_cross else []
    local = [build for build in wanted if build.platform == here or build in crossed]
    elsewhere = ", ".join(dict.fromkeys(build.os for build in wanted if build not in local))
    if not local:
        raise CannotCheck(f"this machine is {here.name}, and these builds need {elsewhere}")
    if elsewhere:
        left = len(wanted) - len(local)
        session.notice(f"{left} of the {len(wanted)} builds are left to other machines: {elsewhere}")
    if crossed:
        session.notice(f"{crossed[0].os} is cross-built; a release needs `opwheel smoke` to pass on such a machine")
    return local


def _asked_to_cross(session: Session, globs: Sequence[str] | None) -> list[Build]:
    """A cross-built wheel cannot be imported here, so it is made only for a glob that selects no native build."""
    crossed = []
    for glob in globs or ["*"]:
        selected = select_builds(session.project.plan, [glob])
        if all(build.platform != Platform.host() for build in selected):
            crossed += [build for build in selected if cross_builds(session.builder, build.platform)]
    return crossed


def one_of_each_kind(builds: Sequence[Build], matrix: Matrix) -> list[Build]:
    """Keeps only the newest of builds that differ only in versions, since each would download gigabytes."""
    chosen: dict[object, Build] = {}
    for build in sorted(builds, key=lambda build: build.resolved):
        settings = settings_of(matrix, build)._replace(toolkit=None, toolkit_path=None, runner=())
        chosen[build.os, build.framework, bool(build.toolkit), settings] = build
    return [build for build in builds if build in chosen.values()]
