"""The GPU targets of an nvcc call, and which of them a matrix needs.

A target is named as nvcc names it: `sm_80` is machine code, and `compute_80` is PTX.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from ...portable.gpus import code_runs_on
from .command_line import take

_GENCODE = ("-gencode", "--generate-code")
_ARCH = ("-arch", "--gpu-architecture")
_CODE = ("-code", "--gpu-code")
_TARGET = re.compile(r"(sm|compute|lto)_(\d+)([af]?)")
_SUFFIXES: dict[str, Literal["", "a", "f"]] = {"": "", "a": "a", "f": "f"}

# Each target, with the virtual architecture that it is compiled from. `native` and `all` stand for themselves.
Targets = dict[str, str]


def take_targets(arguments: list[str]) -> tuple[Targets, list[str]]:
    """Returns the targets, and the other arguments."""
    options, others = take(arguments, (*_GENCODE, *_ARCH, *_CODE))
    targets: Targets = {}
    for name, value in options:
        if name in _GENCODE:
            virtual = re.search(r"arch=\W*(\w+)", value)
            codes = _named_in(value.partition("code=")[2].partition("arch=")[0])
            targets.update(dict.fromkeys(codes, virtual[1] if virtual else ""))
    archs = [value for name, value in options if name in _ARCH]
    codes = [code for name, value in options if name in _CODE for code in _named_in(value)]
    if archs:
        virtual_arch = _virtual(archs[-1])
        targets.update(dict.fromkeys(codes or [archs[-1], virtual_arch], virtual_arch))
    return targets, others


def from_names(names: Iterable[str]) -> Targets:
    """Each of these targets is compiled from its own virtual architecture."""
    return {name: _virtual(name) for name in names}


def as_arguments(targets: Targets) -> list[str]:
    return [f"-gencode=arch={virtual},code={target}" for target, virtual in targets.items()]


def parts(target: str) -> tuple[str, int, Literal["", "a", "f"]] | None:
    """Splits sm_90a into ("sm", 90, "a"). `native` and `all` have no parts."""
    match = _TARGET.fullmatch(target)
    if not match:
        return None
    return match[1], int(match[2]), _SUFFIXES[match[3]]


def trimmed(asked: Targets, wanted: Sequence[str]) -> Targets:
    """What to compile, given the script's targets and the matrix's.

    Nothing is added to the targets that a script names. Its kernels may be wrong on another GPU, or only trap there,
    and PTX would carry them to every later one.
    """
    if _leaves_the_choice(asked):
        return from_names([*wanted, *filter(_is_special, asked)])
    needed = _needed(asked, wanted)
    return {target: virtual for target, virtual in asked.items() if target in needed} or asked


def compilable(asked: Targets, known: Collection[str]) -> Targets:
    """Leaves out the targets that the toolkit lacks, unless none would remain. `known` holds names like 90a."""

    def is_known(target: str) -> bool:
        return not parts(target) or target.partition("_")[2] in known

    return {target: virtual for target, virtual in asked.items() if is_known(target) and is_known(virtual)} or asked


def unasked(asked: Collection[str], targets: Iterable[str]) -> list[str]:
    """The targets that nvcc was given although the script named only others."""
    return [] if _leaves_the_choice(asked) else [target for target in targets if target not in asked]


def unneeded(targets: Targets, wanted: Sequence[str]) -> list[str]:
    """The targets that trimming would spare the compiler. PTX beside its own machine code costs no time."""
    kept = trimmed(targets, wanted)
    return [target for target in targets if target not in kept and target not in kept.values()]


def _leaves_the_choice(asked: Collection[str]) -> bool:
    """Whether a script leaves its targets to nvcc, by naming none or `all`, or to the machine, by `native`."""
    return not asked or not all(map(parts, asked))


def _needed(asked: Targets, wanted: Sequence[str]) -> set[str]:
    # The code of a special target is usually chosen at run time, and will not compile for any other.
    special = set(filter(_is_special, asked))
    needed = set()
    for target in special:
        has_machine_code = target.startswith("compute_") and target.replace("compute_", "sm_") in special
        if not has_machine_code:
            needed.add(target)
    for target in wanted:
        if target.startswith("compute_"):
            found = [_best(asked, "compute", target)]
        else:
            found = [_best(asked, "sm", target), _best(asked, "lto", target)]
            found = found if any(found) else [_best(asked, "compute", target)]
        needed.update(filter(None, found))
    # A later GPU takes the newest PTX that it can run. Without that, it would get an older one in its place.
    portable = [target for target in asked if target.startswith("compute_") and target not in special]
    if needed.intersection(portable):
        needed.add(max(portable, key=lambda target: int(target.removeprefix("compute_"))))
    return needed


def _best(targets: Iterable[str], kind: str, wanted: str) -> str | None:
    """The newest target of this kind that runs on the wanted one's GPU."""
    _, gpu, _ = parts(wanted) or ("", 0, "")
    fitting = []
    for target in targets:
        its_kind, sm, suffix = parts(target) or ("", 0, "")
        runs = code_runs_on(gpu, sm, suffix, is_ptx=kind == "compute")
        is_too_narrow = wanted.startswith("compute_") and suffix and not _is_special(wanted)  # +PTX is for later GPUs
        if its_kind == kind and runs and not is_too_narrow:
            fitting.append((sm, not suffix, target))
    return max(fitting)[2] if fitting else None


def _is_special(target: str) -> bool:
    return bool(re.search(r"\d[af]$", target))


def _named_in(text: str) -> list[str]:
    return [match[0] for match in _TARGET.finditer(text)]


def _virtual(target: str) -> str:
    return re.sub(r"^(sm|lto)_", "compute_", target)
