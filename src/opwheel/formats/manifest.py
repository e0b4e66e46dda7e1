"""manifest.json: what one release holds. For each cell, its wheel and how far that wheel was proven there."""

from typing import Any, Literal

from opwheel.formats.plan import Coordinates, Dropped
from opwheel.formats.reading import Misread
from opwheel.formats.result import WheelFile
from opwheel.formats.stored import Frozen, Stored
from opwheel.model.evidence import GpuRun, Proof

MANIFEST_NAME = "manifest.json"
CHECKSUMS_NAME = "SHA256SUMS"
METADATA = ".metadata"  # ends the name of the file beside each wheel (PEP 658)
# A GitHub asset cannot be overwritten, so its new content goes up under this suffix before the old is deleted.
NEXT = ".next"


class ReleasedWheel(WheelFile):
    requires_python: str | None = None
    metadata_sha256: str  # of its METADATA, which lies beside it
    device_code: int | None = None  # as in its build's record
    earlier: bool = False  # it is from before opwheel, so it was verified and passed no gate
    renamed: bool = False  # its local version is only in its file name, for which pip refuses it from an index
    glibc_minor: int | None = None  # that an earlier wheel's binaries need; the tag linux_x86_64 does not say

    def hashes(self, path: str) -> dict[str, str]:
        """Return the sha256 of the wheel and of its metadata file, by path, for a wheel that is stored at `path`."""
        return {path: self.sha256, path + METADATA: self.metadata_sha256}


class ReleasedCell(Coordinates):
    variant: str  # like torch2.14-cu130
    index_path: str  # where the variant's index lies on the site
    wheel: ReleasedWheel
    proof: Literal["built", "links", "cpu", "gpu"]  # an installed client leaves out a cell with any other word
    imported: bool = False  # its proof is `links`, and it was imported too
    gpu: GpuRun | None = None
    gpu_archs: tuple[str, ...] = ()
    abi: Literal["stable", "minor"] = "minor"
    cuda_abi: Literal["major", "minor"] = "minor"
    framework_distribution: str | None = None  # the name that the framework installs under, like tensorflow-cpu
    framework_cuda: str = "cpu"  # what the framework's file is built for; a cpu cell may have to take a CUDA build
    framework_index: str | None = None  # where that file is, if not on the user's default index
    cxx11_abi: bool | None = None  # of that file; noted only for an earlier wheel, which has no record to say it
    companions: tuple[str, ...] = ()  # the projects which that file requires, and which only its index has
    requires: tuple[str, ...] = ()  # installed along with that file
    gpu_requires: tuple[str, ...] = ()  # and these, for the framework to use a GPU
    settings: str | None = None  # a digest of the matrix's settings that its wheel was built with

    @property
    def level(self) -> Proof:
        return "imports" if self.imported else self.proof


class MissingCell(Dropped):
    failed: bool = False  # a check found the wheel at fault there

    @staticmethod
    def migrated(data: dict[str, Any]) -> dict[str, Any]:
        """Fill in `failed` for a manifest from before that key existed, which told a failure only in words."""
        return {"failed": str(data.get("reason")).startswith("failed: "), **data}


class MergedWheel(WheelFile):
    """A wheel for PyPI, which holds several of the release's wheels."""

    version: str  # the release's, or a post release of it
    sources: tuple[str, ...]  # the file names of those wheels
    cells: tuple[str, ...]  # the ids of the cells where installers take it, and where it has passed the gate


class Download(WheelFile):
    """A copy of one of the release's wheels, under a name that the package's own script guesses."""

    source: str  # the file name of that wheel
    cells: tuple[str, ...]  # the ids of the cells that guess it


class Manifest(Stored):
    kind = "manifest"

    package: str  # normalized
    version: str  # without a local part
    tag: str
    commit: str | None = None  # whose sources every wheel was built from; None if there is no one such commit
    sources: str | None = None  # a digest of them, which leaves out the matrix
    dirty: bool = False  # some wheel was built with changes to its commit
    nightly: bool = False
    runs: tuple[int, ...] = ()  # the workflow runs that built it, oldest first, if they kept what they compiled
    no_gpu_runner: bool = False  # the project says that it cannot try its wheels on a GPU
    cells: tuple[ReleasedCell, ...]
    missing: tuple[MissingCell, ...] = ()  # optional cells that the release went without
    pypi: tuple[MergedWheel, ...] = ()  # of the newest version there, which is what plain `pip install` takes
    downloads: tuple[Download, ...] = ()

    @classmethod
    def without_unknown_cells(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Leave out the cells with a system, proof or ABI that only a later opwheel knows."""
        known = dict(data)
        for key, kind in (("cells", ReleasedCell), ("missing", MissingCell)):
            if isinstance(data.get(key), list):
                known[key] = [cell for cell in data[key] if _is_known(kind, cell)]
        return known

    @property
    def wheels(self) -> list[ReleasedWheel]:
        """The release's wheels, each once, sorted by file name."""
        by_name = {cell.wheel.filename: cell.wheel for cell in self.cells}
        return [by_name[name] for name in sorted(by_name)]

    @property
    def has_earlier_wheels(self) -> bool:
        return any(cell.wheel.earlier for cell in self.cells)

    @property
    def files(self) -> list[WheelFile]:
        """The wheels, and then their copies."""
        return [*self.wheels, *self.downloads]


def _is_known(kind: type[Frozen], cell: Any) -> bool:
    try:
        kind.from_data(cell)
    except Misread as error:
        return not error.is_unknown_word
    return True
