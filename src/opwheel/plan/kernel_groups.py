"""Which builds can share device code, and in what order they must run to do so."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from opwheel.formats import Build
from opwheel.matrix import Matrix

LEAD, FOLLOW, REST = WAVES = (1, 2, 3)


class Turn(NamedTuple):
    """A group's first build compiles its kernels. The first of each other framework version reuses those, and
    compiles its own host code. The other Pythons of each version reuse both."""

    wave: int
    after: str | None = None  # the build whose work it takes


def compiles_kernels_on_linux(build: Build) -> bool:
    return build.resolved and build.toolkit is not None and build.platform.system == "linux"


def group_key(build: Build) -> Hashable:
    """It only decides who waits for whom. What is reused is decided by the content of each file."""
    return build.os, build.framework, build.toolkit, build.toolkit_path, build.gpu_archs, build.image


def version_key(build: Build) -> Hashable:
    return group_key(build), build.framework_version, build.cuda


def kernel_groups(matrix: Matrix, builds: Iterable[Build]) -> list[list[Build]]:
    groups: dict[Hashable, list[Build]] = {}
    for build in builds:
        if matrix.build.share_kernels and compiles_kernels_on_linux(build):
            groups.setdefault(group_key(build), []).append(build)
    return [members for members in groups.values() if len(members) > 1]


def turns_of(matrix: Matrix, builds: Sequence[Build]) -> dict[str, Turn]:
    """By the builds' ids."""
    turns = {build.id: Turn(LEAD) for build in builds}
    for leader, *others in kernel_groups(matrix, builds):
        firsts = {version_key(leader): leader}
        for build in others:
            first = firsts.setdefault(version_key(build), build)
            turns[build.id] = Turn(FOLLOW, leader.id) if first is build else Turn(REST, first.id)
    return turns
