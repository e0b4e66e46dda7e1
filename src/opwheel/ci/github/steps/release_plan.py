"""The first jobs of a release, for its plan and its sdist. They refuse what would fail after hours of building."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from opwheel.build.sdist import build_sdist
from opwheel.cache import Store
from opwheel.ci.github import actions, markdown
from opwheel.ci.github.repository_settings import Ref, RepositorySettings
from opwheel.ci.github.scheduling import EarlierWork, parts_of
from opwheel.ci.github.steps.checkout import delete_other_tags
from opwheel.ci.github.steps.plan_outputs import write_plan_outputs
from opwheel.ci.github.steps.previous_releases import find_earlier_work
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.formats import Manifest, Plan
from opwheel.matrix import Matrix, load_matrix
from opwheel.net.github import connect, default_repository
from opwheel.net.github.releases import find_release
from opwheel.plan import Project, make_plan
from opwheel.release.addition_plan import TagPlanner, commit_of
from opwheel.release.destinations.github.nightlies import last_nightly
from opwheel.release.destinations.github.published import latest_release, manifest_of
from opwheel.release.destinations.github.upload import refuse_immutable
from opwheel.release.destinations.published import OnGitHub
from opwheel.release.destinations.pypi.prepare import compare_with_pypi, sdist_refusals
from opwheel.release.destinations.pypi.rules import read_sdist
from opwheel.release.destinations.pypi.sizes import size_warnings, sizes_in_manifest
from opwheel.release.merges import goes_to_pypi
from opwheel.release.preflight import Checked, check_pypi_variant, check_releasable
from opwheel.release.tags import as_nightly, as_rehearsal, clean_tag, tag_fits

Report = Callable[[Iterable[Checked]], int]  # shows the checks, and returns their exit code


def plan_release(mode: str, matrix_file: Path, tag: str, cells: str | None, out: Path, report: Report) -> Plan | None:
    """Plan a release, a rehearsal or a nightly. Return None if a nightly has nothing new to build.

    With `cells`, plan the tag's source on the matrix given, for those of the matching cells that its release lacks.
    """
    matrix, store = load_matrix(matrix_file), Store()
    ref = Ref("branch", os.environ.get("GITHUB_REF_NAME", matrix.ci.branch))
    commit = commit_of(matrix_file, "HEAD")
    planner = TagPlanner(matrix, matrix_file, clean_tag(tag), store, actions.notice)
    if mode == "rehearsal":
        plan = as_rehearsal(matrix, make_plan(matrix, matrix_file.parent, store))
        check_pypi_variant(matrix, plan)
    elif mode == "nightly":
        plan = as_nightly(matrix, make_plan(matrix, matrix_file.parent, store))
        last = last_nightly(connect(), matrix.ci.name)
        if last and (last.tag == plan.tag or (last.commit == commit and _has_every_cell(last, plan))):
            actions.write_summary(markdown.text(f"Nothing is built, since {last.tag} is current."))
            return None
    elif cells is None:
        ref = Ref("tag", clean_tag(tag))
        plan = planner.whole()
        release = find_release(connect(), ref.name) if default_repository() else None
        # GitHub's release page pushes the tag and publishes at once, and an immutable release then takes no wheels.
        published = manifest_of(release)
        if release and not published:
            refuse_immutable(release)
        if published:
            every_build = [build.id for build in plan.builds]
            plan = replace(plan, pypi_update=planner.pypi_update(plan, published, every_build))
    else:
        globs = [glob.strip("'\"") for glob in cells.replace(",", " ").split()]
        plan = planner.for_workflow(OnGitHub(connect()), globs)
        commit = plan.commit
        if not plan.builds:
            actions.write_summary(markdown.text(f"Nothing to add: {plan.tag} has all of these cells."))

    if default_repository() and goes_to_pypi(matrix, plan):
        plan = _check_against_latest(matrix, plan)
    assert plan.tag
    check_releasable(matrix, plan)
    if default_repository():
        settings = RepositorySettings(connect(), matrix, plan, store)
        checks = settings.check_all(None) if mode == "rehearsal" else settings.check_run(ref, mode)
        if report(checks) == WheelFault.exit_code:  # what the job's token cannot see does not stop the run
            raise WheelFault("the repository's settings would stop this run later; `opwheel preflight` checks them too")
    write_plan_outputs(matrix, matrix_file, plan, out, _earlier_work(matrix, plan, plan.tag), gpu=True)
    # Later jobs go by the commit, since a tag can be moved while they run. `publish --commit` refuses an empty one.
    actions.set_outputs(tag=plan.tag, commit=commit or "", mode=mode)
    return plan


def _has_every_cell(manifest: Manifest, plan: Plan) -> bool:
    """A new release of a framework is a change too."""
    known = {(cell.id, cell.framework_version) for cell in (*manifest.cells, *manifest.missing)}
    return all((cell.id, cell.framework_version) in known for cell in plan.cells)


def _earlier_work(matrix: Matrix, plan: Plan, tag: str) -> dict[str, EarlierWork]:
    if not matrix.release.reuse_compiled or not plan.builds:
        return {}
    try:
        found = find_earlier_work(connect(), tag, plan, parts_of(matrix, plan))
    except OpwheelError as error:  # it would only have saved time
        actions.notice(f"everything is compiled, as the earlier releases' work cannot be read: {error}")
        return {}
    if not found:
        actions.notice("everything is compiled, as no earlier release's run still has work for these builds")
    return found


def _check_against_latest(matrix: Matrix, plan: Plan) -> Plan:
    """Refuse a version that PyPI has from an earlier tag, and warn of merged wheels that will be too large."""
    try:
        latest = latest_release(connect(), matrix.release.tag)
    except CannotCheck:  # the gate decides both, only later
        return plan
    if latest is None:
        return plan
    manifest = latest[1]
    version = tag_fits(matrix.release.tag, plan.tag or "")
    if version and manifest.pypi and Version(manifest.version) < version <= Version(manifest.pypi[0].version):
        taken = manifest.pypi[0].version
        raise WheelFault(f"PyPI has {taken} from the wheels that were added to {manifest.tag}; tag a later version")
    return replace(plan, warnings=(*plan.warnings, *size_warnings(matrix, plan, sizes_in_manifest(manifest))))


def make_sdist(project: Project, out: Path, warn: Callable[[str], None]) -> Path:
    store = Store()
    delete_other_tags(project)
    sdist = read_sdist(build_sdist(project, store, out))
    reasons = sdist_refusals(project, sdist)
    if project.plan.tag and project.plan.occasion == "release":
        refusals, _ = compare_with_pypi(store, sdist.name, sdist.version, [sdist.path], warn)
        reasons += refusals
    if reasons:
        raise WheelFault("\n  ".join(["the sdist cannot go to PyPI:", *reasons]))
    return sdist.path
