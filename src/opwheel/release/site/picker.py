"""The front page's picker: its rows of buttons, and the answer to every choice. Its script only looks them up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from packaging.version import Version

from opwheel.cuda import CPU, cuda_order
from opwheel.formats.manifest import MergedWheel
from opwheel.formats.site import ReleaseSummary
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.platform import PLATFORMS, Python, Target
from opwheel.release.site.address import SiteAddress
from opwheel.release.site.answers import Answer, Answers
from opwheel.release.site.choices import Choice, Offers, best_offer, like_cuda
from opwheel.release.site.commands import SITE, UNTRUSTED_HOST, Commands, client_commands, version_queries
from opwheel.release.site.grid import OS_LABELS, cuda_label

LATEST, PRERELEASE = "latest", "pre"


class Axis(NamedTuple):
    heading: str
    order: Callable[[str], Any]
    label: Callable[[str], str]
    scope: tuple[str, ...] = ()  # the axes that decide which of its values have a button


_AXES = {
    "release": Axis("Release", str, {LATEST: "Latest", PRERELEASE: "Pre-release"}.__getitem__),
    "os": Axis("System", list(OS_LABELS).index, OS_LABELS.__getitem__),
    "python": Axis("Python", Python.parse, str),
    "framework": Axis("Framework", list(FRAMEWORKS).index, lambda name: FRAMEWORKS[name].title),
    "version": Axis("Version", Version, str, ("framework",)),
    "cuda": Axis("Built for", cuda_order, cuda_label, ("os", "framework")),
    "flavour": Axis("Installed as", str, str, ("os", "framework", "cuda")),
}


class Selection(NamedTuple):
    """A value for each axis."""

    release: str
    os: str
    python: str
    framework: str
    version: str
    cuda: str
    flavour: str


class Variant(NamedTuple):
    """Commands for a page without its script."""

    title: str
    commands: dict[str, Commands]  # by the systems and Pythons that each is for


class Picker:
    """The preferred release comes first. `on_pypi` holds the merged wheels that PyPI really has."""

    def __init__(
        self, releases: Sequence[ReleaseSummary], address: SiteAddress, on_pypi: Collection[MergedWheel] = ()
    ) -> None:
        self._package, self._address = releases[0].package, address
        self.answers: dict[Selection, Answer] = {}
        self._cudas: dict[tuple[str, str], set[str]] = defaultdict(set)  # that get a button, by OS and framework
        self._asked: dict[str, set[str]] = defaultdict(set)  # also the values that no wheel serves, by axis
        self._minors: set[str] = set()  # that were asked about, each after its framework's name
        for channel, its_releases in _channels(releases).items():
            for framework in FRAMEWORKS.values():
                offers = Offers(framework, its_releases)
                if offers.cells:
                    answers = Answers(offers, its_releases[0].version, on_pypi, opens_folders=address.opens_folders)
                    self._ask(channel, offers, answers)
        served = zip(*self.answers, strict=True)
        self._served = {name: _ordered(name, values) for name, values in zip(_AXES, served, strict=False)}

    def _ask(self, channel: str, offers: Offers, answers: Answers) -> None:
        framework, cudas, pythons = offers.framework, offers.cudas(), offers.pythons()
        self._asked["cuda"].update(cudas)
        self._asked["python"].update(map(str, pythons))
        self._minors.update(f"{framework.name} {minor}" for minor in offers.minors())
        for os, minor in product(dict.fromkeys(cell.os for cell in offers.cells), offers.minors()):
            published = framework.known_cudas(Version(minor), PLATFORMS[os])
            named = {*offers.checked_cudas, *published}
            alike = {cuda: like_cuda(cuda, named) for cuda in cudas}
            for python in pythons:
                target = Target(PLATFORMS[os], python)
                candidates = offers.for_target(target, minor)
                found = {}
                for cuda in set(alike.values()) if candidates else ():
                    choice = Choice(target, minor, cuda)
                    if offer := best_offer(candidates, choice):
                        found[cuda] = answers.by_flavour(choice, offer)
                        if cuda in offer.serves.cudas or (offer.serves.has_cuda and cuda in published):
                            self._cudas[os, framework.name].add(cuda)
                start = (channel, os, str(python), framework.name, minor)
                for cuda, asked in alike.items():
                    for flavour, answer in found.get(asked, {}).items():
                        self.answers[Selection(*start, cuda, flavour)] = answer

    def data(self) -> dict[str, Any]:
        """Return what the page's script needs."""
        shared = _SharedValues()
        frameworks = self._served.get("framework", [])
        return {
            "site": self._address.url,
            "placeholder": SITE,
            "untrusted_host": UNTRUSTED_HOST,
            "axes": [self._axis(name) for name in self._served],
            "minors": sorted(self._minors),
            "rows": list(self._rows()) if self.answers else [],
            "tables": [self._table(name, shared) for name in frameworks],
            "shared": shared.values,
            "fields": Answer._fields,
            "client": client_commands(self._package),
            "queries": [[name, version_queries(FRAMEWORKS.get(name))] for name in (*frameworks, "")],
        }

    def variants(self) -> Iterator[Variant]:
        """Yield the commands of each variant that was checked, the newest first."""
        places: dict[tuple[str, ...], dict[Commands, list[Selection]]] = defaultdict(lambda: defaultdict(list))
        for each, answer in self.answers.items():
            if answer.gaps == 0:
                variant = (each.release, each.framework, each.version, each.cuda, each.flavour)
                places[variant][answer.commands].append(each)
        keys = sorted(places, key=lambda key: (Version(key[2]), cuda_order(key[3])), reverse=True)
        for key in sorted(keys, key=lambda key: (key[0], _AXES["framework"].order(key[1]))):
            release, _, version, cuda, flavour = key
            words = ["Pre-release" * (release == PRERELEASE), flavour and f"{flavour} {version}", cuda_label(cuda)]
            commands = {_where(selections): command for command, selections in places[key].items()}
            yield Variant(", ".join(filter(None, words)), commands)

    def _axis(self, name: str) -> dict[str, Any]:
        axis = _AXES[name]
        has_framework = any(FRAMEWORKS[each].is_installable for each in self._served["framework"])
        is_optional = name in ("release", "flavour") or (name in ("framework", "version") and not has_framework)
        values = [[value, axis.label(value)] for value in _ordered(name, {*self._served[name], *self._asked[name]})]
        return {"name": name, "heading": axis.heading, "scope": axis.scope, "optional": is_optional, "values": values}

    def _rows(self) -> Iterator[list[Any]]:
        """Yield each row of buttons: its axis with the values of its scope, its own values, and a remark."""
        yield from ([[name], values, ""] for name, values in self._served.items() if not _AXES[name].scope)
        versions, flavours = defaultdict(set), defaultdict(set)
        for each in self.answers:
            versions["version", each.framework].add(each.version)
            flavours["flavour", each.os, each.framework, each.cuda].add(each.flavour)
        yield from ([key, _ordered("version", values), ""] for key, values in sorted(versions.items()))
        yield from ([key, sorted(values), ""] for key, values in sorted(flavours.items()) if len(values) > 1)
        for os, framework in product(self._served["os"], self._served["framework"]):
            cudas, remark = self._cuda_row(os, framework)
            yield [["cuda", os, framework], _ordered("cuda", cudas), remark]

    def _cuda_row(self, os: str, framework: str) -> tuple[set[str], str]:
        anywhere = {cuda for (_, its), cudas in self._cudas.items() if its == framework for cuda in cudas}
        here = self._cudas.get((os, framework))
        if PLATFORMS[os].system == "macos":
            return {CPU}, "macOS has no CUDA." if anywhere != {CPU} else ""
        if here != {CPU}:
            return here or anywhere, ""
        remark = f"There is no CUDA wheel for {OS_LABELS[os]}."
        if FRAMEWORKS[framework].is_installable:
            remark += f" The CPU wheel also works beside a CUDA build of {FRAMEWORKS[framework].title}."
        return here, remark

    def _table(self, framework: str, shared: "_SharedValues") -> dict[str, Any]:
        """Return a framework's answers, in the order of the product of its axes' values. 0 stands for none."""
        served = zip(*(each for each in self.answers if each.framework == framework), strict=True)
        values = [_ordered(name, its) for name, its in zip(_AXES, served, strict=True)]
        answers = [self.answers.get(Selection(*each)) for each in product(*values)]
        return {"values": values, "answers": [shared.number_of(answer) if answer else 0 for answer in answers]}


