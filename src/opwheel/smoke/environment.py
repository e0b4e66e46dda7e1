"""A clean environment with one exact framework file, outside the checkout and under an awkward path."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from opwheel.cache import Store, key_of, remove_tree
from opwheel.cache.uv import make_environment, uv_install
from opwheel.errors import CannotCheck, WheelFault
from opwheel.model.platform import Python
from opwheel.process import Finished
from opwheel.smoke.probe.environment import modules_by_project, undeclared_modules
from opwheel.smoke.probe.session import AWKWARD_NAME
from opwheel.wheel import WheelArchive, WheelRef

_NOT_THE_WHEELS_FAULT = re.compile(
    r"Failed to (fetch|download)|[Nn]etwork (connectivity is|was) disabled|No space left"
)


@dataclass(frozen=True)
class CleanEnvironment:
    python: Path
    bytecode: Path  # outlives the environment, since compiling a framework takes longer than importing it
    framework: tuple[str, ...]  # as arguments to the installer
    store: Store
    log: Path

    def install(self, wheel: Path) -> None:
        finished = self._install(wheel)
        if not finished.ok:
            kind = CannotCheck if _NOT_THE_WHEELS_FAULT.search(finished.output) else WheelFault
            raise kind(f"the wheel does not install beside its framework: {_last_words(finished)}")

    def add_for_script(self, wheel: Path, requires: Sequence[str]) -> list[str]:
        """Install what only the script needs. Return the modules that came with it, and that no user is told of."""
        declared = {*modules_by_project(self.python), *required_projects(wheel)}
        finished = self._install(wheel, *requires)
        if not finished.ok:
            raise CannotCheck(f"cannot install smoke.requires: {_last_words(finished)}")
        return undeclared_modules(self.python, declared)

    def _install(self, wheel: Path, *requires: str) -> Finished:
        # With the framework named again, a wheel that would replace it is an error rather than an upgrade.
        wanted = (*self.framework, str(wheel.resolve()), *requires)
        return uv_install(self.store, "--python", self.python, *wanted, log=self.log)


def required_projects(wheel: Path) -> set[str]:
    """Return the projects that a wheel requires, in its extras too."""
    with WheelArchive(wheel) as archive:
        return {canonicalize_name(each.name) for each in archive.metadata.requirements}


@contextmanager
def clean_environment(
    store: Store,
    python: Python,
    framework: WheelRef | None,
    requires: Sequence[str],
    log: Path,
    companions: Sequence[WheelRef] = (),
) -> Iterator[CleanEnvironment]:
    """Make a temporary environment. Its files are hard links into uv's cache, so it costs next to no disk."""
    key = key_of(framework and framework.identity, python)[:10]  # short, for Windows' path limit
    folder = store.cache.root / "smoke" / key
    files = [str(store.fetch(wheel)) for wheel in (framework, *companions) if wheel]
    wanted = (*files, *requires)
    with store.cache.locked("smoke", key), store.cache.mutable_folder("bytecode", key) as bytecode:
        remove_tree(folder)
        try:
            interpreter = make_environment(store, folder / AWKWARD_NAME, python, log)
            finished = uv_install(store, "--python", interpreter, *wanted, log=log) if wanted else None
            if finished and not finished.ok:
                what = framework.filename if framework else ", ".join(requires)
                raise CannotCheck(f"cannot install {what}: {_last_words(finished)}")
            yield CleanEnvironment(interpreter, bytecode, wanted, store, log)
        finally:
            remove_tree(folder)


def _last_words(finished: Finished) -> str:
    return " ".join(finished.tail(8).split())
