"""The plan job. It refuses now whatever would otherwise fail after hours of building."""

import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opwheel.build import git
from opwheel.ci.github import actions, markdown
from opwheel.ci.github.jobs import build_matrix, gpu_matrix, jobs_of
from opwheel.ci.github.pull_request import is_from_fork, reason_to_skip
from opwheel.ci.github.steps.earlier_work import find_earlier_work
from opwheel.ci.github.waves import EarlierWork, parts_of, wave_matrices
from opwheel.ci.github.workflows import APPROVAL_ENVIRONMENT, WORKFLOWS
from opwheel.errors import CannotCheck, OpwheelError, UsageError, WheelFault
from opwheel.formats import Plan
from opwheel.matrix import Matrix, load_matrix
from opwheel.matrix.values import unknown
from opwheel.plan import PULL_REQUEST, make_plan, read_pyproject, select_builds
from opwheel.plan.runners import gpu_runner_of
from opwheel.release.destinations.github.history import manifest_of
from opwheel.release.destinations.github.releases import find_release
from opwheel.release.destinations.github.upload import refuse_immutable
from opwheel.release.gate import ADDITION, MAX_WHEELS, too_many_wheels
from opwheel.release.proof import GPU_ADVICE, demanded_proof
from opwheel.release.tags import version_of_tag
from opwheel.store import Store
from opwheel.store.github import connect, default_repository


def plan_pull_request(matrix_file: Path, out: Path, store: Store) -> Plan | None:
    """None if the matrix says that this event is not built."""
    matrix, event = load_matrix(matrix_file), actions.event()
    own_files = [matrix_file.as_posix(), f"{WORKFLOWS}/{matrix.ci.name}-*"]
    if reason := reason_to_skip(matrix.ci.pull_request, event, own_files):
        actions.set_outputs(skipped=reason)
        return None
    plan = make_plan(matrix, matrix_file.parent, store, PULL_REQUEST)
    on_gpu = matrix.ci.pull_request.gpu and any(gpu_runner_of(matrix, build) for build in plan.builds)
    if is_from_fork(event) and (on_gpu or any(build.runner for build in plan.builds)):
        _demand_reviewers()
        actions.set_outputs(approval="needed")
    _hand_out(matrix, matrix_file, plan, out, {}, gpu=on_gpu)
    return plan


def plan_release(matrix_file: Path, tag: str, add: Sequence[str] | None, out: Path, store: Store) -> Plan:
    """With `add`, the tag's source on the matrix given, for those of the matching cells that its release lacks."""
    matrix = load_matrix(matrix_file)
    version = version_of_tag(matrix.release.tag, tag)
    checkout = git.checkout_of(matrix_file.parent.resolve())
    commit = git.commit_of(checkout, "HEAD" if add is None else f"refs/tags/{tag}") if checkout else None
    with tempfile.TemporaryDirectory() as folder:
        root = matrix_file.parent if add is None else _root_at_tag(matrix, matrix_file.parent, tag, Path(folder))
        _check_version(root / matrix.package, tag, version)
        plan = make_plan(matrix, root, store).model_copy(update={"root": matrix_file.parent.as_posix()})
    variants = dict.fromkeys(cell.variant for cell in plan.cells)
    if (variant := matrix.release.pypi.variant) and variant not in variants:
        raise UsageError(f"release.pypi: {unknown('variant', variant, variants)}")
    if add is not None:
        plan = _only_missing(plan, tag, add).model_copy(update={"commit": commit})
    _check_releasable(matrix, plan)
    if add is None and default_repository():
        _check_not_sealed(tag)
    _hand_out(matrix, matrix_file, plan, out, _earlier_work(matrix, plan, tag), gpu=True)
    # Later jobs go by the commit, since a tag can be moved while they run.
    actions.set_outputs(tag=tag, commit=commit or "")  # `publish --commit` refuses an empty one
    return plan


def _check_not_sealed(tag: str) -> None:
    """GitHub's release page pushes the tag and publishes at once, and an immutable release then takes no wheels."""
    if (release := find_release(connect(), tag)) and not manifest_of(release):
        refuse_immutable(release)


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


def _hand_out(
    matrix: Matrix, matrix_file: Path, plan: Plan, out: Path, earlier: dict[str, EarlierWork], *, gpu: bool
) -> None:
    plan.model_copy(update={"matrix_file": matrix_file.name}).write(out / "plan.json")
    jobs = jobs_of(matrix, plan)
    actions.set_outputs(builds=build_matrix(jobs), gpu=gpu_matrix(jobs) if gpu else "")
    first, second, third = wave_matrices(parts_of(matrix, plan), earlier)
    actions.set_outputs(wave1=first, wave2=second, wave3=third)


