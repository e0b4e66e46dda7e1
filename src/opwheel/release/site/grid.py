"""The grid of what a release proved: framework releases and CUDA down, systems and Pythons across."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from packaging.version import Version

from opwheel.cuda import CPU, cuda_order
from opwheel.formats import Coordinates, Manifest, MissingCell, ReleasedCell
from opwheel.frameworks import FRAMEWORKS, Framework
from opwheel.model.platform import PLATFORMS, Python
from opwheel.model.serves import ONLY_VERIFIED, minor_of

OS_LABELS = {
    "linux-x86_64": "Linux x86-64",
    "linux-aarch64": "Linux Arm64",
    "windows-amd64": "Windows",
    "macos-arm64": "macOS Arm64",
}
# Strongest first: the mark in the grid, and what it means.
LEVELS = {
    "gpu": ("GPU", "ran on a GPU"),
    "cpu": ("CPU", "ran on a CPU"),
    "imports": ("import", "was installed and imported, but its op was not called"),
    "links": ("links", "finds every library and symbol that it needs, but was not run"),
    "built": ("built", "was built, but not checked"),
    "missing": ("none", "was planned, but has no wheel"),
}


class Mark(NamedTuple):
    level: str
    title: str
    selection: str | None  # the front page's fragment that picks this cell


class Table(NamedTuple):
    framework: Framework
    pythons: dict[str, list[str]]  # by OS
    cudas: dict[str, list[str]]  # by framework version
    marks: dict[tuple[str, str, str, str], Mark]  # by framework version, CUDA, OS and Python


def cuda_label(cuda: str) -> str:
    return "CPU only" if cuda == CPU else f"CUDA {cuda}"


def selection_of(cell: Coordinates) -> dict[str, str]:
    version = minor_of(Version(cell.framework_version))
    return {"os": cell.os, "python": cell.python, "framework": cell.framework, "version": version, "cuda": cell.cuda}


def proof_text(cell: ReleasedCell) -> str:
    if cell.wheel.earlier:
        return ONLY_VERIFIED
    if cell.proof == "gpu" and cell.gpu:
        return f"ran on a GPU: {cell.gpu.name}, driver {cell.gpu.driver}; {cell.gpu.launches_seen}"
    return LEVELS[cell.level][1]


def level_counts(manifest: Manifest) -> dict[str, int]:
    counts = Counter[str](cell.level for cell in manifest.cells) + Counter(missing=len(manifest.missing))
    return {level: counts[level] for level in LEVELS if counts[level]}


def tables(manifest: Manifest) -> Iterator[Table]:
    """Yield one table for each framework of a release."""
    all_cells: list[MissingCell | ReleasedCell] = [*manifest.missing, *manifest.cells]
    for framework in FRAMEWORKS.values():
        cells = [cell for cell in all_cells if cell.framework == framework.name]
        pythons: dict[str, set[str]] = defaultdict(set)
        cudas: dict[str, set[str]] = defaultdict(set)
        for cell in cells:
            pythons[cell.os].add(cell.python)
            cudas[cell.framework_version].add(cell.cuda)
        if cells:
            versions = sorted(cudas, key=Version, reverse=True)
            yield Table(
                framework,
                {os: sorted(pythons[os], key=Python.parse) for os in PLATFORMS if os in pythons},
                {version: sorted(cudas[version], key=cuda_order, reverse=True) for version in versions},
                {(cell.framework_version, cell.cuda, cell.os, cell.python): _mark(cell) for cell in cells},
            )


def _mark(cell: ReleasedCell | MissingCell) -> Mark:
    if isinstance(cell, MissingCell):
        return Mark("missing", f"{cell.id}: {cell.reason}", None)
    return Mark(cell.level, f"{cell.id} {proof_text(cell)}", urlencode(selection_of(cell)))
