"""Copies of the proven wheels, under the names that a package's own script guesses.

Such a script hands its download to pip or uv as the wheel that it has built, and they refuse one with another version
than the sdist's. An index needs the local version inside the wheel too. No file can serve both, so a copy has the
public version in its METADATA. All of its other files are the wheel's own, byte for byte.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from opwheel.errors import WheelFault
from opwheel.files import sha256_of
from opwheel.formats import BuildRecord, Cell
from opwheel.formats.manifest import Download
from opwheel.matrix import Matrix
from opwheel.plan.download_names import download_name
from opwheel.repair.stamp import without_local_version
from opwheel.wheel import WheelArchive


def downloads_of(archive: WheelArchive, matrix: Matrix, good: Sequence[Cell], failed: Sequence[Cell]) -> list[Download]:
    """Name a wheel for each of its `good` cells. A name that a `failed` cell would guess too is left out."""
    if not matrix.naming.has_download_names:
        return []
    source, record = archive.path.name, BuildRecord.of_wheel(archive)
    package, version, _, _ = parse_wheel_filename(source)

    def name_for(cell: Cell) -> str | None:
        return download_name(matrix, cell, source.partition("-")[0], version.public, _reported_abi(record, cell))

    withheld = {source, *map(name_for, failed)}
    cells_by_name = defaultdict(list)
    for cell in good:
        name = name_for(cell)
        if name is None or name in withheld:
            continue
        if matrix.naming.download_name:
            _check_name(name, source, package)
        if name.lower() != source.lower():  # one release cannot hold both, as would happen for Windows
            cells_by_name[name].append(cell.id)
    if not cells_by_name:
        return []
    with public_copy(archive.path) as copy:
        sha256, size = sha256_of(copy), copy.stat().st_size
    return [
        Download(filename=name, sha256=sha256, size=size, source=source, cells=tuple(cells))
        for name, cells in cells_by_name.items()
    ]


@contextmanager
def public_copy(wheel: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield without_local_version(wheel, Path(folder, wheel.name))


def _reported_abi(record: BuildRecord | None, cell: Cell) -> bool:
    if record and record.cxx11_abi is not None:
        return record.cxx11_abi
    # Off Linux there is no such choice, and torch's flag for it is true from 2.8.
    return cell.platform.system == "linux" or Version(cell.framework_version).release >= (2, 8)


def _check_name(name: str, source: str, package: str) -> None:
    if parse_wheel_filename(name)[0] != package:
        raise WheelFault(f"naming.download_name gives {name}, but the package is {package}")
    if name.lower() == source.lower():
        raise WheelFault(
            f"naming.download_name gives {name}, which only its case tells from the wheel's own name; "
            "leave naming.local_version out"
        )
