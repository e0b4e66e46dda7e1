"""Fits a compiler call to the sysroot builder, which has no container to hide the machine or to fix the paths."""

from __future__ import annotations

import os
import re
from pathlib import Path

from . import command_line

_HOST_COMPILER = ("-ccbin", "--compiler-bindir")
_FOLDER_OPTION = r"-[IL]|-isystem|-idirafter|--include-path|--system-include|--library-path"
# Where the machine has its own C library.
_SYSTEM_FOLDER = r"(/usr/include|(/usr)?/lib(64)?)(/\w+-linux-gnu)?/*"
_BEFORE_A_PATH = r"-I|-i[a-z]+=?|--[a-z-]*include[a-z-]*=|-f[a-z]+-prefix-map=|"


def with_host_compiler(arguments: list[str], compiler: str) -> list[str]:
    """nvcc would else prefer a gcc that lies beside it, or one that the script has found on the machine."""
    _, others = command_line.take(arguments, _HOST_COMPILER)
    return [f"-ccbin={compiler}", *others]


def without_system_folders(arguments: list[str]) -> list[str]:
    """The compiler has the sysroot's own /usr/include and /usr/lib, which is what a container would give the script."""
    kept: list[str] = []
    for word in arguments:
        if kept and re.fullmatch(_FOLDER_OPTION, kept[-1]) and re.fullmatch(_SYSTEM_FOLDER, word):
            kept.pop()
        elif not re.fullmatch(f"({_FOLDER_OPTION})=?{_SYSTEM_FOLDER}", word):
            kept.append(word)
    return kept


def with_relative_inputs(arguments: list[str], job_folder: Path, links: dict[str, str]) -> list[str]:
    """Names sources and headers alike in every build, so that ccache shares their objects.

    `links` maps folders that differ between builds to links in the job's folder.
    """
    here = Path.cwd()
    if not here.is_relative_to(job_folder) or not any(word in command_line.COMPILE_ONLY for word in arguments):
        return arguments
    way_up = os.path.relpath(job_folder, here)
    relative = {folder: f"{way_up}/{link}" for folder, link in links.items()} | {str(job_folder): way_up}
    path = re.compile(f"^({_BEFORE_A_PATH})({'|'.join(map(re.escape, relative))})(?=[/=]|$)")
    output_options = (*command_line.OUTPUT, *command_line.DEPENDENCY_FILE, *command_line.DEPENDENCY_TARGET)
    outputs, inputs = command_line.take(arguments, output_options)
    renamed = [path.sub(lambda found: found[1] + relative[found[2]], word) for word in inputs]
    return [*renamed, *(word for option in outputs for word in option)]
