"""Which libraries a wheel may reference instead of bundling, and where they will lie once it is installed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from posixpath import basename, normpath

from packaging.requirements import Requirement

from opwheel.cache import Store
from opwheel.frameworks import Framework
from opwheel.model.platform import Target
from opwheel.portable.libraries import stem
from opwheel.verify import provided_libraries
from opwheel.verify.python.providers import Image
from opwheel.verify.system_libraries import SystemLibraries
from opwheel.wheel import WheelRef
from opwheel.wheel.binary import Binary, Kind
from opwheel.wheel.layout import is_moved, site_folder, site_path, way_between


@dataclass(frozen=True)
class Providers:
    framework: Framework
    libraries: Mapping[str, Image]  # by file name
    # For libraries that the framework does not always bring, the requirement that brings each one.
    conditional: Mapping[str, str] = field(default_factory=dict)
    left_alone: frozenset[str] = frozenset()  # what only binaries for another CUDA or framework version need

    def requirements_for(self, needed: Iterable[str]) -> list[str]:
        return sorted({self.conditional[name] for name in needed if name in self.conditional})


@dataclass(frozen=True)
class RepairRequest:
    target: Target
    providers: Providers
    library_paths: tuple[Path, ...] = ()  # where libraries to bundle may lie
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)  # the build's
    is_cross: bool = False  # `library_paths` then has what a wheel for another CPU may bundle


def find_providers(
    store: Store,
    framework: Framework,
    wheel: WheelRef | None,
    target: Target,
    gpu_requires: Sequence[str] = (),
    bundle: Sequence[str] = (),
    requirements: Sequence[Requirement] = (),
) -> Providers:
    """Finds the libraries that other wheels supply.

    `bundle` names some to bundle anyway, which the framework's own never are. `requirements` are the package's.
    """
    libraries = dict(provided_libraries(wheel, target, store, requirements=requirements))
    conditional = {}
    if gpu_requires:
        brought = store.resolve(list(map(Requirement, gpu_requires)), target)
        pins = {str(each.name): f"=={each.version.major}.*" for each in brought}
        if wheel is None:  # no framework narrows these down to one that is new enough
            pins |= {each.name: str(each.specifier) for each in map(Requirement, gpu_requires) if each.name in pins}
        for name, library in provided_libraries(wheel, target, store, gpu_requires).items():
            if name not in libraries and library.provider.name in pins:
                libraries[name] = library
                conditional[name] = library.provider.name + pins[library.provider.name]
    for name in list(libraries):
        if any(fnmatch(name, glob) for glob in bundle) and stem(name) not in framework.linkage.own_libraries:
            del libraries[name]
            conditional.pop(name, None)
    return Providers(framework, libraries, conditional)


@dataclass(frozen=True)
class InstallLayout:
    target: Target
    serves_one_python: bool
    providers: Providers
    own: Mapping[str, Binary]  # the wheel's binaries, by member

    def relative_path(self, member: str, library: str) -> str | None:
        """Returns the path from a member's folder to a library's, unless it differs among the wheel's Pythons."""
        path = way_between(member, library, self.target)
        depends_on_python = f"python{self.target.python}" in path.split("/")
        if depends_on_python and not self.serves_one_python:
            return None
        return path

    def sibling(self, name: str) -> str | None:
        """Returns the wheel's one library of this name, by its file's name or else by its SONAME."""
        if name in self.providers.libraries or SystemLibraries(self.target).guarantees(name):
            return None
        libraries = {member: binary for member, binary in self.own.items() if binary.kind is Kind.LIBRARY}
        found = [member for member in libraries if basename(member) == name]
        found = found or [member for member, binary in libraries.items() if binary.soname == name]
        return found[0] if len(found) == 1 else None

    def leads_to(self, member: str, relative: str, library: str) -> bool:
        file = normpath(f"{site_folder(member, self.target)}/{relative}/{basename(library)}")
        return not is_moved(file) and site_path(file, self.target) == site_path(library, self.target)
