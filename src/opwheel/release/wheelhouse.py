"""Hands out the wheels that the records name, each checked against the hash that was tested."""

from collections.abc import Sequence
from pathlib import Path

from opwheel.errors import UsageError, WheelFault
from opwheel.files import sha256_of
from opwheel.formats import BuildResult, WheelFile, read_results


class Wheelhouse:
    """The folder that `opwheel build` leaves."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results: Sequence[BuildResult] = read_results(folder)

    def path(self, wheel: WheelFile) -> Path:
        if Path(wheel.filename).name != wheel.filename:
            raise UsageError(f"a record in {self.folder} names {wheel.filename!r}, which is not a file name")
        path = self.locate(wheel.filename)
        if not path.is_file():
            raise WheelFault(f"{wheel.filename} is missing, though its record says that it was built")
        refuse_other_bytes(path, wheel)
        return path

    def locate(self, filename: str) -> Path:
        return self.folder / filename

    def make_room(self) -> None:
        """Free disk, now that the paths handed out so far are no longer needed. A plain folder keeps its files."""


def refuse_other_bytes(path: Path, wheel: WheelFile) -> None:
    found = sha256_of(path)
    if found != wheel.sha256:
        raise WheelFault(f"{wheel.filename} is not the file that was tested: its sha256 is {found}, not {wheel.sha256}")
