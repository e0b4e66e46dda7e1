"""Walks the matrix's axes, and asks each framework which of the cells can exist."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from opwheel.cuda import CPU, cuda_order, cuda_tag
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, Catalog, Framework, Offer, Unavailable, minor_of
from opwheel.matrix import AUTO, Matrix
from opwheel.plan.recipes import Settings, settings_of, split_archs
from opwheel.plan.releases import choose_releases
from opwheel.store import Store, Unreachable
from opwheel.targets import PLATFORMS, Python, Target

MAX_CELLS = 50_000


@dataclass(frozen=True)
class Spot:
    """A point of the matrix, before it is known whether it can be built."""

    id: str
    os: str
    python: str
    framework: str
    framework_version: str
    cuda: str
    variant: str


@dataclass(frozen=True)
class Candidate:
    spot: Spot
    offer: Offer
    settings: Settings
    age: tuple[Version, Python, tuple[int, ...]]  # the oldest cell of a build sorts first


@dataclass
class Expansion:
    candidates: list[Candidate] = field(default_factory=list)
    dropped: list[tuple[Spot, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def expand(matrix: Matrix, store: Store, requires_python: SpecifierSet) -> Expansion:
    expansion = Expansion()
    _refuse_too_many(matrix, sum(len(settings.versions) for settings in matrix.frameworks.values()))
    catalogs = {name: Catalog(store, settings.index) for name, settings in matrix.frameworks.items()}
    releases = {
        name: choose_releases(name, settings.versions, FRAMEWORKS[name].releases(catalogs[name]), expansion.problems)
        for name, settings in matrix.frameworks.items()
    }
    _refuse_too_many(matrix, sum(map(len, releases.values())))
    pythons = sorted(map(Python.parse, matrix.python))
    refused = {python for python in pythons if not any(f"{python.version}.{n}" in requires_python for n in (0, 99))}
    for platform in (platform for platform in PLATFORMS.values() if platform.name in matrix.os):
        for framework in (framework for framework in FRAMEWORKS.values() if framework.name in releases):
            catalog = catalogs[framework.name]
            for version in releases[framework.name]:
                for target in (Target(platform, python) for python in pythons):
                    for spot in _spots(matrix, framework, catalog, version, target):
                        if target.python in refused:
                            expansion.dropped.append((spot, f"the package requires Python {requires_python}"))
                        elif isinstance(outcome := _judge(matrix, catalog, spot, version, target), str):
                            expansion.dropped.append((spot, outcome))
                        else:
                            expansion.candidates.append(outcome)
    expansion.notes += [note for catalog in catalogs.values() for note in catalog.notes]
    return expansion


def _refuse_too_many(matrix: Matrix, releases: int) -> None:
    if (count := len(matrix.os) * len(matrix.python) * len(matrix.cuda) * releases) > MAX_CELLS:
        raise UsageError(f"the matrix has {count:,} cells, and the limit is {MAX_CELLS:,}; shorten an axis")


def _spots(matrix: Matrix, framework: Framework, catalog: Catalog, version: Version, target: Target) -> Iterator[Spot]:
    cudas = set(matrix.cuda) - {AUTO}
    if AUTO in matrix.cuda:
        cudas |= {CPU, *framework.published_cudas(catalog, version, target)}
    for cuda in sorted(cudas, key=cuda_order):
        variant = f"{framework.name}{minor_of(version)}-{cuda_tag(cuda)}"
        os, python = target.platform.name, str(target.python)
        yield Spot(f"{target}-{variant}", os, python, framework.name, str(version), cuda, variant)


def _judge(matrix: Matrix, catalog: Catalog, spot: Spot, version: Version, target: Target) -> Candidate | str:
    """The cell, or the reason for dropping it."""
    if selector := next((selector for selector in matrix.exclude if selector.matches(spot)), None):
        return f"excluded by {{{selector}}}"
    if spot.cuda != CPU and target.platform.system == "macos":
        return "macOS has no CUDA"
    try:
        offer = FRAMEWORKS[spot.framework].offer(catalog, version, target, spot.cuda)
    except Unreachable as error:
        offer = Offer(None, spot.cuda, note=str(error))
    if isinstance(offer, Unavailable):
        return offer.reason
    settings = settings_of(matrix, spot)
    if spot.cuda != CPU and not split_archs(settings.gpu_archs, toolkit := settings.toolkit or spot.cuda)[0]:
        return f"CUDA {toolkit} compiles none of the gpu_archs ({', '.join(settings.gpu_archs)}); add one that it can"
    return Candidate(spot, offer, settings, (version, target.python, cuda_order(spot.cuda)))
