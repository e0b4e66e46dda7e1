"""Finds what a project has published: from its index or, where that cannot be reached, from the shipped facts."""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel.addresses import bare
from opwheel.cache import Store
from opwheel.cuda.libraries import RUNTIME_PROJECTS, required_cuda
from opwheel.model.platform import PLATFORMS, Platform, Python, Target
from opwheel.model.serves import minor_of
from opwheel.net.http import Unreachable
from opwheel.wheel import Metadata, WheelRef, active_requirements

_ByVersion = dict[tuple[Version, str | None], list[WheelRef]]  # by public and local version
_PYTHONS = [Python(minor, threaded) for minor in range(6, 30) for threaded in (False, True)]
# The requirements that tell a CUDA or a flavour. Parsing all of them, for each release, is slow.
_RELEVANT = re.compile(
    rb"^Requires-Dist: *(?:nvidia.cuda|cuda.toolkit|tensorflow)[^\r\n]*", re.IGNORECASE | re.MULTILINE
)


class Listing:
    """One project's wheels on one index, arranged so that finding a cell's file costs the same however many there are.

    If `problem` is set, the index cannot be reached, and the wheels are only known to exist.
    """

    def __init__(self, wheels: Iterable[WheelRef] = (), problem: str | None = None) -> None:
        self.problem = problem
        self.by_version: dict[Version, list[WheelRef]] = {}  # by public version
        self.local_versions: dict[Version, set[str]] = {}
        self._by_tags: dict[str, _ByVersion] = {}
        self._files_for = cache(self._fitting_files)
        self.why_not = cache(self._why_not)
        # Parsing each whole file name would be most of the time that planning takes.
        for wheel in wheels:
            parts = wheel.filename.removesuffix(".whl").split("-")
            release = _public_and_local(parts[1])
            self.by_version.setdefault(release[0], []).append(wheel)
            self.local_versions.setdefault(release[0], set()).add(release[1] or "")
            self._by_tags.setdefault("-".join(parts[-3:]), {}).setdefault(release, []).append(wheel)

    def available_versions(self) -> list[Version]:
        """Return the releases that are not yanked, oldest first."""
        return sorted(version for version, wheels in self.by_version.items() if not all(w.yanked for w in wheels))

    def wheel(self, version: Version, target: Target, local: tuple[str | None, ...] = (None,)) -> WheelRef | None:
        """Return the best file that is not yanked and has one of these local versions."""
        for files in self._files_for(target):
            for each in local:
                usable = [w for w in files.get((version, each), ()) if not w.yanked and w.admits(target.python)]
                if usable:
                    return usable[0] if len(usable) == 1 else max(usable, key=lambda wheel: wheel.build_tag)
        return None

    def _why_not(self, project: str, version: Version, target: Target) -> str:
        release = f"{project} {version}"
        if any(wheel.yanked for files in self._files_for(target) for wheel in files.get((version, None), ())):
            return f"the {release} wheel for Python {target.python} on {target.platform.name} is yanked"
        named = {tags.partition("-")[0] for tags, files in self._by_tags.items() if (version, None) in files}
        others = [p for p in _PYTHONS if p.tag in named and self.wheel(version, Target(target.platform, p))]
        if others:
            return f"{release} has no wheel for Python {target.python}; it has {', '.join(map(str, others))}"
        return f"{release} has no wheel for {target.platform.name}"

    def _fitting_files(self, target: Target) -> list[_ByVersion]:
        fitting = [tags for tags in self._by_tags if _rank(tags, target) is not None]
        fitting.sort(key=lambda tags: (_rank(tags, target), tags))
        return [self._by_tags[tags] for tags in fitting]


@cache
def _public_and_local(text: str) -> tuple[Version, str | None]:
    version = Version(text)
    return _public(version.public), version.local


_public = cache(Version)  # one object for each release, which dictionaries then find by identity


@cache
def _rank(tags: str, target: Target) -> int | None:
    """As `Target.rank`, but the usual files are judged without listing the thousand tags that a target accepts."""
    python, abi, platforms = tags.split("-")
    accepted = _platform_ranks(target.platform)
    rank = min((accepted[each] for each in platforms.split(".") if each in accepted), default=None)
    if rank is None and platforms != "any":
        return None
    if abi.startswith("cp") and "." not in python + abi:
        return rank if (python, abi) == (target.python.tag, target.python.abi) else None
    # torch's macOS wheels are tagged like cp312-none, yet are built for the Python with the GIL.
    if re.fullmatch(r"cp\d+-none", f"{python}-{abi}") and (target.python.free_threaded or python != target.python.tag):
        return None
    return target.rank(parse_tag(tags))


