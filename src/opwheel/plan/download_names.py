"""The name under which a package's own script looks for the wheel of each cell, by `naming.download_name`."""

from collections.abc import Iterable, Sequence

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from opwheel.cuda import CPU
from opwheel.errors import UsageError
from opwheel.formats import Cell, Coordinates
from opwheel.matrix import Matrix, fill, name_values


def download_name(matrix: Matrix, cell: Coordinates, version: str = "0", cxx11_abi: bool = True) -> str | None:
    """Return a cell's name, or None if it has none. The defaults stand in for what only the wheel can tell."""
    template = matrix.naming.download_name
    if template is None or (cell.cuda == CPU and "cu{cuda" in template):
        return None
    python = cell.target.python
    values = name_values(cell.framework, cell.framework_version, cell.cuda) | {
        "version": version,
        "python_tag": f"{python.tag}-{python.abi}",
        "platform": cell.platform.plain_tag,
        "cxx11_true": str(cxx11_abi).upper(),
    }
    return fill(template, values)


def count_download_names(matrix: Matrix, cells: Iterable[Cell]) -> int:
    return len({download_name(matrix, cell) for cell in cells} - {None})


def check_download_names(matrix: Matrix, cells: Sequence[Cell]) -> None:
    first_with_name: dict[tuple[str, bool], Cell] = {}
    for cell in cells:
        name = download_name(matrix, cell)
        if name is None:
            continue
        try:
            parse_wheel_filename(name)
        except InvalidWheelFilename:
            raise UsageError(f"naming.download_name gives {name}, which is not the name of a wheel") from None
        first = first_with_name.setdefault((name, cell.resolved), cell)
        if first.build != cell.build:
            raise UsageError(
                f"naming.download_name is the same for {first.id} and {cell.id}, which have different wheels; "
                "let one wheel serve both, as with `cuda_abi: major`, or exclude one"
            )
