"""Takes from published releases what need not be made again: their wheels, and what their runs compiled.

Only a run can write its artifacts, and only `publish` names a run in a manifest. So a pull request reaches none of it.
"""

import fnmatch
import tempfile
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple

from opwheel.ci.github.jobs import jobs_of
from opwheel.ci.github.scheduling import COMPILED, EarlierWork, JobPart, find_part, shards_of
from opwheel.formats import Build, Plan
from opwheel.net.github import GitHub, connect
from opwheel.net.github.artifacts import artifacts_of, take_files
from opwheel.net.github.releases import each_release, find_published
from opwheel.plan import Project
from opwheel.plan.kernel_groups import compiles_kernels_on_linux, group_key, version_key
from opwheel.plan.project import matrix_of
from opwheel.release.destinations.github.published import manifest_of
from opwheel.release.destinations.published import OnGitHub

_MOST_RUNS = 5


class _ReleaseRun(NamedTuple):
    id: int
    jobs: list[tuple[Build, str]]  # each build, in the plan's order, with the job that kept its work


def find_earlier_work(github: GitHub, tag: str, plan: Plan, parts: Sequence[JobPart]) -> dict[str, EarlierWork]:
    """Choose one run for each part, by its name: the latest with its framework version, or else with its kernels."""
    ids = islice(_published_runs(github, tag, plan.occasion == "nightly"), _MOST_RUNS)
    runs = list(filter(None, [_read_run(github, run) for run in ids]))
    builds = {build.id: build for build in plan.builds}
    sharded = {part.job.name for part in parts if part.shard}
    found = {}
    for part in parts:
        # A job's own shards bring it all but the files that depend on its Python.
        links_shards = part.shard is None and part.job.name in sharded
        preferences = [(_python_key,)] if links_shards else [(_python_key, version_key), (group_key,)]
        for keys, run in product(preferences, runs):
            jobs = _jobs_like(run, [builds[build] for build in part.builds], keys)
            if jobs:
                shards = [] if links_shards else [shards_of(job) for job in jobs]
                found[part.name] = EarlierWork(run.id, (*jobs, *shards))
                break
    return found


def _python_key(build: Build) -> Hashable:
    return version_key(build), build.python


def _jobs_like(run: _ReleaseRun, builds: list[Build], keys: Sequence[Callable[[Build], Hashable]]) -> list[str]:
    """For each build and key, find the run's first job that made a build with an equal key."""
    jobs: set[str] = set()
    for build, key in product(builds, keys):
        if key is _python_key or compiles_kernels_on_linux(build):
            alike = (job for other, job in run.jobs if key(other) == key(build))
            jobs.update(islice(alike, 1))
    return sorted(jobs)


def _published_runs(github: GitHub, tag: str, with_nightlies: bool) -> Iterator[int]:
    """Yield this tag's runs first, for an addition to it, and then the others, newest first."""
    own = find_published(github, tag)
    others = (release for release in each_release(github) if release.tag != tag)
    for release in chain([own] if own else [], others):
        manifest = manifest_of(release)
        if manifest and (with_nightlies or not manifest.nightly):
            if not manifest.runs and release.tag != tag:
                return  # the older ones are older than the setting, and each would cost requests
            yield from reversed(manifest.runs)


def _read_run(github: GitHub, run: int) -> _ReleaseRun | None:
    described = github.find(f"actions/runs/{run}")
    if not described or described["event"] not in ("push", "workflow_dispatch", "schedule"):
        return None
    artifacts = {name: artifact for name, artifact in artifacts_of(github, run).items() if not artifact.expired}
    if "plan" not in artifacts:
        return None
    with tempfile.TemporaryDirectory() as folder:
        take_files(github, artifacts["plan"], ["plan.json"], Path(folder))
        plan = Plan.read(Path(folder, "plan.json"))
    job_of: dict[str, str] = {}
    for job in jobs_of(matrix_of(plan, f"the plan of the run {run}"), plan):
        if COMPILED + job.name in artifacts or fnmatch.filter(artifacts, COMPILED + shards_of(job.name)):
            job_of |= dict.fromkeys(job.builds, job.name)
    return _ReleaseRun(run, [(build, job_of[build.id]) for build in plan.builds if build.id in job_of])


def reuse_published(project: Project, job_name: str, tag: str, wheelhouse: Path) -> list[str]:
    """Download those of the job's wheels that the release has, and leave records that say only that they are built."""
    job = find_part(project, job_name).job
    published = OnGitHub(connect()).find(tag)
    if published is None:
        return []
    builds = [build for build in project.plan.builds if build.id in job.builds]
    return [result.wheel.filename for result in published.take(project.plan, builds, wheelhouse) if result.wheel]
