"""What the three loaders share: walk the needed libraries breadth first, then bind each symbol."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from opwheel.portable.libraries import is_extension_name, is_library_name, stem
from opwheel.verify.loaders.process import Process, is_nvidias
from opwheel.verify.python import interpreter
from opwheel.verify.python.load_order import LoadOrder
from opwheel.verify.python.package import Package
from opwheel.verify.python.providers import Image
from opwheel.verify.python.site import Site
from opwheel.verify.system_libraries import Assumed, Library, SystemLibraries
from opwheel.wheel.binary import Import
from opwheel.wheel.layout import is_moved, site_folder

_NVIDIA_SYMBOL = re.compile(
    r"_*(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nv|p?nccl|p?shmem)|.*cudnn", re.I
)
_MOST_FORWARDS = 8
_IN_EVERY_PROCESS = ("libc.so.6", "libm.so.6")

Chain = tuple[str, ...]  # a file of the package, the one that brought it in, and so on up to the one that was opened


@dataclass
class Load:
    """What opening one file of the package comes to. Keys are the package's files that it brings in."""

    root: str
    needs: dict[str, dict[str, Library | None]] = field(default_factory=dict)
    unbound: dict[str, list[Import]] = field(default_factory=dict)
    searched: set[str] = field(default_factory=set)  # the package's files that a search path led to
    presumed: list[tuple[str, str]] = field(default_factory=list)  # file and name, if Python code must load it first
    asked: dict[str, Chain] = field(default_factory=dict)  # for each needed name, the file that asked first

    @property
    def succeeds(self) -> bool:
        return not self.missing and not any(self.unbound.values())

    @property
    def missing(self) -> list[str]:
        return [name for needs in self.needs.values() for name, library in needs.items() if library is None]

    @property
    def libraries(self) -> list[Library]:
        return list(dict.fromkeys(library for needs in self.needs.values() for library in needs.values() if library))


