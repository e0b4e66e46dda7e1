"""A job's checkout is fresh, so what differs from its commit was written by the committed `ci.before_build` steps."""

from collections.abc import Collection
from pathlib import Path

from opwheel.formats import read_results, result_path
from opwheel.matrix import Matrix


def mark_prepared(matrix: Matrix, builds: Collection[str], wheelhouse: Path) -> None:
    if not matrix.ci.before_build:
        return
    for result in read_results(wheelhouse):
        if result.build in builds and result.origin:
            origin = result.origin.model_copy(update={"prepared": True})
            result.model_copy(update={"origin": origin}).write(result_path(wheelhouse, result.build))