class _SharedValues:
    """Stores each value once. A tuple is stored as the list of its items' numbers."""

    def __init__(self) -> None:
        self.values: list[Any] = [None]
        self._numbers: dict[Any, int] = {None: 0}

    def number_of(self, value: Any) -> int:
        number = self._numbers.get(value)
        if number is None:
            self.values.append([self.number_of(item) for item in value] if isinstance(value, tuple) else value)
            number = self._numbers[value] = len(self.values) - 1
        return number


def _channels(releases: Sequence[ReleaseSummary]) -> dict[str, list[ReleaseSummary]]:
    """Return the releases to try for each value of the `release` axis."""
    latest = releases[0]
    own = [release for release in releases if release.package == latest.package and release.wheels]
    newer = [each for each in own if not latest.nightly and Version(each.version) > Version(latest.version)]
    return {LATEST: own, PRERELEASE: newer}


def _ordered(axis: str, values: Collection[str]) -> list[str]:
    return sorted(set(values), key=_AXES[axis].order)


def _where(selections: Sequence[Selection]) -> str:
    """Name the systems and Pythons, with those systems together that have the same Pythons."""
    systems = defaultdict(list)
    for os in _ordered("os", [each.os for each in selections]):
        pythons = _ordered("python", [each.python for each in selections if each.os == os])
        systems[", ".join(pythons)].append(OS_LABELS[os])
    return "; ".join(f"{', '.join(names)}: Python {pythons}" for pythons, names in systems.items())
