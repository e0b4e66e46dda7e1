"""Writes what a plan job leaves for the other jobs: plan.json, and their job matrices."""

from dataclasses import replace
from pathlib import Path

from opwheel.ci.github import actions
from opwheel.ci.github.jobs import gpu_matrix, jobs_of
from opwheel.ci.github.merge_jobs import merge_jobs, merge_matrix
from opwheel.ci.github.scheduling import EarlierWork, parts_of, wave_matrices
from opwheel.formats import Plan
from opwheel.matrix import Matrix
from opwheel.release.destinations.pypi.prepare import has_sdist


def write_plan_outputs(
    matrix: Matrix,
    matrix_file: Path,
    plan: Plan,
    out: Path,
    earlier: dict[str, EarlierWork],
    *,
    gpu: bool,
    secrets: bool = True,
) -> None:
    """`gpu` says whether the run uses GPUs, and `secrets` whether GitHub gives it the repository's secrets."""
    replace(plan, matrix_file=matrix_file.name).write(out / "plan.json")
    jobs = [job for job in jobs_of(matrix, plan) if job.gpu_runner and (secrets or not job.gpu_runner.secrets)]
    actions.set_outputs(gpu=gpu_matrix(jobs) if gpu else "")
    first, second, third = wave_matrices(parts_of(matrix, plan), earlier)
    actions.set_outputs(wave1=first, wave2=second, wave3=third)
    if plan.tag:
        merging = merge_jobs(matrix, plan)
        actions.set_outputs(merge=merge_matrix(merging, gpu=False), merge_gpu=merge_matrix(merging, gpu=True))
    has_host = any(build.os == "linux-x86_64" for build in plan.builds)
    actions.set_outputs(sdist="needed" if has_sdist(matrix, plan) and has_host else "")
