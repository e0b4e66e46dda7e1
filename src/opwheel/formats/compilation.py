"""What a build compiled, what it reused, and the tools that it did so with."""

from dataclasses import field
from typing import Literal

from opwheel.formats.stored import Frozen


class CompiledFile(Frozen):
    source: str
    # `kernels`: all its device code, while its host code was compiled. `object`: the whole file
    reused: Literal["nothing", "some kernels", "kernels", "object"]
    misses: tuple[str, ...] = ()  # why device code had to be compiled
    audit: Literal["same", "differs"] | None = None


class BuildRequirements(Frozen):
    asked: tuple[str, ...] = ()  # by the package, its backend and the matrix
    used: dict[str, str] = field(default_factory=dict)  # the versions in the build's environment, by name
    offered: tuple[str, ...] | None = None  # what the index gave for `asked` at the time. None if that is not known


class Compilation(Frozen):
    files: tuple[CompiledFile, ...] = ()
    requirements: BuildRequirements = field(default_factory=BuildRequirements)
