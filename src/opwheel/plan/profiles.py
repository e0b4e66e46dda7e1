"""Profiles: which cells of the whole matrix a run takes."""

from collections.abc import Callable, Sequence

from opwheel.cuda import CPU, cuda_major
from opwheel.errors import UsageError
from opwheel.matrix import Matrix, Point
from opwheel.matrix.values import unknown
from opwheel.plan.cells import Candidate

RELEASE, PULL_REQUEST = "release", "pr"

Builds = list[list[Candidate]]


def cell_filter(matrix: Matrix, profile: str) -> Callable[[Point], bool]:
    """The selectors of a profile that the matrix defines."""
    if (defined := matrix.profiles.get(profile)) is None:
        if profile not in (RELEASE, PULL_REQUEST):
            raise UsageError(unknown("profile", profile, dict.fromkeys([RELEASE, PULL_REQUEST, *matrix.profiles])))
        return lambda _: True
    return lambda cell: (
        (not defined.include or any(selector.matches(cell) for selector in defined.include))
        and not any(selector.matches(cell) for selector in defined.exclude)
    )


def covering_subset(builds: Builds) -> Builds:
    """Few cells that touch every OS, framework and CUDA major, CUDA on every OS, and both ends of each version axis.

    A build keeps its oldest cell, so a pull request compiles exactly what a release will.
    """
    traits = _traits([cell for members in builds for cell in members])
    missing = set().union(*traits.values())
    # Cells of one build that add the same traits are interchangeable; the first stands for them all.
    options: dict[tuple[int, frozenset[object]], int] = {}
    for number, members in enumerate(builds):
        for position, cell in enumerate(members):
            options.setdefault((number, traits[cell.spot.id] | traits[members[0].spot.id]), position)
    chosen: dict[int, set[int]] = {}

    def worth(option: tuple[int, frozenset[object]]) -> tuple[bool, bool, bool, int]:
        number, gain = option[0], len(option[1] & missing)
        return gain > 0, builds[number][0].offer.is_resolved, number in chosen, gain

    while missing:
        best = max(options, key=worth)
        chosen.setdefault(best[0], {0}).add(options[best])
        missing -= best[1]
    return [[builds[number][position] for position in sorted(chosen[number])] for number in sorted(chosen)]


def _traits(cells: Sequence[Candidate]) -> dict[str, frozenset[object]]:
    axes: dict[str, set[object]] = {}
    for cell in cells:
        for axis, value in _versions(cell).items():
            axes.setdefault(axis, set()).add(value)
    ends = {(axis, end(values)) for axis, values in axes.items() for end in (min, max)}  # type: ignore[type-var]
    return {cell.spot.id: frozenset({*_kinds(cell), *ends.intersection(_versions(cell).items())}) for cell in cells}


def _kinds(cell: Candidate) -> set[object]:
    spot = cell.spot
    # On each OS, nvcc meets another compiler.
    return {spot.os, spot.framework, cuda_major(spot.cuda)} | ({(spot.os, "cuda")} if spot.cuda != CPU else set())


def _versions(cell: Candidate) -> dict[str, object]:
    version, python, cuda = cell.age
    return {cell.spot.framework: version, "python": python} | ({} if cell.spot.cuda == CPU else {"cuda": cuda})
