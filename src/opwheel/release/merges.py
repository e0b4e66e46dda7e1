"""Which merged wheels a release gives to PyPI, once it is known which cells have a good wheel.

The plan job, the jobs that merge and the gate all ask here, so they agree.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from packaging.version import Version

from opwheel.errors import WheelFault
from opwheel.formats import Build, Cell, Coordinates, Manifest, Plan
from opwheel.frameworks import FRAMEWORKS
from opwheel.matrix import Matrix
from opwheel.plan.merges import Merge, plan_merges
from opwheel.portable.versions import admits_version
from opwheel.release.additions import addition_plan


@dataclass(frozen=True)
class Choice:
    merges: Sequence[Merge] = ()
    notes: Sequence[str] = ()  # on the good builds that are left out

    @property
    def builds(self) -> set[str]:
        return {build.id for merge in self.merges for build in merge.builds}


def goes_to_pypi(matrix: Matrix, plan: Plan) -> bool:
    """Return whether the workflow publishes wheels there, and not only an sdist."""
    return bool(matrix.release.pypi.variant) and plan.occasion != "nightly"


def choose_merges(matrix: Matrix, plan: Plan, lacking: Collection[str] = ()) -> Choice:
    """Choose the merged wheels. `lacking` has the ids of the cells without a good wheel.

    Metadata names framework versions, and cannot tell CUDAs apart. So a version that lacks one variant stays out whole.
    """
    update = plan.pypi_update
    if update:
        plan = addition_plan(plan, update.builds)
    planned = plan_merges(matrix, plan)
    builds = {build.id: build for merge in planned for build in merge.builds}
    gaps = [cell for cell in _served(planned) if cell.id in lacking]

    left_out: dict[str, Cell] = {}
    for build in builds.values():
        pythons = {cell.python for cell in plan.cells_of(build)}
        gap = next((cell for cell in gaps if cell.python in pythons and _admits(build, cell)), None)
        if gap:
            left_out[build.id] = gap
    merges = plan_merges(matrix, addition_plan(plan, builds.keys() - left_out.keys()))
    notes = [
        f"{build} stays off PyPI, where installers would take it for {gap.id} too, which has no good wheel"
        for build, gap in left_out.items()
        if not set(builds[build].cells) <= set(lacking)
    ]
    choice = Choice(merges, notes)

    if update and choice.builds <= set(update.held):
        return Choice(notes=notes)
    if update:
        refuse_losses(update.served, _served(merges), update.version)
    good = [cell for cell in _served(planned) if cell.id not in lacking]
    _refuse_empty_places(merges, good, left_out)
    return choice


def _admits(build: Build, cell: Cell) -> bool:
    """Return whether the build's requirement on its framework lets it be installed in that cell."""
    framework = FRAMEWORKS[build.framework]
    if (cell.os, cell.framework) != (build.os, build.framework) or not framework.is_installable:
        return cell.build == build.id
    pins = framework.pins(Version(build.framework_version), build.abi == "stable")
    return admits_version(pins.specifier, cell.framework_version)


def _served(merges: Sequence[Merge]) -> list[Cell]:
    return list(chain.from_iterable(merge.cells for merge in merges))


def _refuse_empty_places(merges: Sequence[Merge], good: Sequence[Cell], left_out: dict[str, Cell]) -> None:
    places = {(cell.os, cell.python) for cell in _served(merges)}
    for cell in good:
        if not cell.optional and (cell.os, cell.python) not in places:
            raise WheelFault(
                f"PyPI would get no wheel for {cell.id}, since installers would take it for {left_out[cell.build].id} "
                "too, which has no good wheel; exclude that cell, or narrow release.pypi.variant"
            )


def refuse_losses(before: Iterable[Coordinates], after: Sequence[Coordinates], version: str) -> None:
    """An installer takes the newest version, and would replace the framework of those whom it no longer serves."""
    ids, places = {cell.id for cell in after}, {(cell.os, cell.python) for cell in after}
    for cell in before:
        if cell.id not in ids and (cell.os, cell.python) in places:
            raise WheelFault(
                f"PyPI serves {cell.id} now, and {version} would not; keep that framework version in the "
                "matrix with all its cells built, or leave the variant out of release.pypi.variant"
            )


def served_on_pypi(matrix: Matrix, published: Manifest) -> Iterator[Coordinates]:
    """Yield the cells that PyPI serves, unless release.pypi.variant has since let go of their variant."""
    on_pypi = {cell for wheel in published.pypi for cell in wheel.cells}
    for cell in published.cells:
        if cell.id in on_pypi and matrix.release.pypi.names(cell.variant):
            yield Coordinates(**cell.to_dict(Coordinates.field_names()))
