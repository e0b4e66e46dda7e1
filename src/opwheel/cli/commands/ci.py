import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opwheel.cli import options
from opwheel.cli.output import say, warn

if TYPE_CHECKING:
    from opwheel.ci.jobs import Job
    from opwheel.plan import Project

command = typer.Typer(
    help="Steps of the generated workflows. They change together with `opwheel generate`.", no_args_is_help=True
)

JobName = Annotated[str, typer.Argument(metavar="JOB", help="A name from the plan job's output.")]
PlanFile = Annotated[Path, typer.Option("--plan", metavar="FILE", help="The plan job's plan.json.")]
Folder = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The wheels and their records.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For what later jobs need.")]
Tag = Annotated[str, typer.Option(help="The release's tag.")]
Results = Annotated[str, typer.Option(help="The results of the jobs before, like 'success skipped'.")]


@command.command("plan-pr")
def plan_pr(out: Out, matrix: options.MatrixFile = None) -> None:
    """Plan a pull request, or a push to the main branch."""
    from opwheel.cli.plan_table import print_plan
    from opwheel.matrix import DEFAULT_MATRIX
    from opwheel.publish.steps.planning import plan_pull_request
    from opwheel.store import Store

    if plan := plan_pull_request(matrix or DEFAULT_MATRIX, out, Store()):
        print_plan(plan)
        for warning in plan.warnings:
            warn(warning)


@command.command("plan-release")
def plan_release(
    tag: Tag,
    out: Out,
    add: Annotated[
        str | None, typer.Option(metavar="GLOBS", help="Only these cells, if the release lacks them.")
    ] = None,
    matrix: options.MatrixFile = None,
) -> None:
    """Plan the release of a tag, or an addition to it."""
    from opwheel.ci.tags import clean_tag
    from opwheel.cli.plan_table import print_plan
    from opwheel.matrix import DEFAULT_MATRIX
    from opwheel.publish.steps import planning
    from opwheel.store import Store

    globs = None if add is None else [glob.strip("'\"") for glob in add.replace(",", " ").split()]
    plan = planning.plan_release(matrix or DEFAULT_MATRIX, clean_tag(tag), globs, out, Store())
    if plan.builds:
        print_plan(plan)
    for warning in plan.warnings:
        warn(warning)


@command.command()
def reuse(job: JobName, tag: Tag, plan: PlanFile, folder: Folder) -> None:
    """Take and verify those of a job's wheels that the release already has."""
    from opwheel.publish.github import connect
    from opwheel.publish.steps.reuse import reuse_published
    from opwheel.store import Store

    for wheel in reuse_published(*_load_job(plan, job), tag, folder, connect(), Store()):
        print(f"{wheel} is published already, so it is checked instead of built")


@command.command()
def build(job: JobName, plan: PlanFile, folder: Folder) -> None:
    """Build, verify and smoke a job's share of the plan."""
    from opwheel.publish.steps.job_commands import build_commands

    project, found = _load_job(plan, job)
    _run_all(build_commands(project.matrix, found, plan, folder))


@command.command()
def gpu(job: JobName, plan: PlanFile, folder: Folder) -> None:
    """Run a job's wheels on this machine's GPU."""
    from opwheel.publish.steps.job_commands import gpu_commands

    _run_all(gpu_commands(_load_job(plan, job)[1], plan, folder))


@command.command()
def summary(
    plan: PlanFile,
    folder: Folder,
    out: Out,
    results: Results = "",
    skipped: Annotated[str, typer.Option(help="Why the plan job left no plan.")] = "",
) -> None:
    """Sum up a pull request's run, and fail unless it is good."""
    from opwheel.publish.steps.verdict import sum_up

    sum_up(_load(plan) if plan.exists() else None, folder, out, results, skipped)


@command.command()
def gate(
    tag: Tag,
    plan: PlanFile,
    folder: Folder,
    out: Out,
    run: Annotated[int | None, typer.Option(metavar="ID", help="The run whose artifacts hold the wheels.")] = None,
    results: Results = "",
) -> None:
    """Check a release, and prepare its checksums and the files for PyPI."""
    from opwheel.publish.github import connect
    from opwheel.publish.steps.verdict import gate_run
    from opwheel.publish.supply import RunWheelhouse, Wheelhouse
    from opwheel.store import Store

    project = _load(plan)
    wheelhouse = RunWheelhouse(folder, project, connect(), run) if run else Wheelhouse(folder)
    gate_run(project, wheelhouse, tag, out, results, Store())


@command.command()
def watch(matrix: options.MatrixFile = None) -> None:
    """Report new framework releases, and whether the published wheels link against them."""
    from opwheel.matrix import DEFAULT_MATRIX, load_matrix
    from opwheel.publish.github import connect
    from opwheel.publish.steps import watch
    from opwheel.store import Store

    watch.watch(load_matrix(matrix or DEFAULT_MATRIX), connect(), Store())


def _load(plan: Path) -> "Project":
    from opwheel.plan import load_project
    from opwheel.store import Store

    return load_project(Store(), plan_file=plan)


def _load_job(plan: Path, job: str) -> tuple["Project", "Job"]:
    from opwheel.ci.jobs import find_job

    project = _load(plan)
    return project, find_job(project.matrix, project.plan, job)


def _run_all(commands: list[list[str]]) -> None:
    from opwheel.cli.app import make_app

    for arguments in commands:
        say(f"$ opwheel {shlex.join(arguments)}")
        try:
            make_app()(arguments, prog_name="opwheel")
        except SystemExit as ended:
            if ended.code:
                raise
