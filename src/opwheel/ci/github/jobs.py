"""Deals a plan's builds into jobs. It depends on the plan alone, so each job can work out its own share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opwheel.errors import UsageError
from opwheel.formats import Plan
from opwheel.matrix import Matrix
from opwheel.plan.runners import gpu_runner_of

HOSTED_RUNNERS = {
    "linux-x86_64": "ubuntu-24.04",
    "linux-aarch64": "ubuntu-24.04-arm",
    "windows-amd64": "windows-2022",  # the Visual Studio of later images is too new for most CUDA toolkits
    "macos-arm64": "macos-15",
}
# GitHub takes 1 MB of outputs from a job, counted in UTF-16. These two matrices share it with those of the waves.
_MAX_MATRIX_CHARACTERS = 100_000


class Place(NamedTuple):
    """Builds share a job only if this is equal."""

    os: str
    runner: tuple[str, ...]
    gpu_runner: tuple[str, ...]
    optional: bool


@dataclass(frozen=True)
class WorkflowJob:
    name: str
    place: Place
    builds: tuple[str, ...]

    @property
    def wheels_artifact(self) -> str:
        return f"wheels-{self.name}"


def jobs_of(matrix: Matrix, plan: Plan) -> list[WorkflowJob]:
    places: dict[Place, list[str]] = {}
    for build in plan.builds:
        optional = all(cell.optional for cell in plan.cells_of(build))
        place = Place(build.os, build.runner or (HOSTED_RUNNERS[build.os],), gpu_runner_of(matrix, build), optional)
        places.setdefault(place, []).append(build.id)
    for size in range(1, max(map(len, places.values()), default=1) + 1):
        if sum(-(-len(builds) // size) for builds in places.values()) <= matrix.ci.max_jobs:
            jobs = [job for place, builds in places.items() for job in _split(place, builds, size)]
            if max(len(build_matrix(jobs)), len(gpu_matrix(jobs))) <= _MAX_MATRIX_CHARACTERS:
                return jobs
    raise UsageError(
        f"the builds need {len(places)} kinds of job, which do not fit in ci.max_jobs ({matrix.ci.max_jobs}) "
        "and GitHub's limit on outputs; raise it, or use fewer runners"
    )


def find_job(matrix: Matrix, plan: Plan, name: str) -> WorkflowJob:
    jobs = {job.name: job for job in jobs_of(matrix, plan)}
    if name not in jobs:
        raise UsageError(f"the plan has no job {name!r}; it has {', '.join(list(jobs)[:5]) or 'none'}")
    return jobs[name]


def build_matrix(jobs: Sequence[WorkflowJob]) -> str:
    """Workflows of the first release build from this, all at once."""
    return as_matrix([entry_of(job, job.place.runner) for job in jobs])


def gpu_matrix(jobs: Sequence[WorkflowJob]) -> str:
    return as_matrix([entry_of(job, job.place.gpu_runner) for job in jobs if job.place.gpu_runner])


def entry_of(job: WorkflowJob, labels: tuple[str, ...]) -> dict[str, object]:
    return {"job": job.name, "runner": labels, "optional": job.place.optional}


def as_matrix(include: list[dict[str, object]]) -> str:
    """Empty if there are no jobs, since GitHub refuses an empty matrix."""
    return json.dumps({"include": include}, separators=(",", ":")) if include else ""


def _split(place: Place, builds: list[str], size: int) -> list[WorkflowJob]:
    # Neighbours in the plan have the same framework and toolkit, so a job downloads few.
    shares = [tuple(builds[start : start + size]) for start in range(0, len(builds), size)]
    return [
        WorkflowJob(share[0] + (f"-and-{len(share) - 1}-more" if share[1:] else ""), place, share) for share in shares
    ]
