"""The native libraries inside a wheel."""

from collections.abc import Iterator
from pathlib import Path

from opwheel.binary import HEAD_SIZE, Binary, Kind, read_binary, sniff
from opwheel.errors import WheelFault
from opwheel.store import WheelArchive

NO_BINARY = (
    "the build made a wheel with no binary in it, so the op would be missing after a successful install; "
    "most likely a compiler failed and the package's build script went on regardless"
)


def binary_members(archive: WheelArchive) -> list[str]:
    return [name for name in archive.members if sniff(archive.head(name, HEAD_SIZE))]


def require_binary(wheel: Path) -> None:
    with WheelArchive(wheel) as archive:
        if not binary_members(archive):
            raise WheelFault(f"{wheel.name}: {NO_BINARY}")


def extract_binaries(archive: WheelArchive, folder: Path, arch: str) -> Iterator[tuple[str, Path, Binary]]:
    """Each loadable member: its name, its copy under the folder, and what it is."""
    for name in binary_members(archive):
        path = archive.extract(name, folder / name)
        if (binary := read_binary(path, arch)).kind != Kind.OTHER:
            yield name, path, binary
