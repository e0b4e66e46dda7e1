"""Builds the package's source distribution from the same staged sources as its wheels."""

import shutil
from pathlib import Path

from opwheel.build.builders.choice import builder_for_sdist
from opwheel.build.builders.host import build_on_host
from opwheel.build.dependencies import fetch_dependencies
from opwheel.build.diagnostics.failures import explain
from opwheel.build.job import BuildContext, StepFailed
from opwheel.build.prepare import prepare_job
from opwheel.build.recipe import make_recipe
from opwheel.build.sources.snapshot import taking_snapshot
from opwheel.cache import Store
from opwheel.errors import CannotCheck
from opwheel.files import replacing
from opwheel.formats import Build, Plan
from opwheel.model.platform import Platform
from opwheel.plan import Project


def builds_that_compile_sdist(plan: Plan, platform: Platform) -> list[Build]:
    """Chooses one build for each framework, with CUDA if possible, since such a build reads the most files."""
    builds = [build for build in plan.builds if build.resolved and build.platform == platform]
    required = [build for build in builds if not all(cell.optional for cell in plan.cells_of(build))]
    chosen: dict[str, Build] = {}
    for build in sorted(required or builds, key=lambda build: (build.toolkit is None, len(build.patches))):
        chosen.setdefault(build.framework, build)
    return list(chosen.values())


def build_sdist(project: Project, store: Store, out: Path) -> Path:
    """Builds the sdist in the environment of one of the builds, since a setup.py may import its framework."""
    host = Platform.host()
    local = [build for build in project.plan.builds if build.resolved and build.platform == host]
    if not local:
        raise CannotCheck(f"the sdist is made like a build for this machine, and the plan has none for {host.name}")
    build = min(local, key=lambda build: build.toolkit is not None)
    with taking_snapshot(project, store.cache, out) as snapshot, store.cache.scratch() as folder:
        recipe = make_recipe(project, build, snapshot.sources, builder_for_sdist(build), store.offline)
        context = BuildContext(store, folder / "log")
        job = prepare_job(recipe, context, fetch_dependencies(recipe, store, context.log), folder)
        # An sdist serves every cell, so it must not learn of this one.
        job.variables = {name: value for name, value in job.variables.items() if not name.startswith("OPWHEEL_")}
        try:
            sdist = build_on_host(job, "sdist")
        except StepFailed as failure:
            raise explain(job, failure) from failure
        with replacing(out / sdist.name) as partial:
            shutil.copyfile(sdist, partial)
    return out / sdist.name
