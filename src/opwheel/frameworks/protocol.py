"""Every framework implements `Framework`, which holds all that opwheel needs to know about it."""

import mmap
import re
import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from importlib.metadata import Distribution
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opwheel.cache import Store, key_of
from opwheel.cuda import CPU, GpuArch, cuda_order, cuda_tag, toolkit_facts
from opwheel.errors import CannotCheck
from opwheel.frameworks.catalog import Catalog, Listing
from opwheel.frameworks.linkage import Linkage
from opwheel.model.platform import Platform, Target
from opwheel.model.serves import minor_of
from opwheel.wheel import WheelRef

_OLDEST_BY_DEFAULT = 70  # for older GPUs, common kernels do not compile: those with halves, atomic doubles or wmma


@dataclass(frozen=True)
class Offer:
    """An offer names the framework's file that a cell installs, and what is installed with it."""

    wheel: WheelRef | None  # None: it exists, but its index cannot be reached
    cuda: str = CPU  # what that file is built for
    index: str | None = None
    requires: tuple[str, ...] = ()
    gpu_requires: tuple[str, ...] = ()
    note: str | None = None
    needs_no_file: bool = False
    companions: tuple[WheelRef, ...] = ()  # what that file requires, and only its own index has

    @property
    def is_resolved(self) -> bool:
        return self.wheel is not None or self.needs_no_file


@dataclass(frozen=True)
class Unavailable:
    reason: str


@dataclass(frozen=True)
class Pins:
    """The stamp writes these requirements into a wheel's METADATA."""

    specifier: str
    requires: tuple[str, ...] = ()
    extras: dict[str, str] = field(default_factory=dict)  # name of the extra: its requirement
    removes: tuple[str, ...] = ()  # projects that the wheel must not require outright


@dataclass(frozen=True)
class Installed:
    """This describes a framework in a user's environment."""

    framework: str
    distribution: str  # like tensorflow-cpu
    version: Version  # with its local part, if it has one
    cuda: str  # cpu, a version like 13.0, or a major alone where its files say no more
    site: Path  # the folder that holds it

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} ({'no CUDA' if self.cuda == CPU else f'CUDA {self.cuda}'})"


@dataclass(frozen=True)
class Removal:
    """A package that uses this on import can be built for later releases, but not imported beside them."""

    what: str
    since: str
    pattern: str  # finds such a use in Python code


