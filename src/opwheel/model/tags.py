"""What a wheel's tags and its Requires-Python demand of a Python and of a system."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from opwheel.model.platform import MANYLINUX_ALIASES, Platform, Python

Release = tuple[int, int]  # of glibc or macOS


def installs_on(tags: Iterable[Tag], python: Python) -> bool:
    """Whether this Python takes any of the tags, whatever their platform."""
    return any((tag.interpreter, tag.abi) in _interpreters_and_abis(python) for tag in tags)


@cache
def _interpreters_and_abis(python: Python) -> set[tuple[str, str]]:
    return {(tag.interpreter, tag.abi) for tag in python.wheel_tags(["any"])}


def is_for_platform(tags: Iterable[Tag], platform: Platform) -> bool:
    return not _platform_tags(platform).isdisjoint(tag.platform for tag in tags)


@cache
def _platform_tags(platform: Platform) -> set[str]:
    return {"any", *platform.wheel_tags}


def is_pure(tags: Iterable[Tag]) -> bool:
    """Whether the tags name no platform."""
    return all(tag.platform == "any" for tag in tags)


def is_universal2(tags: Iterable[Tag]) -> bool:
    return any("universal2" in tag.platform for tag in tags)


@cache
def admits_python(requires_python: str | None, python: Python) -> bool:
    """Whether any patch release of this Python meets the requirement. As installers do, a bad one is ignored."""
    try:
        specifier = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
    return any(f"{python.version}.{patch}" in specifier for patch in (0, 99))


@cache
def oldest_release(tags: frozenset[Tag], family: str) -> Release | None:
    """The oldest glibc or macOS that the tags promise to run on. `family` is `manylinux` or `macosx`."""
    aliases = {name: (2, minor) for minor, name in MANYLINUX_ALIASES.items() if name.startswith(family)}
    releases = []
    for tag in tags:
        if numbered := re.match(rf"{family}_(\d+)_(\d+)_", tag.platform):
            releases.append((int(numbered[1]), int(numbered[2])))
        elif aliased := aliases.get(tag.platform.partition("_")[0]):
            releases.append(aliased)
    return min(releases, default=None)


def glibc_minor(tags: Iterable[Tag]) -> int | None:
    release = oldest_release(frozenset(tags), "manylinux")
    return release[1] if release else None
