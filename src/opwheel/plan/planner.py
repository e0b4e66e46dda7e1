"""Makes a plan from a matrix."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opwheel.cache import Store
from opwheel.errors import UsageError
from opwheel.formats import Cell, Dropped, Plan
from opwheel.frameworks import NO_FRAMEWORK
from opwheel.matrix import Matrix
from opwheel.plan import validation
from opwheel.plan.builds import gpu_gaps, group_cells, make_build
from opwheel.plan.cells import Candidate, expand
from opwheel.plan.download_names import check_download_names
from opwheel.plan.kernel_groups import kernel_groups
from opwheel.plan.profiles import PULL_REQUEST, RELEASE, covering_subset, find_profile
from opwheel.plan.pyproject import framework_in_build_requirements, requires_python


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Planning makes many objects and no garbage, so collections only cost time: a third of it, and more at scale."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Into the oldest generation, or the next collection would walk them all.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def make_plan(matrix: Matrix, root: Path, store: Store, profile_name: str = RELEASE) -> Plan:
    """Plan the cells of a profile. The matrix's paths start at `root`."""
    profile = find_profile(matrix, profile_name)
    package = root / matrix.package
    expansion = expand(matrix, store, requires_python(package))
    expansion.notes += _package_warnings(matrix, package)
    problems = expansion.problems or list(validation.matrix_problems(matrix, expansion))
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))

    groups = group_cells(matrix, [candidate for candidate in expansion.candidates if profile.matches(candidate.cell)])
    if not groups:
        raise UsageError(f"the plan is empty: the profile {profile_name!r} matches no cell that can be built")
    builds = [make_build(matrix, members) for members in groups]
    # Before the subset is taken, so that a pull request finds the clash that would stop the release.
    validation.check_file_names(builds)
    if matrix.naming.has_download_names:
        check_download_names(matrix, _make_cells(matrix, groups))
    if profile_name == PULL_REQUEST and profile_name not in matrix.profiles:
        groups = covering_subset(groups)
        builds = [make_build(matrix, members) for members in groups]

    cells = _make_cells(matrix, groups)
    drops = [drop for drop in expansion.dropped if profile.matches(drop.cell)]
    warnings = validation.warnings(matrix, expansion, cells, builds)
    return Plan(
        profile=profile_name,
        root=root.as_posix(),
        matrix=matrix.model_dump(mode="json", exclude_defaults=True),
        cells=tuple(cells),
        builds=tuple(builds),
        dropped=tuple(Dropped(**vars(drop.cell), reason=drop.reason) for drop in drops),
        gpu_gaps=tuple(gpu_gaps(builds)),
        kernel_groups=tuple(tuple(build.id for build in members) for members in kernel_groups(matrix, builds)),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _package_warnings(matrix: Matrix, package: Path) -> Iterator[str]:
    if not package.is_dir():
        yield f"package: {package} is not a folder, so nothing can be built"
    name = framework_in_build_requirements(package)
    if name and list(matrix.frameworks) == [NO_FRAMEWORK]:
        cause = f"the package's build requires {name}, but the matrix has no `frameworks`"
        yield f"{cause}, so no wheel is tied to a {name}"


def _make_cells(matrix: Matrix, groups: list[list[Candidate]]) -> list[Cell]:
    return [_make_cell(matrix, member, members[0].cell.id) for members in groups for member in members]


def _make_cell(matrix: Matrix, candidate: Candidate, build: str) -> Cell:
    cell, offer = candidate.cell, candidate.offer
    return Cell(
        **vars(cell),
        variant=candidate.variant,
        build=build,
        resolved=offer.is_resolved,
        optional=any(selector.matches(cell) for selector in matrix.optional),
        framework_file=offer.wheel,
        framework_cuda=offer.cuda,
        framework_index=offer.index,
        companions=offer.companions,
        requires=offer.requires,
        gpu_requires=offer.gpu_requires,
        note=offer.note,
    )
