"""Makes one build's wheel: supplies, compile, repair, stamp."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from opwheel import process
from opwheel.build.carryover import carrying_over
from opwheel.build.cibuildwheel_builder import build_with_cibuildwheel, container_label
from opwheel.build.contents import require_binary
from opwheel.build.finish import finish, stamp_of
from opwheel.build.host_builder import build_on_host
from opwheel.build.job import JOB_MARK, Job, lay_out
from opwheel.build.providers import RepairRequest
from opwheel.build.recipe import Recipe
from opwheel.build.supplies import gather_supplies
from opwheel.store import Store, key_of, remove_tree


@dataclass(frozen=True)
class Conditions:
    """How a build runs. None of this changes its wheel."""

    log: Path
    jobs: int
    deadline: float | None  # on the monotonic clock
    keep: bool
    phase: Callable[[str], AbstractContextManager[None]]
    notice: Callable[[str], None]
    on_supplied: Callable[[], object]  # called when the network is free for other work


def work_folder(recipe: Recipe, store: Store) -> Path:
    """The same for every run of one build, so that ccache sees the same paths."""
    return store.cache.root / "work" / key_of(recipe.project.root, recipe.build.id)[:10]


def make_wheel(recipe: Recipe, store: Store, conditions: Conditions, out: Path) -> Path:
    log, phase = conditions.log, conditions.phase
    with phase("download"):
        supplies = gather_supplies(recipe, store, log)
    conditions.on_supplied()
    with _fresh_work_folder(recipe, store, conditions) as folder:
        with phase("compile"):
            job = lay_out(recipe, supplies, store, folder, conditions.jobs)
            _mention_overridden_variables(job, conditions)
            timeout = conditions.deadline and max(conditions.deadline - time.monotonic(), 0.001)
            if recipe.builder == "host":
                wheel, environment = build_on_host(job, store, log, timeout)
                job.library_paths += filter(None, environment.get("LD_LIBRARY_PATH", "").split(os.pathsep))
            else:
                with carrying_over(job, store):
                    wheel = build_with_cibuildwheel(job, supplies.providers, store, log, timeout)
        with phase("repair"):
            require_binary(wheel)
            if not recipe.container:
                paths = tuple(map(Path, job.library_paths))
                request = RepairRequest(recipe.build.target, supplies.providers, paths, supplies.framework_site)
                (folder / "repaired").mkdir()
                wheel = recipe.system.repair(wheel, folder / "repaired", request, log)
        with phase("stamp"):
            marks = stamp_of(recipe.build, supplies.cxx11_abi, recipe.project.matrix.release.site_url)
            return finish(wheel, recipe.build, marks, supplies.providers, folder, out)


@contextmanager
def _fresh_work_folder(recipe: Recipe, store: Store, conditions: Conditions) -> Iterator[Path]:
    folder = work_folder(recipe, store)
    with store.cache.locked(folder.parent.name, folder.name):
        if folder.exists():  # the last run may have been killed, and its compiler could still write here
            _end_leftovers(recipe, folder)
        remove_tree(folder)
        folder.mkdir()
        try:
            yield folder
        except BaseException:
            _end_leftovers(recipe, folder)
            raise
        finally:
            if conditions.keep:
                conditions.notice(f"the folder of {recipe.build.id} is kept: {folder}")
            else:
                remove_tree(folder)


def _end_leftovers(recipe: Recipe, folder: Path) -> None:
    if recipe.container:
        recipe.container.remove_labelled(container_label(folder))
    process.kill_marked(JOB_MARK, str(folder))


def _mention_overridden_variables(job: Job, conditions: Conditions) -> None:
    for name in sorted(job.recipe.settings.assigned & job.variables.keys()):
        conditions.notice(f"{name} in cibuildwheel's `environment` is overridden: the matrix decides it")
