"""The process just after the framework was imported.

A provider is taken to be able to load, so what its libraries need is found by name. Reading a library that is not
the framework's own may mean a large download, so those are opened last, and only until the question is answered.
"""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from posixpath import basename

from packaging.version import Version

from opwheel.portable.libraries import stem
from opwheel.verify.python.providers import Image
from opwheel.verify.python.site import Site
from opwheel.verify.system_libraries import Assumed, Library, SystemLibraries


class Process:
    def __init__(self, site: Site, system: SystemLibraries) -> None:
        self._site, self._system = site, system

    @cached_property
    def entries(self) -> list[Image]:
        return self._matching(self._site.linkage.loads)

    @cached_property
    def global_entries(self) -> list[Image]:
        marker, core = self._site.linkage.global_scope_marker, self._site.core
        return self._matching(self._site.linkage.global_scope) if core and (not marker or marker in core.files) else []

    @cached_property
    def framework_images(self) -> list[Image]:
        return self.within_framework(self.entries)

    def loaded_name(self, image: Image) -> str | None:
        """Windows finds a loaded library again by its file name, and the other systems by the name inside it."""
        if image.binary is None:
            return None
        return image.name.lower() if self._site.target.platform.system == "windows" else image.binary.soname

    def loaded(self, name: str) -> Library | None:
        """Find the library that answers to this name, among the framework's own and those that they name."""
        key = self._site.key(name)
        if key in self._loaded_names:
            return self._loaded_names[key]
        return self.by_name(name) if key in self._needed_names else None

    def loaded_indirectly(self, name: str) -> Image | None:
        """Find the library among those that other providers' libraries need in turn."""
        wanted = self._site.in_others(name)
        if wanted is None or self._is_preloaded(wanted.name):
            return wanted
        return wanted if self.brings_in(self.entries, wanted) else None

    def brings_in(self, starts: list[Image], wanted: Image) -> bool:
        """Whether loading these libraries loads the wanted one."""
        return wanted in self.closure(
            starts,
            first=lambda image: image.provider is wanted.provider,
            skip=lambda image: is_nvidias(image) and not is_nvidias(wanted),
        )

    def by_name(self, name: str) -> Library:
        provided = self._site.in_framework(name) if self._system.guarantees(name) else self._site.find(name)
        return provided or self._system.library(name) or Assumed(name)

    def within_framework(self, starts: Iterable[Image]) -> list[Image]:
        """Return these images and all that they need, as far as that stays inside the framework's own wheel."""
        images = [image for image in dict.fromkeys(starts) if image.provider is self._site.core]
        for image in images:
            for needed in map(self._site.in_framework, eager_needs(image)):
                if needed and needed not in images:
                    images.append(needed)
        return images

    def closure(
        self, starts: Iterable[Image], first: Callable[[Image], bool], skip: Callable[[Image], bool]
    ) -> Iterator[Image]:
        """Yield these images and all that they need, each before it is opened, and the cheapest to open first."""

        def cost(image: Image) -> tuple[bool, bool, int]:
            return image.provider is not self._site.core, not first(image), image.provider.fetch_size

        pending = list(dict.fromkeys(starts))
        seen = set(pending)
        yield from pending
        while pending:
            image = min(pending, key=cost)
            pending.remove(image)
            if skip(image):
                continue
            for library in map(self.by_name, eager_needs(image)):
                if isinstance(library, Image) and library not in seen:
                    seen.add(library)
                    pending.append(library)
                    yield library

    def _is_preloaded(self, name: str) -> bool:
        framework = self._site.framework
        if framework is None or not any(stem(needed) == "cudart" for needed in self._needed_names):
            return False
        version = Version(framework.version)
        preloads = [globs for since, globs in self._site.linkage.preloads if version >= Version(since)]
        return any(fnmatchcase(name, glob) for globs in preloads for glob in globs)

    def _matching(self, patterns: tuple[str, ...]) -> list[Image]:
        core = self._site.core
        paths = core.libraries if core else []
        return [Image(core, path) for path in paths if core and any(fnmatchcase(path, glob) for glob in patterns)]

    @cached_property
    def _loaded_names(self) -> dict[str, Image]:
        return {self.loaded_name(image) or image.path: image for image in self.framework_images if image.binary}

    @cached_property
    def _needed_names(self) -> set[str]:
        return {self._site.key(name) for image in self.framework_images for name in eager_needs(image)}


def is_nvidias(image: Image) -> bool:
    """NVIDIA's libraries are gigabytes, and neither need nor define anything of anybody else's."""
    return image.provider.name.startswith("nvidia-")


def eager_needs(image: Image) -> list[str]:
    """Return the libraries without which the image does not load."""
    binary = image.binary
    return [name for name in binary.needed if name not in binary.deferred and basename(name)] if binary else []
