"""Some wheels hold one binary for each version of a framework or of CUDA, and pick one on import."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from opwheel.verify.loaders import Load
from opwheel.verify.names import cudart_major
from opwheel.verify.site import Site

_VERSION = r"[-_]?(\d+(?:[._]\d+)*)"
_FRAMEWORK = re.compile(rf"(?<![a-z])(?:torch|pt|tensorflow|tf|jax){_VERSION}", re.I)
_CUDA = re.compile(rf"(?<![a-z])(?:cuda|cu){_VERSION}", re.I)
_VARIANT = re.compile(rf"{_FRAMEWORK.pattern}|(?<![a-z])(?:cuda|cu|rocm|hip|xpu){_VERSION}", re.I)
_DEVICE = re.compile(r"(?<![a-z])(?:cpu|xpu|mps|rocm|hip)(?![a-z])", re.I)


def unused_alternatives(loads: Sequence[Load], site: Site) -> set[str]:
    """The files that do not load but have a stand-in that does: `torch-2.9/a.so` for `torch-2.10/a.so`."""
    unused: set[str] = set()
    for good, bad in _families(loads):
        # A mere `a_cpu` beside `a_cuda12` is no sign of a choice: such packages tend to load both.
        if sum(bool(_VARIANT.search(load.root)) for load in (*good, *bad)) > 1:
            unused |= {load.root for load in bad if not _would_be_picked(load.root, good, site)}
    return unused


def _families(loads: Sequence[Load]) -> Iterator[tuple[list[Load], list[Load]]]:
    """Those that load and those that do not, for each family that has both."""
    families = defaultdict(list)
    for load in loads:
        families[_DEVICE.sub("*", _VARIANT.sub("*", load.root))].append(load)
    for family in families.values():
        good, bad = [load for load in family if load.succeeds], [load for load in family if not load.succeeds]
        if good and bad:
            yield good, bad


def _would_be_picked(path: str, good: Sequence[Load], site: Site) -> bool:
    if version := _digits(_FRAMEWORK, path):
        if not site.framework or version != "".join(site.framework.version.split(".")[:2]):
            return False
        good = [load for load in good if _digits(_FRAMEWORK, load.root) == version]
    return not good or _is_for_this_cuda(path, good, site)


def _is_for_this_cuda(path: str, good: Sequence[Load], site: Site) -> bool:
    """Beside a CUDA runtime, a build for the CPU or for another major is no stand-in."""
    if not (major := _digits(_CUDA, path)[:2]):
        return False
    installed = {cudart_major(image.name) for image in site.shared_libraries()} - {None}
    working = {_digits(_CUDA, load.root)[:2] for load in good} - {""}
    return bool(installed) and (not working or (major in installed and not working & installed))


def _digits(pattern: re.Pattern[str], path: str) -> str:
    return re.sub(r"\D", "", match[1]) if (match := pattern.search(path)) else ""
