"""The name under which a package's own script looks for the wheel of each cell, by `naming.download_name`."""

import re
from collections.abc import Iterable, Sequence

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from opwheel.cuda import CPU
from opwheel.errors import UsageError
from opwheel.formats import Cell, Coordinates
from opwheel.matrix import Matrix, fill, name_values
from opwheel.plan.builds import written_local_version


def download_name(
    matrix: Matrix, cell: Coordinates, package: str = "NAME", version: str = "0", cxx11_abi: bool = True
) -> str | None:
    """Return a cell's name, or None if it has none. The defaults stand in for what only the wheel can tell."""
    naming = matrix.naming
    is_only_for_cuda = "cu{cuda" in (naming.download_name or naming.local_version)
    if not naming.has_download_names or (is_only_for_cuda and cell.cuda == CPU):
        return None
    template = naming.download_name
    if template is None:  # the wheel's own name has lost the capitals
        local_version = written_local_version(matrix, cell).replace("-", ".")
        template = f"{package}-{{version}}+{local_version}-{{python_tag}}-{{platform}}.whl"
    # A name that claims the other ABI would be guessed just where the wheel cannot load.
    template = re.sub("(?<=cxx11abi)(TRUE|FALSE)", "{cxx11_true}", template)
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
            tags = parse_wheel_filename(name)[3]
        except InvalidWheelFilename:
            raise UsageError(f"naming.download_name gives {name}, which is not the name of a wheel") from None
        if cell.target.rank(tags) is None:
            raise UsageError(
                f"naming.download_name gives {name}, which does not install on {cell.id}; "
                "end it with -{python_tag}-{platform}.whl"
            )
        first = first_with_name.setdefault((name, cell.resolved), cell)
        if first.build != cell.build:
            raise UsageError(
                f"naming.download_name is the same for {first.id} and {cell.id}, which have different wheels; "
                "let one wheel serve both, as with `cuda_abi: major`, or exclude one"
            )
