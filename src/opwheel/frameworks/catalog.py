"""What a project has published: from its index or, where that cannot be reached, from the shipped facts."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel.store import Store, Unreachable, WheelRef, active_requirements
from opwheel.targets import PLATFORMS, Python, Target

_RUNTIME = "nvidia-cuda-runtime|cuda-toolkit"


@cache
def shipped_facts() -> dict[str, Any]:
    """`scripts/refresh_facts.py` keeps this file current."""
    facts: dict[str, Any] = json.loads(Path(__file__).with_name("releases.json").read_text(encoding="utf-8"))
    return facts


@dataclass
class Listing:
    """One project on one index. If `problem` is set the wheels are only known of, and have no address."""

    by_version: dict[Version, list[WheelRef]] = field(default_factory=dict)
    problem: str | None = None

    def add(self, wheels: Iterable[WheelRef]) -> "Listing":
        for wheel in wheels:
            self.by_version.setdefault(Version(wheel.version.public), []).append(wheel)
        return self

    def wheel(self, version: Version, target: Target, local: tuple[str | None, ...] = (None,)) -> WheelRef | None:
        """The best file that is not yanked and has one of these local versions."""
        ranked = [
            (rank, wheel)
            for wheel in self.by_version.get(version, ())
            if not wheel.yanked and wheel.version.local in local and (rank := wheel.rank(target)) is not None
        ]
        return max(ranked, key=lambda pair: (-pair[0], pair[1].build_tag))[1] if ranked else None

    def why_not(self, project: str, version: Version, target: Target) -> str:
        wheels = self.by_version.get(version, [])
        if any(wheel.yanked and wheel.rank(target) is not None for wheel in wheels):
            return f"the {project} {version} wheel for Python {target.python} on {target.platform.name} is yanked"
        pythons = [Python(minor, threaded) for minor in range(6, 30) for threaded in (False, True)]
        others = [str(other) for other in pythons if self._has(wheels, Target(target.platform, other))]
        if others:
            return f"{project} {version} has no wheel for Python {target.python}; it has {', '.join(others)}"
        return f"{project} {version} has no wheel for {target.platform.name}"

    @staticmethod
    def _has(wheels: list[WheelRef], target: Target) -> bool:
        abi = target.python.abi
        return any(abi in wheel.filename and not wheel.yanked and wheel.rank(target) is not None for wheel in wheels)


class Catalog:
    def __init__(self, store: Store, own_index: str | None = None) -> None:
        self.store = store
        self.own_index = own_index  # the matrix's `index` for this framework
        self.notes: dict[str, None] = {}
        self._listings: dict[tuple[str, str | None], Listing] = {}
        self._requirements: dict[object, list[Requirement]] = {}

    def listing(self, project: str, index: str | None = None) -> Listing:
        if (project, index) not in self._listings:
            try:
                listing = Listing().add(self.store.wheels(project, index))
            except Unreachable as error:
                listing = Listing(problem=str(error)).add(_known_wheels(project))
            self._listings[project, index] = listing
        return self._listings[project, index]

    def cuda_of(self, wheel: WheelRef, target: Target, extra: str = "", projects: str = _RUNTIME) -> str | None:
        return required_cuda(self._requirements_of(wheel, target, extra), projects)

    def required_projects(self, wheel: WheelRef, target: Target) -> list[str]:
        return [canonicalize_name(requirement.name) for requirement in self._requirements_of(wheel, target, "")]

    def note(self, text: str) -> None:
        self.notes[text] = None

    def _requirements_of(self, wheel: WheelRef, target: Target, extra: str) -> list[Requirement]:
        # One request for each release and platform: what we look for does not vary with the Python.
        key = (wheel.name, wheel.version, target.platform, extra)
        if key not in self._requirements:
            self._requirements[key] = active_requirements(self.store.requirements(wheel), target, [extra])
        return self._requirements[key]


def required_cuda(requirements: Iterable[Requirement], projects: str = _RUNTIME) -> str | None:
    """The CUDA version that these requirements ask of NVIDIA's runtime wheels, or their lower bound."""
    for requirement in requirements:
        if match := re.fullmatch(rf"(?:{projects})(?:-cu(\d+))?", canonicalize_name(requirement.name)):
            for clause in requirement.specifier:
                if clause.operator in ("==", ">=", "~="):
                    return ".".join([*clause.version.replace("*", "0").split("."), "0"][:2])
            if match[1]:
                return f"{match[1]}.0"
    return None


def known_cuda(project: str, version: Version, target: Target) -> str | None:
    """What the shipped facts say that this release is built for on the target's platform."""
    cuda: str | None = shipped_facts()["cuda"].get(project, {}).get(str(version), {}).get(target.platform.name)
    return cuda


def _known_wheels(project: str) -> Iterable[WheelRef]:
    for version, platforms in shipped_facts()["wheels"].get(project, {}).items():
        for name, pythons in platforms.items():
            for python in map(Python.parse, pythons.split()):
                tag = f"{python.tag}-{python.abi}-{PLATFORMS[name].wheel_tags[-1]}"
                yield WheelRef(f"{project.replace('-', '_')}-{version}-{tag}.whl", url="")
