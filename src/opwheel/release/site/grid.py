"""The grid of what a release proved: framework releases and CUDA down, systems and Pythons across."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from urllib.parse import urlencode

from packaging.version import Version

from opwheel.cuda import CPU, cuda_order
from opwheel.formats import Coordinates, Manifest, ReleasedCell
from opwheel.frameworks import FRAMEWORKS, Framework
from opwheel.model.platform import PLATFORMS, Python
from opwheel.model.serves import minor_of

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
    "links": ("links", "finds every library and symbol that it needs, but was not run"),
    "built": ("built", "was built, but not checked"),
    "missing": ("none", "was planned, but has no wheel"),
}


@dataclass(frozen=True)
class Mark:
    level: str
    title: str
    selection: str | None  # the front page's fragment that picks this cell


@dataclass(frozen=True)
class Table:
    framework: str
    systems: list[tuple[str, list[str]]]  # each with its Pythons
    versions: list[tuple[str, list[tuple[str, list[list[Mark | None]]]]]]  # version, CUDA, system, Python


def cuda_label(cuda: str) -> str:
    return "CPU only" if cuda == CPU else f"CUDA {cuda}"


def selection_of(cell: Coordinates) -> dict[str, str]:
    version = minor_of(Version(cell.framework_version))
    return {"os": cell.os, "python": cell.python, "framework": cell.framework, "version": version, "cuda": cell.cuda}


def proof_text(cell: ReleasedCell) -> str:
    if cell.proof == "gpu" and cell.gpu:
        return f"ran on a GPU: {cell.gpu.name}, driver {cell.gpu.driver}; {cell.gpu.launches_seen}"
    return LEVELS[cell.proof][1]


def level_counts(manifest: Manifest) -> dict[str, int]:
    counts = Counter[str](cell.proof for cell in manifest.cells) + Counter(missing=len(manifest.missing))
    return {level: counts[level] for level in LEVELS if counts[level]}


def tables(manifest: Manifest) -> list[Table]:
    marked: list[tuple[Coordinates, Mark]] = [
        *((cell, Mark("missing", f"{cell.id}: {cell.reason}", None)) for cell in manifest.missing),
        *((c, Mark(c.proof, f"{c.id} {proof_text(c)}", urlencode(selection_of(c)))) for c in manifest.cells),
    ]
    by_framework = {name: [pair for pair in marked if pair[0].framework == name] for name in FRAMEWORKS}
    return [_table(FRAMEWORKS[name], pairs) for name, pairs in by_framework.items() if pairs]


def _table(framework: Framework, marked: list[tuple[Coordinates, Mark]]) -> Table:
    marks: dict[tuple[str, ...], Mark] = {
        (cell.framework_version, cell.cuda, cell.os, cell.python): mark for cell, mark in marked
    }
    pythons = {os: sorted({key[3] for key in marks if key[2] == os}, key=Python.parse) for os in PLATFORMS}
    systems = {os: listed for os, listed in pythons.items() if listed}
    rows = sorted({key[:2] for key in marks}, key=lambda row: (Version(row[0]), cuda_order(row[1])), reverse=True)

    def row(version: str, cuda: str) -> tuple[str, list[list[Mark | None]]]:
        return cuda_label(cuda), [[marks.get((version, cuda, os, each)) for each in systems[os]] for os in systems]

    versions = [(version, [row(*each) for each in group]) for version, group in groupby(rows, lambda each: each[0])]
    if not framework.is_installable:
        versions = [("", rows_of_version) for _, rows_of_version in versions]
    return Table(framework.title, [(OS_LABELS[os], listed) for os, listed in systems.items()], versions)
