"""The ordinary opwheel commands that a job stands for. Its log shows them, for repeating on any machine."""

from collections.abc import Iterable
from pathlib import Path

from opwheel.ci.jobs import Job
from opwheel.matrix import Matrix
from opwheel.publish.steps.reuse import is_reused
from opwheel.records import read_results


def build_commands(matrix: Matrix, job: Job, plan_file: Path, wheelhouse: Path) -> list[list[str]]:
    reused = [result.build for result in read_results(wheelhouse) if result.build in job.builds and is_reused(result)]
    commands = []
    if fresh := [build for build in job.builds if build not in reused]:
        # Never `auto`, which would fall back to the host builder if the container engine failed.
        builder = "host" if matrix.build.builder == "host" else "cibuildwheel"
        limits = ["--time-budget", str(matrix.ci.time_budget), "--low-disk"]
        commands.append(["build", "--plan", str(plan_file), "--out", str(wheelhouse), "--builder", builder, *limits])
        commands[-1] += _only(fresh)
    if reused:
        commands.append(["smoke", "--plan", str(plan_file), "--dir", str(wheelhouse), *_only(reused)])
    return commands


def gpu_commands(job: Job, plan_file: Path, wheelhouse: Path) -> list[list[str]]:
    return [["smoke", "--gpu", "--plan", str(plan_file), "--dir", str(wheelhouse), *_only(job.builds)]]


def _only(builds: Iterable[str]) -> list[str]:
    return [f"--only={build}" for build in builds]
