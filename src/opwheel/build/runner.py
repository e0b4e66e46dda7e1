"""Runs a job in a fresh work folder, through its builder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opwheel.build.builders.cibuildwheel import build_with_cibuildwheel, container_caches, container_label
from opwheel.build.builders.host import build_on_host
from opwheel.build.diagnostics.progress import reporting_progress
from opwheel.build.job import BuildContext, Job
from opwheel.build.recipe import Recipe
from opwheel.cache import key_of, remove_tree


@contextmanager
def fresh_work_folder(recipe: Recipe, context: BuildContext) -> Iterator[Path]:
    # Every run of one build gets the same folder, so that ccache sees the same paths.
    name = key_of(recipe.project.root, recipe.build.id)[:10]
    folder = context.store.cache.root / "work" / name
    with context.store.cache.locked("work", name):
        if folder.exists():  # the last run may have been killed, and its container could still write here
            _remove_container(recipe, folder)
        remove_tree(folder)
        folder.mkdir()
        kept = folder
        try:
            yield folder
            if context.keep:
                # A wheel that has this folder's path baked in must not find it there during smoke.
                kept = folder.with_name(f"{folder.name}-kept")
                remove_tree(kept)
                folder.rename(kept)
        finally:
            if context.keep:
                context.notice(f"the folder of {recipe.build.id} is kept: {kept}")
            else:
                remove_tree(folder)


def run_builder(job: Job) -> Path:
    """Returns the wheel, which is repaired already if a container made it. Raises `StepFailed`."""
    recipe = job.recipe
    for name in sorted(recipe.settings.assigned & job.variables.keys()):
        job.context.notice(f"{name} in cibuildwheel's `environment` is overridden: the matrix decides it")
    try:
        with reporting_progress(job), container_caches(job):
            if recipe.builder == "cibuildwheel":
                return build_with_cibuildwheel(job)
            return build_on_host(job)
    except BaseException:
        _remove_container(recipe, job.folder)
        raise
    finally:
        if recipe.container:
            written = [path for path, (_, writable) in job.mounts.items() if writable]
            recipe.container.restore_ownership(written, made_inside=job.state)


def _remove_container(recipe: Recipe, folder: Path) -> None:
    if recipe.container:
        recipe.container.remove_labelled(container_label(folder))
