"""The environments that the picker asks about, and the wheel that `opwheel install` takes in each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from packaging.tags import Tag
from packaging.version import Version

from opwheel.cuda import CPU, cuda_major, cuda_order, known_toolkits
from opwheel.formats import ReleasedCell
from opwheel.formats.site import OfferedWheel, ReleaseSummary
from opwheel.frameworks import Framework
from opwheel.frameworks.catalog import known_minors, known_pythons
from opwheel.model.fit import Installation, fit, leaves_gpu_idle, preference
from opwheel.model.platform import Python, Target
from opwheel.model.serves import Serves, minor_of
from opwheel.portable.versions import admits_version
from opwheel.release.site.summaries import serves_of

# The picker does not ask for these, and takes each to be recent enough.
_NEWEST_SYSTEM, _NEWEST_PATCH = (99, 0), 99
_MOST_MINORS = 40  # of a framework. This bounds the page; the client and the indexes still serve older ones


class Choice(NamedTuple):
    target: Target
    minor: str  # of the framework
    cuda: str  # cpu, a version, or a major alone


@dataclass(frozen=True, eq=False)
class Offer:
    release: ReleaseSummary
    rank: int  # of the release: 0 is the one to prefer
    wheel: OfferedWheel
    serves: Serves


class Offers:
    """The wheels for one framework, of releases that come in the order of preference."""

    def __init__(self, framework: Framework, releases: Sequence[ReleaseSummary]) -> None:
        self.framework = framework
        self._by_specifier: dict[str, list[Offer]] = defaultdict(list)
        self.cells: list[ReleasedCell] = []
        for rank, release in enumerate(releases):
            for wheel in release.wheels:
                if wheel.cells[0].framework == framework.name:
                    serves = serves_of(wheel)
                    self._by_specifier[serves.specifier].append(Offer(release, rank, wheel, serves))
                    self.cells += wheel.cells
        self.checked_cudas = {cell.cuda for cell in self.cells}
        self._serving = cache(self._serving_minor)

    def minors(self) -> list[str]:
        """Return the framework's minors to ask about: those that were checked, and all that are known."""
        checked = {minor_of(Version(version)) for version in {cell.framework_version for cell in self.cells}}
        known = {minor for project in self.framework.distributions[:1] for minor in known_minors(project)}
        return sorted(checked | known, key=Version)[-_MOST_MINORS:]

    def pythons(self) -> list[Python]:
        return sorted(map(Python.parse, {cell.python for cell in self.cells} | known_pythons()))

    def cudas(self) -> list[str]:
        return sorted({CPU, *self.checked_cudas, *known_toolkits()}, key=cuda_order)

    def for_target(self, target: Target, minor: str) -> tuple[Offer, ...]:
        """Leave out the wheels that cannot fit, so that `best_offer` has few to try."""
        return tuple(offer for offer in self._serving(minor) if _installs_on(offer.serves.tags, target))

    def _serving_minor(self, minor: str) -> list[Offer]:
        version = f"{minor}.{_NEWEST_PATCH}"
        groups = [offers for specifier, offers in self._by_specifier.items() if admits_version(specifier, version)]
        return sorted((offer for offers in groups for offer in offers), key=lambda offer: offer.rank)


def best_offer(offers: Iterable[Offer], choice: Choice) -> Offer | None:
    """Return the best wheel of the first release that has one. A visitor who picks a CUDA has a GPU to use it on."""
    installed = Installation(
        choice.target,
        glibc=_NEWEST_SYSTEM,
        macos=_NEWEST_SYSTEM,
        framework_version=_newest_patch(choice.minor),
        framework_cuda=choice.cuda,
        driver_cuda=None if choice.cuda == CPU else choice.cuda,
    )
    fitting: list[Offer] = []
    for offer in offers:
        if fitting and offer.rank > fitting[0].rank:
            break
        wastes_a_gpu = choice.cuda != CPU and offer.wheel.is_beside_cuda and leaves_gpu_idle(offer.serves, installed)
        if not wastes_a_gpu and not fit(offer.serves, installed):
            fitting.append(offer)
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    return max(fitting, key=lambda offer: (preference(offer.serves, installed), offer.wheel.file.filename))


def like_cuda(cuda: str, named: set[str]) -> str:
    """Return the CUDA to ask about. The minors that no wheel or index names all have the answer of their major."""
    return cuda if cuda in named else cuda_major(cuda)


@cache
def _installs_on(tags: frozenset[Tag], target: Target) -> bool:
    return target.rank(tags) is not None


@cache
def _newest_patch(minor: str) -> Version:
    return Version(f"{minor}.{_NEWEST_PATCH}")
