"""Which binaries of a wheel may fail to load. Both verify and the probe ask this."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

_VERSION = r"[-_]?(\d+(?:[._]\d+)*)"
_FRAMEWORK = re.compile(rf"(?<![a-z])(?:torch|pt|tensorflow|tf|jax){_VERSION}", re.I)
_CUDA = re.compile(rf"(?<![a-z])(?:cuda|cu){_VERSION}", re.I)
_VARIANT = re.compile(rf"{_FRAMEWORK.pattern}|(?<![a-z])(?:cuda|cu|rocm|hip|xpu){_VERSION}", re.I)
_DEVICE = re.compile(r"(?<![a-z])(?:cpu|xpu|mps|rocm|hip|cxx11|cxx98)(?![a-z])", re.I)


class Traits(NamedTuple):
    """The facts that mark a binary as an alternative when its name does not."""

    cuda_major: str = ""  # of the runtime that it links to
    fault: str = ""  # what it lacks, in words that leave its own name out


def matches_glob(path: str, glob: str) -> bool:
    """A glob may give the whole path or only its end, with either kind of slash. `*` crosses folders."""
    glob = glob.replace("\\", "/").removeprefix("./").replace("**/", "*")
    return fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")


def is_for_another_framework(path: str, framework_version: str | None) -> bool:
    """Whether the path names a framework's minor version, as `torch-2.9/a.so` does, and not this one."""
    named = _digits(_FRAMEWORK, path)
    return bool(named) and named != "".join((framework_version or "").split(".")[:2])


def unused_alternatives(
    loads: Mapping[str, bool],
    framework_version: str | None,
    cuda_majors: Callable[[], Collection[str]],
    traits: Mapping[str, Traits] | None = None,
) -> set[str]:
    """Some wheels hold one binary for each version of a framework or of CUDA, and pick one on import.

    `loads` says of each binary whether it loads, and `cuda_majors` gives those of the installed CUDA runtimes.
    Returns the binaries that do not load but have a stand-in that does: `torch-2.9/a.so` for `torch-2.10/a.so`.
    """
    families: dict[str, list[str]] = {}
    for path in loads:
        families.setdefault(_DEVICE.sub("*", _VARIANT.sub("*", path)), []).append(path)
    unused: set[str] = set()
    for family in families.values():
        good = [path for path in family if loads[path]]
        others = [path for path in family if is_for_another_framework(path, framework_version)]
        if any(_FRAMEWORK.search(path) and path not in others for path in family):  # which is picked, even if it fails
            unused.update(path for path in others if not loads[path])
        # A mere `a_cpu` beside `a_cuda12` is no sign of a choice: such packages tend to load both.
        if good and sum(bool(_VARIANT.search(path)) for path in family) > 1:
            bad = [path for path in family if not loads[path]]
            unused.update(path for path in bad if not _would_be_picked(path, good, framework_version, cuda_majors))
    unused |= _unused_by_traits(loads, unused, traits or {}, cuda_majors)
    return unused | _in_unused_folders(loads, unused)


def _unused_by_traits(
    loads: Mapping[str, bool],
    unused: set[str],
    traits: Mapping[str, Traits],
    cuda_majors: Callable[[], Collection[str]],
) -> set[str]:
    """Return the unused alternatives whose names hold no version, like `a.so` beside `a_cu13.so`.

    Their traits decide, since `a.so` may also be what all builds share.
    """
    families: dict[str, list[str]] = {}
    for path, (major, _) in traits.items():
        plain = _VARIANT.sub("", path)
        plain = re.sub(rf"{major}\d?", "", plain) if major else plain
        families.setdefault(re.sub(r"[-_./]", "", plain), []).append(path)
    found = set()
    for family in families.values():
        excused = {traits[path].fault for path in family if path in unused}
        working = {traits[path].cuda_major for path in family if loads[path]} - {""}
        for path in family:
            major, fault = traits[path]
            if loads[path]:
                continue
            is_copy = fault in excused and not _VARIANT.search(path)
            if is_copy or (major and working and major not in cuda_majors() and working & set(cuda_majors())):
                found.add(path)
    return found


def _in_unused_folders(loads: Mapping[str, bool], unused: set[str]) -> set[str]:
    """A folder for another version may hold files that the one for this version does without."""
    folders = set()
    for path in unused:
        versions = list(_VARIANT.finditer(path))
        end = path.find("/", versions[-1].end()) if versions else -1
        if end >= 0:
            folders.add(path[: end + 1])
    return {path for path in loads if not loads[path] and path.startswith(tuple(folders))}


def _would_be_picked(
    path: str, good: list[str], framework_version: str | None, cuda_majors: Callable[[], Collection[str]]
) -> bool:
    if is_for_another_framework(path, framework_version):
        return False
    version = _digits(_FRAMEWORK, path)
    if version:
        good = [other for other in good if _digits(_FRAMEWORK, other) == version]
    major = _digits(_CUDA, path)[:2]
    if not good or not major:
        return not good
    # Beside a CUDA runtime, a build for the CPU or for another major is no stand-in.
    installed = set(cuda_majors())
    working = {_digits(_CUDA, other)[:2] for other in good} - {""}
    return bool(installed) and (not working or (major in installed and not working & installed))


def _digits(pattern: re.Pattern[str], path: str) -> str:
    match = pattern.search(path)
    return re.sub(r"\D", "", match[1]) if match else ""
