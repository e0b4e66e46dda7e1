"""A clean environment with one exact framework file, outside the checkout and under an awkward path."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from opwheel.errors import CannotCheck, WheelFault
from opwheel.model.platform import Python
from opwheel.runtime.probe import AWKWARD_NAME
from opwheel.store import Store, key_of, remove_tree
from opwheel.store.uv import make_environment, uv_install
from opwheel.wheel import WheelRef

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
        """With the framework named again, a wheel that would replace it is an error rather than an upgrade."""
        wanted = (*self.framework, str(wheel.resolve()))
        finished = uv_install(self.store, "--python", self.python, *wanted, log=self.log)
        if not finished.ok:
            kind = CannotCheck if _NOT_THE_WHEELS_FAULT.search(finished.output) else WheelFault
            raise kind(f"the wheel does not install beside its framework: {' '.join(finished.tail(8).split())}")


@contextmanager
def clean_environment(
    store: Store, python: Python, framework: WheelRef | None, requires: Sequence[str], log: Path
) -> Iterator[CleanEnvironment]:
    """Its files are hard links into uv's cache, so it costs seconds and next to no disk."""
    key = key_of(framework and framework.identity, python)[:10]  # short, for Windows' path limit
    folder = store.cache.root / "smoke" / key
    wanted = (str(store.fetch(framework)), *requires) if framework else tuple(requires)
    with store.cache.locked("smoke", key), store.cache.growing("bytecode", key) as bytecode:
        remove_tree(folder)
        try:
            interpreter = make_environment(store, folder / AWKWARD_NAME, python, log)
            if wanted and not (finished := uv_install(store, "--python", interpreter, *wanted, log=log)).ok:
                what = framework.filename if framework else ", ".join(requires)
                raise CannotCheck(f"cannot install {what}: {' '.join(finished.tail(8).split())}")
            yield CleanEnvironment(interpreter, bytecode, wanted, store, log)
        finally:
            remove_tree(folder)
