"""Runs a workflow's build, GPU and merge jobs. Build logs show ordinary commands, for repeating on any machine."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opwheel.build.builders.choice import Builder
from opwheel.ci.github.jobs import WorkflowJob
from opwheel.ci.github.merge_jobs import find_merge_job
from opwheel.ci.github.run_wheelhouse import RunWheelhouse
from opwheel.ci.github.scheduling import JobPart, find_part
from opwheel.ci.github.steps.cache_transfer import CacheTransfer
from opwheel.ci.github.steps.checkout import delete_other_tags, mark_prepared
from opwheel.formats import read_results, result_path
from opwheel.matrix import Matrix
from opwheel.model.shard import Shard
from opwheel.net.github import connect
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.existing_wheels import recheck, run_smokes
from opwheel.pipeline.merge import merge_and_prove, wheels_to_merge
from opwheel.pipeline.sdists import compile_sdists
from opwheel.pipeline.session import Session
from opwheel.plan import PULL_REQUEST
from opwheel.plan.merges import recorded_project
from opwheel.plan.smoke_cells import gpu_runner_of
from opwheel.release.gate.check import Refused
from opwheel.release.gate.proof import by_problem, is_reused, judge
from opwheel.release.merges import choose_merges
from opwheel.release.wheelhouse import Wheelhouse
from opwheel.smoke.remote.command import Via


@dataclass(frozen=True)
class JobRunner:
    """Its methods return exit codes, as do `run_command` and `report`."""

    session: Session
    plan_file: Path
    run_command: Callable[[list[str]], int]
    report: Callable[[Sequence[BuildState]], int]
    warn: Callable[[str], None]

    def build(self, name: str, transfer_folder: Path | None, sdist_folder: Path | None) -> int:
        project = self.session.project
        delete_other_tags(project)
        part = find_part(project, name)
        if transfer_folder is None:
            return self._build(part, sdist_folder)
        transfer = CacheTransfer(part, transfer_folder, self.warn)
        transfer.restore()
        exit_code = self._build(part, sdist_folder)
        # After a failure, the work is kept for the next attempt.
        is_for_later_releases = project.matrix.release.reuse_compiled and project.plan.profile != PULL_REQUEST
        if exit_code or part.is_upstream or is_for_later_releases:
            transfer.save()
        if not exit_code:
            transfer.drop_unused_kernels()
        return exit_code

    def smoke_on_gpu(self, name: str) -> int:
        job = find_part(self.session.project, name).job
        command = ["smoke", "--gpu", f"--plan={self.plan_file}", f"--dir={self.session.out}", "--low-disk"]
        if job.gpu_runner and job.gpu_runner.via:
            command += [f"--via={job.gpu_runner.via}", *(f"--secret={name}" for name in job.gpu_runner.secrets)]
        return self._for_required_cells(job, self.run_command(command + _only(job.builds)))

    def _build(self, part: JobPart, sdist_folder: Path | None) -> int:
        matrix, wheelhouse = self.session.project.matrix, self.session.out
        reused = {
            each.build: each for each in read_results(wheelhouse) if is_reused(each) and each.build in part.builds
        }
        fresh = [build for build in part.builds if build not in reused]
        command = build_command(matrix, fresh, self.plan_file, wheelhouse, part.shard)
        exit_codes = [self.run_command(command) if fresh else 0]
        if part.shard:
            return exit_codes[0]
        mark_prepared(matrix, fresh, wheelhouse)
        if reused:
            exit_codes.append(self.report([recheck(self.session, result) for result in reused.values()]))
        worst = min(filter(None, exit_codes), default=0)  # a fault outranks "could not check"
        exit_code = self._for_required_cells(part.job, worst)
        if sdist_folder and not exit_code:
            session = replace(self.session, builder=_builder_of(matrix), low_disk=False)
            compile_sdists(session, part.builds, sdist_folder)
        return exit_code

    def _for_required_cells(self, job: WorkflowJob, exit_code: int) -> int:
        """A failed job stops the release, which an optional cell that shares its wheel with required ones must not."""
        if exit_code == 0 or job.optional:
            return exit_code
        verdicts = judge(self.session.project, read_results(self.session.out), for_release=False)
        lost = [verdict for verdict in verdicts if verdict.problem and verdict.build.id in job.builds]
        only_optional_failed = lost and not any(verdict.blocks for verdict in lost)
        return 0 if only_optional_failed else exit_code


def build_command(
    matrix: Matrix, builds: Iterable[str], plan_file: Path, wheelhouse: Path, shard: Shard | None = None
) -> list[str]:
    command = ["build", f"--plan={plan_file}", f"--out={wheelhouse}", f"--builder={_builder_of(matrix)}"]
    command += [f"--time-budget={matrix.ci.time_budget}", "--low-disk"]
    if shard:
        command.append(f"--shard={shard}")
    return command + _only(builds)


def _builder_of(matrix: Matrix) -> Builder:
    """A job never uses `auto`, which would change to another builder if the container engine failed."""
    return "host" if matrix.build.builder == "host" else "cibuildwheel"


def _only(builds: Iterable[str]) -> list[str]:
    return [f"--only={build}" for build in builds]


def merge_for_job(session: Session, name: str, records: Path, run: int | None) -> list[BuildState]:
    """Merge and verify a job's wheels. This step holds a token, so it runs none of the package's code."""
    project = session.project
    job = find_merge_job(project.matrix, project.plan, name)
    verdicts = judge(project, read_results(records), for_release=True)
    if any(verdict.blocks for verdict in verdicts):
        raise Refused(by_problem(verdict for verdict in verdicts if verdict.blocks))
    choice = choose_merges(project.matrix, project.plan, {each.cell.id for each in verdicts if each.problem})
    merges = [merge for merge in choice.merges if job.takes(merge)]
    if not merges:
        session.notice("there is nothing to merge, since the optional builds that would be new to PyPI did not pass")
        return []

    builds = {build.id for merge in merges for build in merge.builds}
    wheelhouse = RunWheelhouse(records, project, connect(), run, builds) if run else Wheelhouse(records)
    return merge_and_prove(replace(session, smoke=False), merges, wheels_to_merge(wheelhouse, merges))


def smoke_for_job(session: Session, name: str) -> list[BuildState]:
    """Smoke-test the merged wheels in the session's folder, on the CPU or the GPU as the job's runner is meant to."""
    project = session.project
    job = find_merge_job(project.matrix, project.plan, name)
    results = read_results(session.out)
    if not results:  # there was nothing to merge
        return []
    merged = recorded_project(project, results)
    runner, parts = job.gpu_runner, []
    for part in merged.plan.builds:
        if runner in (None, gpu_runner_of(project.matrix, part)):
            parts.append(part)
        else:
            # This job's copy would replace the record that another runner adds its evidence to.
            result_path(session.out, part.id).unlink()
    if not parts:
        return []
    via = Via.parse(runner.via, runner.secrets) if runner and runner.via else None
    return run_smokes(replace(session, project=merged), parts, gpu=bool(runner), every=False, named=True, via=via)