class Framework(ABC):
    name: str  # in ids, and the module that users import
    title: str  # in text for people
    query: str  # Python code that shows which build of it is installed. It is run between double quotes, in any shell
    aliases: tuple[str, ...]
    distributions: tuple[str, ...]  # the projects that hold its native code; the first lists its releases
    folder: str  # the top folder of those wheels
    linkage: Linkage
    oldest_releases: tuple[tuple[str, str], ...] = ()  # the projects in releases.json, and where each starts
    build_only: tuple[str, ...] = ()  # further projects that a package may list for its build, and that we supply
    cuda_headers: tuple[str, ...] = ()  # CUDA libraries that its own (unstable) headers include or link
    cmake_pattern: str | None = None  # finds a use of its CMake package, which needs those libraries too
    cmake_prefix: str | None = None  # the folder, under site-packages, where `find_package` finds it
    built_per_cuda_minor = False  # otherwise one release serves a whole CUDA major
    import_pattern: str  # finds a build script that imports it
    usage_pattern: str  # finds a package that is an op for it
    # The GPUs that its builds for x86 have code for, by the first CUDA that each list is for.
    gpu_archs: tuple[tuple[str, str], ...]
    removals: tuple[Removal, ...] = ()
    old_abi_symbol: tuple[str, bytes] | None = None  # a library, and a symbol that it has only on the old string ABI
    standard_source: tuple[str, str] | None = None  # a file, and a pattern for the C++ standard in it

    @property
    def is_installable(self) -> bool:
        """This is false for the stand-in of a package that has no framework."""
        return bool(self.distributions)

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases, *self.distributions

    def part(self, name: str) -> Path:
        """Return the file that runs in other people's Pythons: a `loader_part`, `probe_part` or `build_part`."""
        return Path(__file__).parent / self.name / f"{name}.py"

    def variant(self, version: Version, cuda: str) -> str:
        """Return the end of a cell's id, like torch2.14-cu130."""
        return f"{self.name}{minor_of(version)}-{cuda_tag(cuda)}"

    def releases(self, catalog: Catalog) -> Listing:
        return catalog.listing(self.distributions[0], catalog.own_index)

    @abstractmethod
    def published_cudas(self, catalog: Catalog, version: Version, target: Target) -> list[str]:
        """Return the CUDA versions that `cuda: auto` stands for, without cpu."""

    def known_cudas(self, version: Version, platform: Platform) -> list[str]:
        """Return the CUDA minors that the shipped facts know a build for, if it has one for each."""
        return []

    def index_like(self, other: str | None, version: Version, target: Target, cuda: str) -> str | None:
        """Return the index of one build, given that of another. None is the default index, or one that is not known."""
        return other

    @abstractmethod
    def offer(self, catalog: Catalog, version: Version, target: Target, cuda: str) -> Offer | Unavailable: ...

    @abstractmethod
    def pins(self, version: Version, stable: bool) -> Pins: ...

    def cuda_of(self, store: Store, wheel: WheelRef, target: Target) -> str | None:
        """Return what this file is built for: a CUDA version, cpu, or None if one file serves several."""
        return None

    @abstractmethod
    def installed_cuda(self, installed: Installed, distributions: Mapping[str, Distribution], target: Target) -> str:
        """Return what the installed files are built for, read without importing them."""

    def installed(
        self, distributions: Mapping[str, Distribution], sites: Sequence[Path], target: Target
    ) -> Installed | None:
        name = next((name for name in self.distributions if name in distributions), None)
        if name is None:
            return None
        try:
            version = Version(distributions[name].version)
        except InvalidVersion:
            raise CannotCheck(f"the installed {name} has the invalid version {distributions[name].version!r}") from None
        # A development install keeps its code away from its metadata.
        places = [Path(str(distributions[name].locate_file(""))), *sites]
        site = next((place for place in places if (place / self.folder).is_dir()), places[0])
        found = Installed(self.name, name, version, CPU, site)
        return replace(found, cuda=self.installed_cuda(found, distributions, target))

    def archs_for(self, cuda: str) -> list[GpuArch]:
        """Return the GPUs that its own build for this CUDA is compiled for."""
        lists = [archs for first, archs in self.gpu_archs if cuda_order(first) <= cuda_order(cuda)]
        return [GpuArch.parse(arch) for arch in (lists[-1] if lists else self.gpu_archs[0][1]).split()]

    def default_archs(self, toolkit: str) -> tuple[str, ...]:
        """Return the `gpu_archs` of a matrix that has none, as far as this toolkit compiles them."""
        possible = [arch for arch in self.archs_for(toolkit) if arch.target in toolkit_facts(toolkit).sm_targets]
        *older, newest = [arch for arch in possible if arch.sm >= _OLDEST_BY_DEFAULT]
        return (*map(str, older), str(replace(newest, ptx=True)))

    def build_variables(self, archs: Sequence[GpuArch]) -> dict[str, str]:
        """Return the variables that the framework's build helpers read. `archs` is empty for a cpu build."""
        return {}

    def cuda_requirements(self, target: Target, cuda: str, libraries: Sequence[str]) -> list[str]:
        """Return what a package may require for the CUDA runtime and these libraries, if no framework brings them."""
        return []

    def cuda_build_command(self, version: Version, specifier: str, cuda: str, target: Target) -> str | None:
        """Return the command that installs its build for this CUDA in `{python}`, if plain pip cannot."""
        return None

    def is_used_stably(self, code: str) -> bool:
        """Tell whether these sources keep to the interface that later versions still load."""
        return False

    def gcc_max(self, site: Path, toolkit: str) -> int | None:
        """Return the newest gcc that the unpacked framework's build helpers accept with this toolkit, if they say."""
        return None

    def cxx_floor(self, site: Path) -> int | None:
        """Return the C++ standard below which the unpacked framework's headers stop with an error."""
        return None

    def cxx11_abi(self, site: Path) -> bool | None:
        """Tell whether the unpacked framework uses the C++11 string ABI, or None where there is no such choice."""
        if self.old_abi_symbol is None:
            return None
        glob, symbol = self.old_abi_symbol
        library = next(site.glob(glob), None)
        return None if library is None else _lacks_symbol(library, symbol)

    def cxx11_abi_of_wheel(self, wheel: WheelRef, store: Store) -> bool | None:
        """Tell the same of the framework's wheel, from the one library that shows it."""
        if self.old_abi_symbol is None:
            return None
        glob, symbol = self.old_abi_symbol

        def read() -> bool | None:
            for member in store.members(wheel):
                if fnmatchcase(member, glob):
                    with store.cache.scratch() as folder:
                        return _lacks_symbol(store.extract_member(wheel, member, folder / "library"), symbol)
            return None

        abi: bool | None = store.cache.remember("members", key_of(wheel.identity, glob, symbol), read)
        return abi

    def cxx_standard(self, site: Path) -> int:
        """Return the standard that its files name most often, since their examples name others; at least 17."""
        if self.standard_source is None:
            return 17
        file, pattern = self.standard_source
        named = re.findall(pattern, read_if_there(site / file))
        return max(17, int(statistics.mode(named or [17])))


def read_if_there(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""


def listing_query(pattern: str) -> str:
    """Return a `query` that lists the installed projects whose names match, and needs neither pip nor their import."""
    projects = "[(d.metadata.get('Name', ''), d.version) for d in m.distributions()]"
    return f"import re, importlib.metadata as m; [print(*p) for p in {projects} if re.fullmatch('{pattern}', p[0])]"


def minor_specifier(version: Version, stable: bool) -> str:
    if not stable:
        return f"=={minor_of(version)}.*"
    return f">={version.public if version.is_prerelease else minor_of(version)}"


def _lacks_symbol(library: Path, symbol: bytes) -> bool:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(symbol + b"\0") < 0