@cache
def _platform_ranks(platform: Platform) -> dict[str, int]:
    return {tag: rank for rank, tag in enumerate(platform.wheel_tags)}


@cache
def shipped_facts() -> dict[str, Any]:
    """`scripts/refresh_facts.py` keeps this file current."""
    facts: dict[str, Any] = json.loads(Path(__file__).with_name("releases.json").read_text(encoding="utf-8"))
    return facts


class Catalog:
    """`problem` says that files cannot be read, though their index may answer: every listing then carries it."""

    def __init__(self, store: Store, own_index: str | None = None, problem: str | None = None) -> None:
        self.store = store
        self.own_index = own_index  # the matrix's `index` for this framework
        self.public_index = own_index and bare(own_index)
        self.notes: dict[str, None] = {}
        self.sub_indexes: dict[str, tuple[Listing, str | None]] = {}  # by CUDA, where a framework has one for each
        self._problem = problem
        self._listings: dict[tuple[str, str | None], Listing] = {}
        self._requirements: dict[object, list[Requirement]] = {}
        self._cudas: dict[object, str | None] = {}

    def listing(self, project: str, index: str | None = None) -> Listing:
        if (project, index) not in self._listings:
            try:
                self._listings[project, index] = Listing(self.store.wheels(project, index), self._problem)
            except Unreachable as error:
                self._listings[project, index] = offline_listing(project, error)
        return self._listings[project, index]

    def cuda_of(self, wheel: WheelRef, target: Target, extra: str = "", projects: str = RUNTIME_PROJECTS) -> str | None:
        key = _release_key(wheel, target, extra)
        if key not in self._cudas:
            self._cudas[key] = required_cuda(self._requirements_of(wheel, target, extra), projects)
        return self._cudas[key]

    def required_flavours(self, wheel: WheelRef, target: Target) -> list[str]:
        return [canonicalize_name(requirement.name) for requirement in self._requirements_of(wheel, target, "")]

    def note(self, text: str) -> None:
        self.notes[text] = None

    def _requirements_of(self, wheel: WheelRef, target: Target, extra: str) -> list[Requirement]:
        key = _release_key(wheel, target, extra)
        if key not in self._requirements:
            lines = b"\n".join(_RELEVANT.findall(self.store.metadata(wheel)))
            self._requirements[key] = active_requirements(Metadata(lines).requirements, target, [extra])
        return self._requirements[key]


def _release_key(wheel: WheelRef, target: Target, extra: str) -> object:
    """One request serves a release on a platform: what we look for does not vary with the Python."""
    return *wheel.filename.split("-", 2)[:2], target.platform.name, extra


@cache
def known_cuda(project: str, version: Version, target: Target) -> str | None:
    """Return a release's CUDA from the shipped facts. One that they lack is taken to be like the one before it."""
    earlier = [known for known in shipped_facts()["wheels"].get(project, {}) if Version(known) <= version]
    nearest = max(earlier, key=Version, default="")
    cuda: str | None = shipped_facts()["cuda"].get(project, {}).get(nearest, {}).get(target.platform.name)
    return cuda


def known_minors(project: str) -> set[str]:
    return {minor_of(Version(version)) for version in shipped_facts()["wheels"].get(project, {})}


def known_pythons() -> set[str]:
    """Return the Pythons that any framework is known to have a wheel for."""
    releases = [platforms for project in shipped_facts()["wheels"].values() for platforms in project.values()]
    return {python for platforms in releases for pythons in platforms.values() for python in pythons.split()}


def offline_listing(project: str, error: Unreachable) -> Listing:
    """List the wheels that the shipped facts know to exist."""
    wheels = []
    for version, platforms in shipped_facts()["wheels"].get(project, {}).items():
        for name, pythons in platforms.items():
            platform_tag = PLATFORMS[name].wheel_tags[-1]
            for python in map(Python.parse, pythons.split()):
                tags = f"{python.tag}-{python.abi}-{platform_tag}"
                wheels.append(WheelRef(f"{project.replace('-', '_')}-{version}-{tags}.whl", ""))
    return Listing(wheels, str(error))