def _demand_reviewers() -> None:
    """GitHub creates a missing environment without any protection, and would then approve by itself."""
    environment = connect().find(f"environments/{APPROVAL_ENVIRONMENT}") or {}
    if not any(rule["type"] == "required_reviewers" for rule in environment.get("protection_rules", [])):
        raise UsageError(
            f"a fork's code would reach this project's own runners unapproved; a maintainer must give the environment "
            f"{APPROVAL_ENVIRONMENT} required reviewers, under Settings > Environments"
        )


def _root_at_tag(matrix: Matrix, root: Path, tag: str, folder: Path) -> Path:
    """A stand-in for the matrix's folder at the tag, with the one file that planning reads."""

    def show(path: str) -> bytes | None:
        return git.look_up(root, "show", f"refs/tags/{tag}:{path}")

    if show("") is None:
        raise UsageError(f"the repository has no tag {tag}")
    if show(f"./{matrix.package}") is None:
        raise UsageError(f"the matrix's package is in {matrix.package}, which the tag {tag} does not have")
    stand_in = folder.joinpath(*["up"] * (1 + matrix.package.count("..")))
    (package := (stand_in / matrix.package).resolve()).mkdir(parents=True, exist_ok=True)
    stand_in.mkdir(parents=True, exist_ok=True)
    (package / "pyproject.toml").write_bytes(show(f"./{matrix.package}/pyproject.toml") or b"")
    return stand_in


def _check_version(package: Path, tag: str, version: Version) -> None:
    """A version that the build works out is compared by the gate, once there are wheels."""
    declared = read_pyproject(package).get("project", {}).get("version")
    try:
        if declared and Version(Version(str(declared)).public) != version:
            raise WheelFault(f"the tag is {tag}, but its pyproject.toml has the version {declared}")
    except InvalidVersion as error:
        raise UsageError(f"pyproject.toml: {error}") from error


def _only_missing(plan: Plan, tag: str, globs: Sequence[str]) -> Plan:
    asked = select_builds(plan, globs)
    release = find_release(connect(), tag)
    published = manifest_of(release) if release and not release.draft else None
    known = {cell.id for cell in published.cells} if published else set()
    matching = [cell for cell in plan.cells if any(fnmatchcase(cell.id, glob) for glob in globs or ["*"])]
    wanted = {cell.build for cell in matching if cell.id not in known}
    if release and wanted:
        refuse_immutable(release)
    if published is None:
        if len(asked) < len(plan.builds):
            raise UsageError(
                f"{tag} has no published release to add to; to make the whole release, give the cells as *"
            )
        return plan
    if not wanted:
        actions.write_summary(
            markdown.page(markdown.text(f"Nothing to add: {tag} has all {len(matching)} of these cells."))
        )
    # A build keeps all its cells, so that it is compiled against the same oldest one as in a whole release.
    return Plan(
        profile=ADDITION,
        root=plan.root,
        matrix=plan.matrix,
        cells=tuple(cell for cell in plan.cells if cell.build in wanted),
        builds=tuple(build for build in plan.builds if build.id in wanted),
        dropped=(),
        warnings=plan.warnings,
    )


def _check_releasable(matrix: Matrix, plan: Plan) -> None:
    if len(plan.builds) > MAX_WHEELS:
        raise UsageError(too_many_wheels(len(plan.builds)))
    if matrix.release.proof in ("cpu", "gpu") and not matrix.smoke.script:
        raise UsageError(f"release.proof is {matrix.release.proof}, but there is no `smoke` script to call the op")
    makes_sdist = matrix.release.pypi.sdist and plan.profile != ADDITION
    if makes_sdist and not any(build.os == "linux-x86_64" for build in plan.builds):
        raise UsageError(
            "the sdist is made like a linux-x86_64 build, and there is none; set release.pypi.sdist to false"
        )
    for build in plan.builds:
        needed = [cell for cell in plan.cells_of(build) if not cell.optional]
        if needed and not build.resolved:
            raise CannotCheck(f"{needed[0].id} is unresolved, which stops the release: {needed[0].note}")
        if needed and demanded_proof(matrix, build) == "gpu" and not gpu_runner_of(matrix, build):
            advice = (
                GPU_ADVICE if matrix.release.proof == "auto" else "add one to ci.gpu_runners, or lower release.proof"
            )
            raise UsageError(f"a release demands that {build.id} runs on a GPU, but no runner takes it; {advice}")
