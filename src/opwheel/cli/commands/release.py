"""`preflight`, `index` and `publish`. The last two pass the gate, and then do a destination's tasks."""

import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from opwheel.adopt.preflight import check_everything
from opwheel.cache import Store
from opwheel.ci.github.run_wheelhouse import RunWheelhouse
from opwheel.cli.output import say, warn
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.files import NotOurs, is_free_or_opens_with
from opwheel.formats import MANIFEST_NAME, Build
from opwheel.formats.site import NIGHTLY_FOLDER, RELEASES_NAME, SiteContents
from opwheel.matrix import DEFAULT_MATRIX, load_matrix
from opwheel.net.github import connect, default_repository
from opwheel.pipeline.sdists import compile_sdist
from opwheel.pipeline.session import Session
from opwheel.plan import Project, load_project
from opwheel.plan.project import note_addresses
from opwheel.redact import redact
from opwheel.release.additions import ADDITION
from opwheel.release.destinations import Task
from opwheel.release.destinations.catch_up import with_what_it_lacks
from opwheel.release.destinations.github.published import published_releases
from opwheel.release.destinations.github.upload import GitHubUpload
from opwheel.release.destinations.hosted import storage_at
from opwheel.release.destinations.hosted.mirror import mirror_tasks
from opwheel.release.destinations.hosted.publish import SiteUpload
from opwheel.release.destinations.published import chosen_destination
from opwheel.release.destinations.pypi.prepare import refuse_taken_names
from opwheel.release.earlier.joining import Joining
from opwheel.release.earlier.sources import loose_wheels, wheels_of_release
from opwheel.release.gate.check import CheckedRelease, pass_gate
from opwheel.release.gate.checkout import commit_tagged
from opwheel.release.gate.merged import pass_merged_gate, refuse_other_wheels
from opwheel.release.preflight import Checked
from opwheel.release.site.ownership import is_own
from opwheel.release.tags import clean_tag
from opwheel.release.wheelhouse import Wheelhouse
from opwheel.verify.framework_choice import parse_against

_MANIFEST_OPENING = b'{\n "format": 1,\n "package": '
_WORDS = {"ok": "ok", "note": "note", "fault": "FAULT", "unchecked": "could not check"}


def preflight(args: Namespace) -> int:
    store = Store()

    def compile_here(project: Project, build: Build, sdist: Path) -> None:
        session = Session(project, store, Path("wheelhouse"), say, builder=project.matrix.build.builder)
        compile_sdist(session, build, sdist)

    return report_preflight(check_everything(args.matrix or DEFAULT_MATRIX, args.repo, args.tag, store, compile_here))


def index(args: Namespace) -> None:
    root = storage_at(args.out)
    if args.repo is None:
        project = load_project(Store(offline=args.offline), args.matrix, args.plan, args.profile)
        checked = through_the_gate(project, Wheelhouse(args.wheelhouse or Path("wheelhouse")), args.tag, args.commit)
        tasks = SiteUpload(
            checked, root, args.site_url or project.matrix.release.site_url, offline=args.offline
        ).tasks()
    elif args.wheelhouse or args.plan or args.profile or args.tag or args.commit:
        raise UsageError(
            "--repo lists the releases on GitHub, so it goes with no --wheelhouse, --plan, --profile, --tag or --commit"
        )
    else:
        if args.site_url is None and (args.matrix or DEFAULT_MATRIX.is_file()):
            args.site_url = load_matrix(args.matrix or DEFAULT_MATRIX).release.site_url
        github = connect(args.repo)
        tasks = mirror_tasks(root, github.repository, published_releases(github), args.site_url)
    carry_out(tasks, dry_run=args.dry_run)
    if args.dry_run:
        return
    for storage in (root.below(NIGHTLY_FOLDER), root):
        listing = storage.read(RELEASES_NAME)
        if listing and is_own(RELEASES_NAME, listing.content):
            count = len(SiteContents.parse(listing.content, RELEASES_NAME).releases)
            print(f"wrote {storage.address}/index.html, with {count} release{'s' * (count != 1)}")


def publish(args: Namespace) -> None:
    if args.earlier is not None:
        return _publish_earlier(args)
    if args.against:
        raise UsageError("--against goes with --earlier; a plan names the framework of every other wheel")
    project = load_project(Store(), args.matrix, args.plan)
    wheelhouse = RunWheelhouse(args.dir, project, connect(args.repo), args.run) if args.run else Wheelhouse(args.dir)
    checked = through_the_gate(project, wheelhouse, args.tag, args.commit, args.run, args.merged)
    if args.to is None and args.dry_run and not (args.repo or default_repository()):
        warn("no GitHub repository is known, so this is the work for a new release; name one with --repo")
        return _upload(GitHubUpload(checked, None), checked, dry_run=True)
    destination = chosen_destination(args.to, args.repo)
    if args.to is not None and args.run and project.plan.profile == ADDITION:
        scratch = args.exit_stack.enter_context(Store().cache.scratch())
        checked = with_what_it_lacks(checked, destination, connect(args.repo), scratch)
    return _upload(destination.upload(checked), checked, dry_run=args.dry_run)


