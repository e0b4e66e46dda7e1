"""Reads what a package's build scripts say about GPU archs: their own list, a floor, and whether PTX can be had."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from opwheel.build.scripts.discovery import BuildScripts, parse_python, without_comments
from opwheel.build.scripts.switches import Switches
from opwheel.cuda import GpuArch, known_toolkits

# 8.0, 80, sm_90a, 80-real or 12.0+PTX
_ARCH = r"(?:sm_?)?\d{1,2}\.?\d[af]?(?:-real|-virtual|\+PTX)?(?![\w.])"
_LIST = rf"""[\s"'\[({{]*({_ARCH}(?:[\s"',;]+{_ARCH})*)"""
# A name for all the package's archs. HOPPER_ARCHS or FP8_ARCHS would be for some of its kernels.
_NAME = (
    r"(?:(?:\w*(?:CUDA|NVCC|GPU|SM|SUPPORTED|DEFAULT|TARGET)_?)?"
    r"(?:ARCH(?:S|ES|ITECTURES?)?|(?:COMPUTE_)?CAPABILITIES)(?:_LIST)?)"
)
# SUPPORTED_ARCHS = {"8.0", "8.6"}, or -DCUDA_ARCHS=80;90
_NAMED_LIST = re.compile(rf"""(?i)(?<![\w$])(?:-D)?({_NAME})\b["'\]]*(?:\s*:[^=\n\d"']*=?|\s*[=,]|\s){_LIST}""")
_OTHER_LIST = re.compile(r"(?i)UNSUPPORTED|NOT_|SKIP|EXCLUD|DEPRECATED|HIP|ROCM|AMD")
# set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE ...), or a target's property
_CMAKE_LIST = re.compile(
    rf"(?i)\bset\s*\(\s*CMAKE_CUDA_ARCHITECTURES\s{_LIST}([^)]*)|\bPROPERT[^)]*\sCUDA_ARCHITECTURES\s{_LIST}"
)
_CODE_FLAG = re.compile(r"""\bcode=[\\"'\[]*((?:(?:sm|compute)_\d+[af]?\b,?)+)""")
_ARCH_FLAG = re.compile(r"""(?:-arch|--gpu-architecture)[=\s"',]+sm_(\d+[af]?)\b""")
# What follows `sm` or `compute` where the script fills in the number
_COMPUTED = r"""_(?:[{%$]|["'])"""
# MIN_CUDA_ARCH = 80, or MINIMUM_CAPABILITY = (8, 0)
_OLDEST = re.compile(r"""(?i)\b\w*MIN(?:IMUM)?_\w*(?:ARCH|CAPABILITY|SM|CC)\w*\b[\s=("']+(\d+(?:(?:\.|, ?)\d)?)\b""")
# if(ARCH LESS 80) message(FATAL_ERROR ...)
_CMAKE_REFUSAL = re.compile(
    r"(?i)\bif\s*\(\s*\S*ARCH\S*\s+(?:VERSION_)?LESS\s+\W?([\d.]+)\W?\s*\)\s*message\s*\(\s*FATAL"
)
_OF_A_GPU = re.compile(r"(?i)arch|capabilit|(?<![a-z])(sm|cc)(?![a-z])")


@dataclass(frozen=True)
class StatedArchs:
    listed: tuple[GpuArch, ...]  # its own list, with `ptx` set wherever it asks for PTX; empty if it has none
    is_fixed: bool  # it compiles for no arch beyond that list
    floor: int  # the oldest GPU that it accepts, like 80; 0 if it does not say
    takes_ptx: bool  # `+PTX` in the matrix reaches nvcc, unless the list is fixed


def find_archs(scripts: BuildScripts, switches: Switches) -> StatedArchs:
    text = scripts.text
    computes_flags = bool(re.search(rf"(?:code|-arch)=\W*sm{_COMPUTED}", text))
    in_flags = [] if computes_flags else _archs_in_flags(text)
    default = _archs_in(switches.default_archs)
    in_cmake, is_cmake_default = _cmake_archs(scripts)
    lists = _named_lists(text)
    floor = max(_floors(scripts), default=0)

    listed: list[GpuArch]
    if len(default) > 1:
        listed, is_fixed = default, bool(in_flags)
    elif in_flags:
        listed, is_fixed = in_flags, True
    elif len(in_cmake) > 1 or (in_cmake and not is_cmake_default):
        listed, is_fixed = in_cmake, not is_cmake_default
    elif lists:
        listed = _distinct(arch for _, archs in lists for arch in archs)
        is_fixed = not all(_is_default_of_a_variable(name, text) for name, _ in lists)
    else:  # one arch to fall back on is no list, but the code may not compile for older ones
        listed, is_fixed = [], False
        for arch in [*default, *in_cmake]:
            floor = max(floor, arch.sm)
    return StatedArchs(tuple(listed), is_fixed, floor, _takes_ptx(text, switches, computes_flags))


def _named_lists(text: str) -> list[tuple[str, list[GpuArch]]]:
    """Return the lists of several archs that the scripts assign to a name, each with that name."""
    lists = []
    for name, words in _NAMED_LIST.findall(text):
        archs = _archs_in(words)
        if len(archs) > 1 and not _OTHER_LIST.search(name):
            lists.append((name, archs))
    return lists


def _archs_in(text: str, *, is_cmake: bool = False) -> list[GpuArch]:
    """CMake's plain `80` means PTX too. Its `80-virtual` is PTX alone, which a matrix has no word for."""
    archs = []
    for word in re.findall(_ARCH, text, re.IGNORECASE):
        with suppress(ValueError):
            arch = GpuArch.parse(word)
            has_ptx = arch.ptx or f"{arch.target}-virtual" in text or (is_cmake and not word.endswith("-real"))
            archs.append(GpuArch(arch.sm, arch.suffix, has_ptx))
    return _distinct(archs)


def _distinct(archs: Iterable[GpuArch]) -> list[GpuArch]:
    """Return each target that some toolkit knows once, with PTX if any mention has it."""
    known = {target for facts in known_toolkits().values() for target in facts.sm_targets}
    by_target = {}
    for arch in sorted(archs):  # one with PTX sorts last
        if arch.target in known:
            by_target[arch.target] = arch
    return list(by_target.values())


def _archs_in_flags(text: str) -> list[GpuArch]:
    codes = " ".join(_CODE_FLAG.findall(text))
    virtual = re.findall(r"compute_(\w+)", codes)
    words = [f"{target}+PTX" for target in _ARCH_FLAG.findall(text)]
    for target in re.findall(r"sm_(\w+)", codes):
        words.append(f"{target}+PTX" if target in virtual else target)
    archs = _archs_in(" ".join(words))
    plain = {arch.sm for arch in archs if not arch.suffix}
    if not plain and re.search(r"TORCH_CUDA_ARCH_LIST|get_device_capability|CUDA_ARCHITECTURES", text):
        return []  # these flags are for the kernels of one GPU, and the others follow the matrix
    # The script may choose between 100 and 100f by the toolkit. A special target is compiled anyway, if it asks.
    return [arch for arch in archs if not arch.suffix or arch.sm not in plain]


def _cmake_archs(scripts: BuildScripts) -> tuple[list[GpuArch], bool]:
    """Return the archs that the CMake files set, and whether they all give way to CUDAARCHS."""
    archs, is_default = [], True
    for text in map(without_comments, scripts.cmake.values()):
        for setting in _CMAKE_LIST.finditer(text):
            variable, options, on_target = setting.groups(default="")
            archs += _archs_in(variable or on_target, is_cmake=True)
            is_guarded = re.search(r"NOT\s+(DEFINED\s+)?CMAKE_CUDA_ARCHITECTURES", text[: setting.start()])
            is_cached = "CACHE" in options and "FORCE" not in options
            is_too_early = re.search(r"(?im)^\s*project\s*\(", text[setting.end() :])
            gives_way = variable and (is_guarded or is_cached) and not is_too_early
            if not gives_way:
                is_default = False
    return _distinct(archs), is_default


def _is_default_of_a_variable(name: str, text: str) -> bool:
    return bool(re.search(rf"""(?:getenv|environ\.get|environ\.setdefault)\(\s*["']{name}["']\s*,""", text))


def _takes_ptx(text: str, switches: Switches, computes_flags: bool) -> bool:
    if re.search(r"""["'](?:\d{2,3}|\{\w+\})[af]["']""", text):  # it makes 90a of 9.0, whose PTX serves no later GPU
        return False
    if switches.archs:
        return all(re.match(r"\{archs\b|\{archs_(cmake|nvcc)\}$", value) for value in switches.archs.values())
    leaves_it_to_torch = re.search(r"""\bif\b.*environ.*["']TORCH_CUDA_ARCH_LIST["']\)?:""", text)
    return not computes_flags or bool(leaves_it_to_torch or re.search(rf"code=\S*compute{_COMPUTED}", text))


def _floors(scripts: BuildScripts) -> Iterator[int]:
    """Yield each GPU below which a script stops with an error, or that it names as its minimum."""
    bounds = [*_OLDEST.findall(scripts.text), *_CMAKE_REFUSAL.findall(scripts.text)]
    for text in scripts.python.values():
        asks_gpus = "get_device_" in text
        for subject, bound in _lower_bounds(parse_python(text)):
            if _OF_A_GPU.search(subject) or (asks_gpus and re.fullmatch(r"(\w*prop\w*\.)?major", subject)):
                bounds.append(bound)
    for bound in bounds:
        digits = re.sub(r"\D", "", bound)
        yield from (arch.sm for arch in _archs_in(digits.ljust(2, "0")))


def _lower_bounds(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield both sides of each `assert x >= y`, and of each `if x < y` that raises."""
    for node in ast.walk(tree):
        match node:
            case ast.Assert(test=ast.Compare(left, [ast.GtE()], [right])):
                yield ast.unparse(left), ast.unparse(right)
            case ast.If(ast.Compare(left, [ast.Lt()], [right]), [*_, ast.Raise()]):
                yield ast.unparse(left), ast.unparse(right)
