"""The site-packages that a package is loaded from: the framework, and whatever else is installed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from posixpath import basename

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.cache import Store
from opwheel.frameworks import framework_of
from opwheel.frameworks.linkage import Linkage
from opwheel.model.platform import Target
from opwheel.portable.libraries import is_extension_name, is_vendored, stem
from opwheel.portable.optional import is_for_another_framework
from opwheel.verify.python.providers import Image, Provider
from opwheel.verify.python.wheel_provider import WheelProvider
from opwheel.wheel import WheelRef, active_requirements
from opwheel.wheel.layout import site_path

# Of a provider that is no framework we know only that importing it loads its extension modules.
_UNKNOWN_LINKAGE = Linkage(loads=("*.cpython-*.so", "*.abi3.so", "*.pyd"))


class _Libraries:
    """Some providers' libraries.

    Where several have one name, it means the shallowest that is no private copy, nor for another framework version.
    """

    def __init__(self, providers: Iterable[Provider], place: Callable[[str], str], version: str | None = None) -> None:
        def rank(path: str) -> tuple[bool, bool, int]:
            return is_for_another_framework(path, version), is_vendored(path), path.count("/")

        self.by_path = {place(path): Image(provider, path) for provider in providers for path in provider.libraries}
        self.folders = {path.partition("/")[0] for path in self.by_path} - {".."}
        self.by_name: dict[str, Image] = {}
        for path in sorted(self.by_path, key=rank):
            self.by_name.setdefault(basename(path), self.by_path[path])


class Site:
    """Asking about anything but the framework is put off until needed, since it takes the network."""

    def __init__(self, target: Target, framework: Provider | None, others: Callable[[], Sequence[Provider]]) -> None:
        self.target = target
        self.framework = framework
        self.known_framework = framework_of(framework.name) if framework else None
        self.linkage = self.known_framework.linkage if self.known_framework else _UNKNOWN_LINKAGE
        self._others = cache(others)

    @classmethod
    def of_wheels(
        cls,
        against: WheelRef | None,
        target: Target,
        store: Store,
        extras: Sequence[str] = (),
        requirements: Sequence[Requirement] = (),
    ) -> "Site":
        """Model what installing the framework and these further requirements would give."""
        provider_of = partial(WheelProvider, store=store, arch=target.platform.binary_arch)

        def others() -> list[Provider]:
            wheels = _installed_with(against, target, store, extras)
            # The framework's choices stand, whatever the package asks for: that is the pair being checked.
            settled: set[str] = {wheel.name for wheel in [*wheels, against] if wheel}
            framework = against and framework_of(against.name)
            if framework:
                settled |= {framework.name, *framework.distributions}
            if requirements:
                wheels += store.resolve(active_requirements(requirements, target), target, skip=settled)
            with ThreadPoolExecutor(8) as pool:
                return list(pool.map(provider_of, wheels))

        return cls(target, provider_of(against) if against else None, others)

    def prefetch(self, needed: Iterable[str]) -> None:
        """If the framework has one of these, read it while the wheels that it requires are being listed."""
        image = next(filter(None, map(self.in_framework, needed)), None)
        if image:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self._others)  # a failure comes again if they are really needed
                image.provider.binary(image.path)

    @cached_property
    def core(self) -> Provider | None:
        """The distribution with the framework's binaries: on some platforms the named one only requires it."""
        if self.framework is None or self.framework.libraries or self.known_framework is None:
            return self.framework
        names = self.known_framework.distributions
        return next((other for other in self._others() if other.name in names and other.libraries), self.framework)

    def key(self, name: str) -> str:
        return name.lower() if self.target.platform.system == "windows" else name

    def place(self, path: str) -> str:
        """Return a key that is equal for all the paths that lead to one file."""
        return self.key(site_path(path, self.target))

    def at(self, path: str) -> Image | None:
        path = self.place(path)
        if path in self._of_framework.by_path or path.partition("/")[0] in self._of_framework.folders:
            return self._of_framework.by_path.get(path)
        return self._of_others.by_path.get(path)

    def in_framework(self, name: str) -> Image | None:
        return self._of_framework.by_name.get(self.key(basename(name)))

    def in_others(self, name: str) -> Image | None:
        return self._of_others.by_name.get(self.key(basename(name)))

    def find(self, name: str) -> Image | None:
        return self.in_framework(name) or self.in_others(name)

    def required_by(self, provider: Provider) -> list[Provider]:
        """Return the distributions that it names in any requirement, but for frameworks."""
        names = {canonicalize_name(requirement.name) for requirement in provider.requirements}
        return [other for other in self._others() if other.name in names and not framework_of(other.name)]

    def requirers_of(self, provider: Provider) -> list[Provider]:
        """Return the distributions that require it, also through others, but for frameworks."""
        required = {other: self.required_by(other) for other in self._others() if not framework_of(other.name)}
        found = [provider]
        for each in found:
            found += [other for other in required if each in required[other] and other not in found]
        return found[1:]

    def shared_libraries(self) -> list[Image]:
        """Return the libraries that others may link to, which leaves out private copies and mere extension modules."""
        others = [image for image in self._of_others.by_name.values() if not is_extension_name(image.path)]
        return [image for image in [*self._of_framework.by_name.values(), *others] if not is_vendored(image.path)]

    @cached_property
    def _of_framework(self) -> _Libraries:
        return _Libraries([self.core] if self.core else [], self.place)

    @cached_property
    def _of_others(self) -> _Libraries:
        others = [other for other in self._others() if other is not self.core]
        return _Libraries(others, self.place, self.framework.version if self.framework else None)


def _installed_with(against: WheelRef | None, target: Target, store: Store, extras: Sequence[str]) -> list[WheelRef]:
    if against is None:
        return store.resolve(list(map(Requirement, extras)), target)
    # An extra belongs to the project that users name (jax, for jaxlib), unless it is a whole requirement.
    framework = framework_of(against.name)
    whole = [Requirement(extra) for extra in extras if not re.fullmatch(r"[\w.-]+", extra)]
    names = [extra for extra in extras if re.fullmatch(r"[\w.-]+", extra)]
    names += [extra for requirement in whole if requirement.name == against.name for extra in requirement.extras]
    if names and framework and framework.name not in framework.distributions:
        whole.append(Requirement(f"{framework.name}[{','.join(names)}]=={against.version.public}"))
    requirements = active_requirements(store.requirements(against), target, names) + whole
    return store.resolve(requirements, target, skip=[against.name])


def provided_libraries(
    against: WheelRef | None,
    target: Target,
    store: Store,
    extras: Sequence[str] = (),
    requirements: Sequence[Requirement] = (),
) -> Mapping[str, Image]:
    """Return, by file name, the libraries that the framework and the wheels that it or the package requires supply."""
    provided: dict[str, Image] = {}
    for image in Site.of_wheels(against, target, store, extras, requirements).shared_libraries():
        provided.setdefault(image.name, image)
    return provided


def read_ahead(against: WheelRef, target: Target, store: Store) -> None:
    """Put the framework's symbols in the cache, if ops link to it."""
    site = Site.of_wheels(against, target, store)
    if site.core:
        site.prefetch(path for path in site.core.libraries if stem(basename(path)) in site.linkage.own_libraries)
