"""Splits a plan's builds into jobs. That depends on the plan alone, so each job can work out its own share."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from opwheel.errors import UsageError
from opwheel.formats import Build, Plan
from opwheel.matrix import Matrix
from opwheel.matrix.runners import EXPRESSION, LABEL_CONTEXTS, GpuRunner
from opwheel.plan import Project
from opwheel.plan.kernel_groups import version_key
from opwheel.plan.smoke_cells import gpu_runner_of

HOSTED_RUNNERS = {
    "linux-x86_64": "ubuntu-24.04",
    "linux-aarch64": "ubuntu-24.04-arm",
    "windows-amd64": "windows-2022",  # the Visual Studio of later images is too new for most CUDA toolkits
    "macos-arm64": "macos-15",
}
# GitHub takes 1 MB of outputs from a job, counted in UTF-16. The matrices of the waves and of the GPU jobs share it.
_MAX_MATRIX_CHARACTERS = 100_000


@dataclass(frozen=True)
class WorkflowJob:
    builds: tuple[str, ...]
    os: str
    runner: tuple[str, ...]
    gpu_runner: GpuRunner | None
    optional: bool

    @property
    def name(self) -> str:
        first, *others = self.builds
        return f"{first}-and-{len(others)}-more" if others else first

    @property
    def wheels_artifact(self) -> str:
        return f"wheels-{self.name}"

    def matrix_entry(self, runner: tuple[str, ...]) -> dict[str, object]:
        return {"job": self.name, "runner": runs_on(runner), "optional": self.optional}


def jobs_of(matrix: Matrix, plan: Plan) -> list[WorkflowJob]:
    """Return one job for all Pythons of a framework version, which share a compiler cache; or fewer if need be."""
    # The keys are jobs with no builds yet. Builds can share a job only if all else about it is equal.
    kinds: dict[WorkflowJob, dict[Hashable, list[str]]] = defaultdict(lambda: defaultdict(list))
    for build in plan.builds:
        runner = build.runner or (HOSTED_RUNNERS[build.os],)
        optional = all(cell.optional for cell in plan.cells_of(build))
        kind = WorkflowJob((), build.os, runner, gpu_runner_of(matrix, build), optional)
        kinds[kind][_job_key(build)].append(build.id)
    for groups_per_job in range(1, max(map(len, kinds.values()), default=1) + 1):
        jobs = []
        for kind, by_key in kinds.items():
            # Neighbours in the plan have the same framework and toolkit, so a job downloads few.
            groups = list(by_key.values())
            for start in range(0, len(groups), groups_per_job):
                builds = chain.from_iterable(groups[start : start + groups_per_job])
                jobs.append(replace(kind, builds=tuple(builds)))
        build_matrix = as_matrix([job.matrix_entry(job.runner) for job in jobs])
        characters = max(len(build_matrix), len(gpu_matrix(jobs)))
        if len(jobs) <= matrix.ci.max_jobs and characters <= _MAX_MATRIX_CHARACTERS:
            return jobs
    raise UsageError(
        f"the builds need {len(kinds)} kinds of job, which do not fit in ci.max_jobs ({matrix.ci.max_jobs}) "
        "and GitHub's limit on outputs; raise it, or use fewer runners"
    )


def artifact_by_build(project: Project) -> dict[str, str]:
    """Return the name of the artifact that holds each build's wheel."""
    return {build: job.wheels_artifact for job in jobs_of(project.matrix, project.plan) for build in job.builds}


def gpu_matrix(jobs: Sequence[WorkflowJob]) -> str:
    return as_matrix([job.matrix_entry(job.runner) | gpu_entry(job.gpu_runner) for job in jobs if job.gpu_runner])


def gpu_entry(runner: GpuRunner) -> dict[str, object]:
    """Return what a job's matrix says of its GPU runner. The workflow hands a job only the secrets that this names."""
    return {"runner": runs_on(labels_of(runner))} | ({"secrets": runner.secrets} if runner.secrets else {})


def labels_of(runner: GpuRunner) -> tuple[str, ...]:
    return runner.labels or (HOSTED_RUNNERS["linux-x86_64"],)


def runs_on(labels: Sequence[str]) -> str:
    """Return the labels as JSON for a workflow's `format`, with {N} for the Nth of the contexts that they may use.

    GitHub evaluates nothing in a job's output. Filling them in here would not do, as a job that is run again keeps the
    first attempt's plan.
    """
    pieces = EXPRESSION.split(json.dumps(labels, separators=(",", ":")))
    pieces[::2] = [text.replace("{", r"\u007b").replace("}", r"\u007d") for text in pieces[::2]]
    pieces[1::2] = [f"{{{LABEL_CONTEXTS.index(context.lower())}}}" for context in pieces[1::2]]
    return "".join(pieces)


def as_matrix(include: list[dict[str, object]]) -> str:
    """Return a job matrix as JSON, or nothing if there are no jobs, since GitHub refuses an empty matrix."""
    return json.dumps({"include": include}, separators=(",", ":")) if include else ""


def _job_key(build: Build) -> Hashable:
    # On Windows each Python compiles its kernels anew, and several in turn would outlast a job.
    return build.id if build.toolkit and build.platform.system == "windows" else version_key(build)
