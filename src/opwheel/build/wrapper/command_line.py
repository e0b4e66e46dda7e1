"""Reads and edits the arguments of gcc, clang and nvcc."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

from .call_log import Language

OUTPUT = ("-o", "--output-file")
DEPENDENCY_FILE = ("-MF", "--dependency-output")
DEPENDENCY_TARGET = ("-MT", "-MQ", "--dependency-target-name")
LANGUAGE = ("-x", "--x")
STANDARD = ("-std", "--std")
COMPILE_ONLY = ("-c", "--compile", "-dc", "--device-c", "-dw", "--device-w")
DEVICE_CODE_ONLY = ("-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin", "-optix-ir", "--optix-ir")

_WRITES_DEPENDENCIES = ("-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")
_COMPILES_NOTHING = (
    "-E",
    "--preprocess",
    "-M",
    "-MM",
    "--generate-dependencies",
    "-fsyntax-only",
    "--dryrun",
    "-dryrun",
)
# Their value is a word of its own, which could be taken for a source file or for one of our options.
_WITH_A_VALUE = {
    *(*OUTPUT, *DEPENDENCY_FILE, *DEPENDENCY_TARGET),
    *("-include", "--pre-include", "-I", "-isystem", "-D", "-Xlinker", "-Xclang", "-Xcompiler", "--compiler-options"),
    *("-Xptxas", "--ptxas-options", "-Xnvlink", "-Xfatbin", "-Xcudafe"),
}
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".mm")
_SOURCE_SUFFIXES = (".c", ".cu", ".s", ".S", *_CXX_SUFFIXES)
_YEARS = {"98": 3, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}


class BadOptions(Exception):
    """Options that nvcc would not accept either."""


def take(arguments: list[str], names: Collection[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns each of these options with its value, from `NAME VALUE` or `NAME=VALUE`, and the other arguments."""
    found, others = [], []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if name in names:
            found.append((name, value if equals else next(words, "")))
        elif word in _WITH_A_VALUE:
            others += [word, next(words, "")]
        else:
            others.append(word)
    return found, others


def last_value(arguments: list[str], names: Collection[str]) -> str | None:
    found, _ = take(arguments, names)
    return found[-1][1] if found else None


def sources_of(arguments: list[str]) -> list[str]:
    """A call that only links, preprocesses or asks something has no sources."""
    if any(word in _COMPILES_NOTHING for word in arguments):
        return []
    _, others = take(arguments, _WITH_A_VALUE)
    return [word for word in others if word.endswith(_SOURCE_SUFFIXES) and not word.startswith("-")]


def language_of(source: str, arguments: list[str]) -> Language:
    named = last_value(arguments, LANGUAGE)
    if named in ("cu", "cuda") or (source.endswith(".cu") and named != "c++"):  # some build a .cu file for the CPU
        return "CUDA"
    if source.endswith((".s", ".S")):
        return "assembly"
    return "C++" if source.endswith(_CXX_SUFFIXES) or named == "c++" else "C"


def without_outputs(arguments: list[str]) -> list[str]:
    """Drops the options that say what to make and where, so that the call can be asked to preprocess instead."""
    _, others = take(arguments, (*OUTPUT, *DEPENDENCY_FILE, *DEPENDENCY_TARGET))
    modes = (*COMPILE_ONLY, *DEVICE_CODE_ONLY, *_WRITES_DEPENDENCIES)
    return [word for word in others if word not in modes]


def below_build_folder(path: str) -> str:
    """Drops the folders that are named after a Python, a platform or by chance."""
    return re.sub(r"^.*(?:\btemp\.|\.build-temp|\btmp\w{8}|\b(?:cp|py)3\d*-|cpython-3)[^/]*/", "", path)


def with_hidden_nvcc_options(arguments: list[str], environment: dict[str, str]) -> list[str]:
    """Brings in what nvcc would read from option files and from variables, which are removed."""
    before = environment.pop("NVCC_PREPEND_FLAGS", "")
    after = environment.pop("NVCC_APPEND_FLAGS", "")
    if os.name == "nt":  # where a command line is too short for the files' contents
        return [*before.split(), *arguments, *after.split()]
    expanded = []
    try:
        words = iter([*shlex.split(before), *arguments, *shlex.split(after)])
        for word in words:
            name, _, value = word.partition("=")
            if name not in ("--options-file", "-optf"):
                expanded.append(word)
                continue
            for file in (value or next(words, "")).split(","):
                expanded += shlex.split(os.fsdecode(Path(file).read_bytes()))
    except (OSError, ValueError) as error:
        raise BadOptions(f"cannot read nvcc's options from a file or a variable: {error}") from None
    return expanded


def with_standard(arguments: list[str], floor: int) -> tuple[list[str], int | None]:
    """Raises an older C++ standard to `floor`, and says which that was."""
    found, others = take(arguments, STANDARD)
    chosen = found[-1][1] if found else "c++17"
    match = re.fullmatch(rf"(c|gnu)\+\+({'|'.join(_YEARS)}|[0-9][0-9])", chosen)
    if not match:
        return arguments, None
    dialect, version = match.groups()
    year = _YEARS.get(version) or int(version)
    if year >= floor:
        return arguments, None
    return [*others, f"-std={dialect}++{floor}"], year
