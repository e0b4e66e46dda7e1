"""Finds what one call of nvcc depends on today, by running its preprocessor. No earlier call has a say in it.

A file is one of three kinds. The framework's, with Python's, differ between the builds that share kernels. The
machine's are those of the toolkit and the host compiler. Every other file is the package's.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import command_line, toolchain
from ..instructions import Instructions
from .steps import CannotCache, Step, included_files, preprocess, steps_of
from .store import digest_of, digest_of_file

PYTHON_HEADERS = "python-headers"  # a link in the job's state

# What cicc, cudafe++ and ptxas read for themselves. All that nvcc reads shows in its steps.
_VARIABLES = re.compile(
    r"(LIB)?NVVM(?!IR_LIBRARY_DIR|_FLAGS)|NV_|EDG_|LLVM_OVERRIDE|USR_INCLUDE$|\w*KNOBS|CAN_FINALIZE"
)
_TEMPORARY = re.compile(r"[^=,]*tmpxft_[0-9a-f]+_[0-9a-f]+")
# What these options name shows in the preprocessed text, or is no input.
_FOLDERS = ("-I", "-isystem", "-iquote", "-idirafter")
_SEEN_OTHERWISE = (*_FOLDERS, "-include", "-imacros", "-o", "--orig_src_file_name")
# The framework's build helper and Python choose these. What they do to a kernel shows in the lowered C.
_NOT_THE_PACKAGES = re.compile(r"-std=|-D(PYBIND11_(COMPILER_TYPE|STDLIB|BUILD_ABI)|_GLIBCXX_USE_CXX11_ABI|Py_\w+)\b")
_READ_BY_THE_ASSEMBLER = re.compile(rb'\.inc(?:bin|lude)(?:\s|\\t)*\\?"')
_DIRECTIVE = re.compile(rb"#\s*(?:if|elif|define)\b(?:.*\\\r?\n)*.*")
_HEADER_NAME = re.compile(rb'[<"]([\w./+-]{1,200})[>"]')


class Inputs(NamedTuple):
    everything: str  # a digest. Calls with the same one give the same object
    toolkit: str  # a digest of the programs and the device library
    flags: list[str]  # the package's macros and options for the preprocessor, and the variables that the tools read
    package: list[list[str]]  # each of its files, by name and digest
    machine: list[str]  # its headers
    included: list[str]  # the files of all three kinds
    has_line_tables: bool  # into which ptxas writes the time of each source file


def inputs_of(job: Instructions, command: list[str], environment: dict[str, str]) -> Inputs:
    """Raises `CannotCache`."""
    steps, variables = steps_of(command, environment)
    sources = command_line.sources_of(command)
    passes = [step for step in steps if step.preprocesses]
    if not all(any(source in step.words for step in passes) for source in sources):
        raise CannotCache("nvcc does not preprocess it")
    options = [_options_of(job, step, command) for step in steps]
    settings = [f"{name}={value}" for name, value in sorted(variables.items()) if _VARIABLES.match(name)]
    named = _named_files(job, [*settings, *(word for words in options for word in words)], command)
    host = toolchain.host_compiler(Path(job.state), passes[0].words[0], variables)
    toolkit = digest_of(host.digest, _digest_of_tools(job, command[0], steps, variables))
    texts, included, search_path = _preprocess_all(passes, variables)

    is_frameworks = Within([job.framework_site, str(Path(job.state, PYTHON_HEADERS))])
    is_machines = Within([job.toolkit or os.devnull, *host.folders])
    is_staged = Within([job.project])
    package_files, machine_files = list(sources), []
    framework = None
    for file in included:
        if is_frameworks(file):
            framework = job.framework_version
        elif is_machines(file) and not is_staged(file):
            machine_files.append(file)
        else:
            package_files.append(file)

    flags = []
    for step, words in zip(steps, options):
        if step.preprocesses:
            flags += [without_own_folders(job, word) for word in words if not _NOT_THE_PACKAGES.match(word)]
    folders = [folder for folder in search_path if not is_frameworks(folder + os.sep)]
    try:
        package = _described(package_files, flags, folders)
    except OSError as error:
        raise CannotCache(f"{error.filename} cannot be read") from None
    return Inputs(
        everything=digest_of(job.cache_version, toolkit, framework, options, settings, named, texts),
        toolkit=digest_of(toolkit, named),
        flags=flags + settings,
        package=package,
        machine=sorted(set(machine_files) - set(sources)),
        included=included,
        has_line_tables=any(step.writes_line_tables for step in steps),
    )


def _preprocess_all(passes: list[Step], variables: dict[str, str]) -> tuple[list[str], list[str], list[str]]:
    """Returns a digest of each pass's text, the files that the passes read, and the folders that they searched."""
    texts, included, search_path = [], [], []
    for step in passes:
        preprocessed = preprocess(step, variables)
        if _READ_BY_THE_ASSEMBLER.search(preprocessed.text):
            raise CannotCache("its assembly reads another file")
        texts.append(hashlib.sha256(preprocessed.text).hexdigest())
        included += included_files(preprocessed.text)
        search_path += toolchain.search_path_in(preprocessed.messages)
    if not included or not search_path:
        raise CannotCache("its preprocessor does not say which files it reads")
    return texts, list(dict.fromkeys(included)), list(dict.fromkeys(search_path))


