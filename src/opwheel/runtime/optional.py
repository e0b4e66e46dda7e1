"""Which binaries of a wheel may fail to load. verify asks this, and the probe holds a copy of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase

_VERSION = r"[-_]?(\d+(?:[._]\d+)*)"
_FRAMEWORK = re.compile(rf"(?<![a-z])(?:torch|pt|tensorflow|tf|jax){_VERSION}", re.I)
_CUDA = re.compile(rf"(?<![a-z])(?:cuda|cu){_VERSION}", re.I)
_VARIANT = re.compile(rf"{_FRAMEWORK.pattern}|(?<![a-z])(?:cuda|cu|rocm|hip|xpu){_VERSION}", re.I)
_DEVICE = re.compile(r"(?<![a-z])(?:cpu|xpu|mps|rocm|hip)(?![a-z])", re.I)


def matches_glob(path: str, glob: str) -> bool:
    """A glob may give the whole path or only its end, with either kind of slash. `*` crosses folders."""
    glob = glob.replace("\\", "/").removeprefix("./").replace("**/", "*")
    return fnmatchcase(path, glob) or fnmatchcase(path, f"*/{glob}")


def unused_alternatives(
    loads: Mapping[str, bool], framework_version: str | None, cuda_majors: Callable[[], Collection[str]]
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
        # A mere `a_cpu` beside `a_cuda12` is no sign of a choice: such packages tend to load both.
        if good and sum(bool(_VARIANT.search(path)) for path in family) > 1:
            bad = [path for path in family if not loads[path]]
            unused.update(path for path in bad if not _would_be_picked(path, good, framework_version, cuda_majors))
    return unused


def _would_be_picked(
    path: str, good: list[str], framework_version: str | None, cuda_majors: Callable[[], Collection[str]]
) -> bool:
    version = _digits(_FRAMEWORK, path)
    if version:
        if not framework_version or version != "".join(framework_version.split(".")[:2]):
            return False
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