def _upload(upload: GitHubUpload | SiteUpload, checked: CheckedRelease, *, dry_run: bool) -> None:
    tasks = upload.tasks()
    carry_out(tasks, dry_run=dry_run)
    if upload.address and not (dry_run and tasks):
        done = "published" if tasks else "nothing to do; it is all published"
        print(f"{'left as a draft' if checked.project.plan.occasion == 'rehearsal' else done} at {upload.address}")


def _publish_earlier(args: Namespace) -> None:
    if args.plan or args.merged or args.run or args.commit:
        raise UsageError("--earlier takes wheels that no plan built, so not --plan, --merged, --run or --commit")
    if args.earlier and args.to is None:
        raise UsageError("files go to a folder or a bucket, with --to; on GitHub, give only their release's --tag")
    file, store = args.matrix or DEFAULT_MATRIX, Store()
    matrix = load_matrix(file)
    note_addresses(matrix, store)
    tag = clean_tag(args.tag) if args.tag else None
    against = parse_against(args.against) if args.against else None
    destination = chosen_destination(args.to, args.repo)
    joining = Joining(matrix, file, destination, against, store, say)
    with store.cache.scratch() as scratch:
        if args.earlier:
            wheels, names = loose_wheels(args.earlier)
        elif tag:
            destination.refuse_closed(tag)
            wheels, names = wheels_of_release(connect(args.repo), tag, scratch)
        else:
            raise UsageError("--earlier needs the wheels, or the --tag of the GitHub release that has them")
        for checked in joining.releases(wheels, names, tag):
            _upload(destination.upload(checked), checked, dry_run=args.dry_run)
    joining.report_left_out()


def through_the_gate(
    project: Project,
    wheelhouse: Wheelhouse,
    tag: str | None,
    commit: str | None,
    run: int | None = None,
    merged: Path | None = None,
) -> CheckedRelease:
    """Check the release, and write its manifest into the wheelhouse."""
    commit = commit and commit.strip().lower()
    if commit is not None and not re.fullmatch("[0-9a-f]{7,64}", commit):
        raise UsageError(f"--commit takes a commit's hash, as `git rev-parse HEAD` prints it, not {commit!r}")
    tag = clean_tag(tag) if tag and project.plan.occasion == "release" else None
    tagged = commit_tagged(project, tag) if tag else None
    checked = pass_gate(project, wheelhouse, tag, commit or tagged)
    notes: list[str] = []
    if merged and project.plan.occasion != "nightly":
        checked, notes = pass_merged_gate(checked, Wheelhouse(merged))
        if run is None:  # a workflow uploads only what its gate has picked out
            refuse_other_wheels(checked.manifest, merged)
        refuse_taken_names(checked, Wheelhouse(merged), notes.append)
    manifest = checked.manifest
    if run and project.matrix.release.reuse_compiled:
        manifest = replace(manifest, runs=(run,))
    file = wheelhouse.folder / MANIFEST_NAME
    if not is_free_or_opens_with(file, _MANIFEST_OPENING):
        raise NotOurs(file, "move it, or keep the wheels in a folder of their own")
    manifest.write(file)
    say(f"{manifest.tag} passes the gate: {len(manifest.wheels)} wheels for {len(manifest.cells)} cells")
    for cell in manifest.missing:
        warn(f"the optional cell {cell.id} is left out: {cell.reason}")
    for wheel in manifest.pypi:
        say(f"{wheel.filename} passes the gate for PyPI: {len(wheel.sources)} wheels for {len(wheel.cells)} cells")
    for note in notes:
        warn(note)
    return replace(checked, manifest=manifest, commit=checked.commit or commit)


def carry_out(tasks: Sequence[Task], *, dry_run: bool) -> None:
    for task in tasks:
        if dry_run:
            print("\n".join(f"would {each}" for each in (task.what, *task.changes)))
        else:
            print(task.what, flush=True)
            task.do()


def report_preflight(checks: Iterable[Checked]) -> int:
    """Prints each as it comes, and returns the exit code."""
    states = set()
    for subject, remark in checks:
        print(redact(f"{_WORDS[remark.state]:<15}  {subject}: {remark.text}"), flush=True)
        states.add(remark.state)
    if "fault" in states:
        return WheelFault.exit_code
    return CannotCheck.exit_code if "unchecked" in states else 0