def without_own_folders(job: Instructions, text: str) -> str:
    """On the host, the paths of the sources, the framework and the toolkit differ from build to build."""
    folders = {
        job.project: "<project>",
        job.framework_site: "<framework>",
        job.toolkit or job.project: "<toolkit>",
        str(Path(job.state).parent) if not job.in_container else job.state: "<job>",
    }
    for folder, name in folders.items():
        text = text.replace(folder, name)
    return text


def _options_of(job: Instructions, step: Step, command: list[str]) -> list[str]:
    """Returns the options, without the names of temporary files, of the sources and of the output."""
    sources, output = command_line.sources_of(command), command_line.last_value(command, command_line.OUTPUT)
    options = []
    words = iter(step.words[1:])
    for word in words:
        if word in _SEEN_OTHERWISE:
            next(words, None)
        elif word in ("-D", "-U"):
            options.append(word + next(words, ""))
        elif word == "--orig_src_path_name":
            options.append(f"{word}:{without_own_folders(job, next(words, ''))}")
        elif not word.startswith(_FOLDERS) and word not in sources and word != f"--create={output}":
            options.append(_TEMPORARY.sub("", word))
    return options


def _named_files(job: Instructions, options: list[str], command: list[str]) -> list[str]:
    """Digests the toolkit's files that options name. Any other, such as a file of options, could name further files."""
    is_toolkits = Within([job.toolkit or os.devnull])
    output = command_line.last_value(command, command_line.OUTPUT)
    names = {name for word in options if not word.startswith("-D") for name in re.split("[=,@]", word)}
    names -= {output, *command_line.sources_of(command)}
    files = sorted(filter(os.path.isfile, names))  # a Path raises on a long word
    for file in files:
        if not is_toolkits(file):
            raise CannotCache(f"one of nvcc's programs is given the file {file}")
    return [digest_of_file(Path(file)) for file in files]


def _digest_of_tools(job: Instructions, nvcc: str, steps: list[Step], variables: dict[str, str]) -> str:
    names = dict.fromkeys([nvcc, *(step.words[0] for step in steps if not step.is_host_compiler)])
    programs = [shutil.which(name, path=variables["PATH"]) for name in names]
    if None in programs:
        raise CannotCache("one of nvcc's programs is missing")
    libraries = sorted(Path(variables.get("NVVMIR_LIBRARY_DIR", os.devnull)).glob("*.bc"))
    files = [*filter(None, programs), *map(str, libraries)]
    return digest_of([toolchain.digest_of_program(Path(job.state), file) for file in files])


def _described(files: list[str], flags: list[str], search_path: list[str]) -> list[list[str]]:
    """A header that is only asked for, by `__has_include`, is described by how often it is there."""
    described, asked = [], _header_names(os.fsencode(" ".join(flags)))
    for file in map(Path, files):
        content = file.read_bytes()
        described.append([file.name, hashlib.sha256(content).hexdigest()[:32]])
        asked |= _header_names(b"\n".join(_DIRECTIVE.findall(content)))
    folders = {*search_path, *(os.path.dirname(file) or os.curdir for file in files)}  # noqa: PTH120 (for speed)
    for name in sorted(asked):
        if count := len(set(_places_of(name, folders))):
            described.append([name, f"in {count} folders"])
    return described


def _header_names(text: bytes) -> set[str]:
    """Finds all that looks like the name of a header, since `__has_include` may be behind a macro."""
    return set(map(os.fsdecode, _HEADER_NAME.findall(text)))


def _places_of(name: str, folders: set[str]) -> Iterator[str]:
    paths = (os.path.join(folder, name) for folder in folders)  # noqa: PTH118 (for speed)
    return map(os.path.realpath, filter(os.path.isfile, paths))


class Within:
    """Tells whether a file lies in one of these folders, by whichever links it is reached."""

    def __init__(self, folders: list[str]) -> None:
        self._prefixes = tuple(_resolved(folder) for folder in folders)

    def __call__(self, file: str) -> bool:
        return _resolved(file.rpartition(os.sep)[0]).startswith(self._prefixes)


@cache
def _resolved(folder: str) -> str:
    return os.path.realpath(folder) + os.sep
