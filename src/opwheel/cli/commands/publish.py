import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from opwheel.cli import options


def command(
    tag: Annotated[
        str | None, typer.Option(metavar="TAG", help="The release's tag. [default: that of the wheels' version]")
    ] = None,
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="The wheels and their records.")] = Path(
        "wheelhouse"
    ),
    repo: options.Repository = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|s3://BUCKET/PATH", help="Publish the wheels and their site there, and not on GitHub."
        ),
    ] = None,
    run: Annotated[
        int | None, typer.Option(metavar="ID", help="Take wheels that the folder lacks from this run's artifacts.")
    ] = None,
    commit: Annotated[
        str | None,
        typer.Option(
            metavar="HASH", help="The commit that the wheels and the tag must be of. [default: that of --tag, or HEAD]"
        ),
    ] = None,
    matrix: options.MatrixFile = None,
    plan: options.PlanFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the work, and publish nothing.")] = False,
) -> None:
    """Check a release, write its manifest, and upload both to GitHub, a folder or a bucket. A second run resumes."""
    from opwheel.ci.github.run_wheelhouse import RunWheelhouse
    from opwheel.cli.output import say, warn
    from opwheel.errors import UsageError
    from opwheel.formats import MANIFEST_NAME
    from opwheel.plan import load_project
    from opwheel.release.destinations import destination_at
    from opwheel.release.destinations.delivery import Delivery
    from opwheel.release.destinations.github.destination import GitHubReleases
    from opwheel.release.destinations.protocol import Destination
    from opwheel.release.gate import pass_gate
    from opwheel.release.supply import Wheelhouse
    from opwheel.release.tags import clean_tag
    from opwheel.release.today import commit_tagged
    from opwheel.store import Store
    from opwheel.store.github import connect, default_repository

    commit = commit and commit.strip().lower()
    if commit is not None and not re.fullmatch("[0-9a-f]{7,64}", commit):
        raise UsageError(f"--commit takes a commit's hash, as `git rev-parse HEAD` prints it, not {commit!r}")
    project = load_project(Store(), matrix, plan)
    wheelhouse = RunWheelhouse(folder, project, connect(repo), run) if run else Wheelhouse(folder)
    tag = clean_tag(tag) if tag and project.plan.occasion == "release" else None
    passed = pass_gate(project, wheelhouse, tag, commit or (commit_tagged(project, tag) if tag else None))
    if run and project.matrix.release.reuse_compiled:
        passed = replace(passed, manifest=replace(passed.manifest, runs=(run,)))
    manifest = passed.manifest
    manifest.write(folder / MANIFEST_NAME)
    say(f"{manifest.tag} passes the gate: {len(manifest.wheels)} wheels for {len(manifest.cells)} cells")
    for warning in passed.provenance.warnings:
        warn(warning)
    for cell in manifest.missing:
        warn(f"the optional cell {cell.id} is left out: {cell.reason}")

    if unasked := dry_run and to is None and not (repo or default_repository()):
        warn("no GitHub repository is known, so this is the work for a new release; name one with --repo")
    if to is None:
        destination: Destination = GitHubReleases(None if unasked else connect(repo))
    else:
        destination = destination_at(to, nightly=manifest.nightly)
    delivery = Delivery(project, passed, wheelhouse, commit)
    tasks = destination.tasks(delivery)
    if manifest.nightly:
        tasks += destination.drop_nightlies(delivery, project.matrix.release.nightly.keep)
    for task in tasks:
        print(f"would {task.what}" if dry_run else task.what, flush=True)
        if not dry_run:
            task.do()
    if destination.address and not (dry_run and tasks):
        done = "published" if tasks else "nothing to do; it is all published"
        print(f"{'left as a draft' if project.plan.occasion == 'rehearsal' else done} at {destination.address}")
