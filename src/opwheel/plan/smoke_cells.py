"""Chooses where a wheel is smoke-tested: in which of its cells, and on which GPU runner."""

from collections.abc import Sequence

from opwheel.cuda import CPU
from opwheel.formats import Build, Cell
from opwheel.matrix import Matrix, Selector
from opwheel.matrix.runners import GpuRunner


def axis_values(cell: Cell) -> tuple[str, str]:
    """Return the cell's Python and its framework version, as a message names them."""
    return f"Python {cell.python}", f"{cell.framework} {cell.framework_version}"


def ends(cells: Sequence[Cell]) -> list[Cell]:
    """Return the oldest and the newest cell."""
    return list(cells) if len(cells) < 3 else [cells[0], cells[-1]]


def covering_both_axes(cells: Sequence[Cell]) -> list[Cell]:
    """Return the two ends and few others, so that each Python and each framework version is among them.

    The required cells are covered by themselves, since a release may go without the optional ones.
    """
    required = [cell for cell in cells if not cell.optional]
    chosen = _cover([cell for cell in ends(cells) if not cell.optional], required)
    chosen = _cover([*chosen, *ends(cells)], cells)
    return [cell for cell in cells if cell in chosen]


def _cover(start: Sequence[Cell], cells: Sequence[Cell]) -> list[Cell]:
    """Add cells to `start` until it has every Python and framework version of `cells`."""
    chosen = list(start)
    uncovered = {value for cell in cells for value in axis_values(cell)}
    uncovered -= {value for cell in chosen for value in axis_values(cell)}
    while uncovered:
        best = max(cells, key=lambda cell: len(uncovered.intersection(axis_values(cell))))
        chosen.append(best)
        uncovered -= set(axis_values(best))
    return chosen


def gpu_runner_of(matrix: Matrix, build: Build) -> GpuRunner | None:
    """Return None if the build is not to be tested on a GPU."""
    if build.cuda == CPU or not (matrix.smoke.script or matrix.smoke.gpu_imports):
        return None
    for runner in matrix.ci.gpu_runners:
        selectors = runner.match or [Selector(os=("linux-x86_64",))]
        can_reach = not runner.via or build.platform.system == "linux"
        if can_reach and any(selector.matches(build) for selector in selectors):
            return runner
    return None