class Loader(ABC):
    def __init__(self, package: Package, site: Site, system: SystemLibraries) -> None:
        self.package, self.site, self.system = package, site, system
        self.process = Process(site, system)
        self.source = package.contents.source
        self._order = LoadOrder(package, site, self.process.brings_in)
        self._within_framework = cache(self.process.within_framework)

    @abstractmethod
    def candidates(self, name: str, chain: Chain) -> Iterable[str]:
        """Return the paths that are tried for a needed name, relative to site-packages."""

    @abstractmethod
    def binds(self, symbol: Import, path: str, load: Load) -> bool: ...

    def stops_at(self, path: str) -> bool:
        """Whether a search ends in failure at this file of the package, which is no library for the platform."""
        return False

    def finds_unaided(self, name: str, chain: Chain) -> bool:
        """Whether the library is found in a process that has not imported the framework."""
        return self._locate_unaided(name, chain) is not None

    def folder_of(self, path: str) -> str:
        return site_folder(path, self.package.target)

    def load(self, root: str) -> Load:
        load = Load(root)
        is_program = root not in self.package.loadable  # so it has a process of its own, where nothing is loaded
        locate = self._locate_unaided if is_program else self._locate
        chains: list[Chain] = [(root,)]
        loaded: dict[str, Library] = {}
        self._remember(Image(self.package, root), loaded)
        for chain in chains:
            needer = chain[0]
            load.needs[needer] = {}
            for name in self.package.binaries[needer].needed:
                key = self.site.key(name)
                if key not in loaded:
                    load.asked.setdefault(name, chain)
                found = loaded.get(key) or locate(name, chain)
                presumed = None if found or is_program else self._presume(name, needer, root)
                if presumed:
                    load.presumed.append((needer, name))
                library = load.needs[needer][name] = found or presumed
                if library:
                    loaded[key] = library
                if not isinstance(library, Image) or library.provider is not self.package:
                    continue
                if all(library.path != other[0] for other in chains):
                    self._remember(library, loaded)
                    chains.append((library.path,) if presumed else (library.path, *chain))
                    if not presumed:
                        load.searched.add(library.path)
        for path in load.needs:
            load.unbound[path] = self.unbound(path, load)
        return load

    def unbound(self, path: str, load: Load) -> list[Import]:
        imports = self.package.binaries[path].imports
        return [symbol for symbol in imports if not symbol.weak and not self.binds(symbol, path, load)]

    def exported(self, library: Library, name: str, depth: int = 0) -> bool:
        """Whether this very library has the name, through any forwarders and re-exports."""
        if isinstance(library, Assumed):
            return True
        if library.binary is None or depth > _MOST_FORWARDS:
            return False
        onward = [(other, name) for other in library.binary.reexported]
        for detail in library.binary.exports.details(name):
            if not detail.startswith(">"):
                return True
            other, _, original = detail[1:].partition("\t")
            onward = [(other, original)]
        for other, original in onward:
            target = self._onward(other, library)
            if target and self.exported(target, original, depth + 1):
                return True
        return False

    def in_scope(self, symbol: Import, load: Load, global_entries: list[Image], siblings: bool) -> bool:
        """Whether anything that is searched for a symbol without a fixed library defines it."""
        if interpreter.supplies(symbol.name, self.package.target):
            return True
        direct = [library for library in load.libraries if isinstance(library, Image)]
        provided = [image for image in direct if image.provider is not self.package] + global_entries
        own = [Image(self.package, path) for path in (self.package.loadable if siblings else load.needs)]
        near = own + self._within_framework(tuple(provided))
        if any(self.defines(image, symbol) for image in near):
            return True
        assumed = {name for image in near if image.binary for name in image.binary.needed}
        is_frameworks = self.site.linkage.is_mentioned_in(symbol.name)
        if not is_frameworks and self.system.supplies(symbol.name, assumed):
            return True
        if load.missing:  # the symbol may well be in one of these
            return not is_frameworks or any(stem(name) in self.site.linkage.own_libraries for name in load.missing)
        unread = (library for library in load.libraries if isinstance(library, Assumed))
        if not is_frameworks and any(not self.system.guarantees(library.name) for library in unread):
            return True
        return any(self.defines(image, symbol) for image in self._far(symbol.name, provided))

    def defines(self, image: Image, symbol: Import) -> bool:
        return image.binary is not None and symbol.name in image.binary.exports

    def _far(self, symbol: str, starts: list[Image]) -> Iterator[Image]:
        """Yield the libraries of other wheels that might define the symbol, the likeliest first."""

        def skip(image: Image) -> bool:
            return is_nvidias(image) and not _NVIDIA_SYMBOL.match(symbol)

        def promising(image: Image) -> bool:
            return symbol.lstrip("_").lower().startswith(stem(image.name)[:4])

        unlikely = []
        for image in self.process.closure(starts, promising, skip):
            if promising(image) and not skip(image):
                yield image
            elif not skip(image):
                unlikely.append(image)
        yield from unlikely

    def _remember(self, image: Image, loaded: dict[str, Library]) -> None:
        name = self.process.loaded_name(image)
        if name:
            loaded.setdefault(name, image)

    def _locate(self, name: str, chain: Chain) -> Library | None:
        # Listings tell whether the framework can have loaded it, which often spares reading the framework at all.
        is_guaranteed = self.system.guarantees(name)
        is_provided = self.site.in_framework(name) or (not is_guaranteed and self.site.in_others(name))
        loaded = self.process.loaded(name) if is_provided else None
        if isinstance(loaded, Image):
            return loaded
        found = self._locate_unaided(name, chain)
        if found or is_guaranteed:
            return found
        return self.process.loaded(name) or self.process.loaded_indirectly(name)

    def _locate_unaided(self, name: str, chain: Chain) -> Library | None:
        found = self._search(name, chain)
        if found and found.provider is self.package and found.path not in self.package.loadable:
            return self.system.library(name) if name in _IN_EVERY_PROCESS else None
        return found or self.system.library(name)

    def _search(self, name: str, chain: Chain) -> Image | None:
        for candidate in self.candidates(name, chain):
            path = posixpath.normpath(candidate)
            if is_moved(path):
                continue
            own = self._own_paths.get(self.site.place(path))
            if own and (own in self.package.loadable or self.stops_at(own)):
                return Image(self.package, own)
            image = self.system.file(path) if path.startswith(("/", "../")) else None
            if not (image or path.startswith("/") or self.system.guarantees(name)):
                image = self.site.at(path)
            if image:
                return image
        return None

    def _onward(self, name: str, library: Image) -> Library | None:
        if library.provider is self.package:
            return self._locate(name, (library.path,)) or self._presume(name, library.path, library.path)
        return self.process.by_name(name)

    def _presume(self, name: str, needer: str, root: str) -> Image | None:
        """Find a library that no search path leads to, but that Python code loads before it opens `root`."""
        for path in self.package.loadable:
            image = Image(self.package, path)
            if self.process.loaded_name(image) != self.site.key(name):
                continue
            if is_extension_name(path) or self.source.may_load_sibling(path) or self._another_finds(image, needer):
                return image
        if seen := self.system.seen_loaded(name):
            return seen
        provided = self.site.find(name)
        return provided if provided and self._order.loads_before(provided, root) else None

    def _another_finds(self, sibling: Image, needer: str) -> bool:
        return any(
            self._search(name, (path,)) == sibling
            for path, binary in self.package.loadable.items()
            if path != needer and path not in self.package.bundled
            for name in binary.needed
            if posixpath.basename(name).lower() == sibling.name.lower()
        )

    @cached_property
    def _own_paths(self) -> dict[str, str]:
        paths = [*filter(is_library_name, self.package.files), *self.package.binaries]
        return {self.site.place(path): path for path in paths}
