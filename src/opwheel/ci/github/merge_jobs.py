"""Splits the merged wheels into jobs: one on the platform of each, and one on each GPU runner that takes a variant."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from opwheel.ci.github.jobs import HOSTED_RUNNERS, as_matrix, gpu_entry, labels_of, runs_on
from opwheel.errors import UsageError
from opwheel.formats import Plan
from opwheel.matrix import Matrix
from opwheel.matrix.runners import GpuRunner
from opwheel.plan.merges import Merge
from opwheel.plan.smoke_cells import gpu_runner_of
from opwheel.release.merges import choose_merges, goes_to_pypi


@dataclass(frozen=True)
class MergeJob:
    name: str
    wheels: str  # the name of the job that merges them
    runner: tuple[str, ...]
    gpu_runner: GpuRunner | None  # None for the job that merges
    optional: bool

    def takes(self, merge: Merge) -> bool:
        return _job_name(merge) == self.wheels

    def matrix_entry(self) -> dict[str, object]:
        where = gpu_entry(self.gpu_runner) if self.gpu_runner else {"runner": runs_on(self.runner)}
        return {"job": self.name, "wheels": self.wheels, **where, "optional": self.optional}


def merge_jobs(matrix: Matrix, plan: Plan) -> list[MergeJob]:
    by_name = defaultdict(list)
    for merge in choose_merges(matrix, plan).merges if goes_to_pypi(matrix, plan) else ():
        by_name[_job_name(merge)].append(merge)
    jobs = []
    for name, merges in by_name.items():
        parts = [merge.part(build) for merge in merges for build in merge.builds]
        optional = all(cell.optional for merge in merges for cell in merge.cells)
        jobs.append(MergeJob(name, name, parts[0].runner or (HOSTED_RUNNERS[parts[0].os],), None, optional))
        gpu_runners = dict.fromkeys(filter(None, (gpu_runner_of(matrix, part) for part in parts)))
        for number, runner in enumerate(gpu_runners, 1):
            jobs.append(MergeJob(f"{name}-gpu{number}", name, labels_of(runner), runner, optional))
    return jobs


def find_merge_job(matrix: Matrix, plan: Plan, name: str) -> MergeJob:
    job = next((job for job in merge_jobs(matrix, plan) if job.name == name), None)
    if job is None:
        raise UsageError(f"the plan has no job {name!r} for merged wheels")
    return job


def merge_matrix(jobs: Sequence[MergeJob], *, gpu: bool) -> str:
    return as_matrix([job.matrix_entry() for job in jobs if bool(job.gpu_runner) == gpu])


def _job_name(merge: Merge) -> str:
    """One job makes all abi3 wheels of a platform, since their tags depend on which optional builds pass."""
    return f"{merge.os}-abi3" if merge.python_tag.endswith("-abi3") else merge.id
