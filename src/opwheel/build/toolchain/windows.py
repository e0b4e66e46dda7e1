"""Activates an MSVC toolset that the CUDA toolkit accepts, unless CC or CXX names another compiler."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path

from opwheel import process
from opwheel.cuda import ToolkitFacts
from opwheel.errors import CannotCheck

END_OF_PATH = "END_OF_PATH"  # among the variables, the folders that go after all others
_COMPONENT = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
_PRINT_ENVIRONMENT = "import json, os; print(); print(json.dumps(dict(os.environ)))"


def compiler_variables(toolkit: ToolkitFacts | None, variables: Mapping[str, str]) -> dict[str, str]:
    compiler = _other_compiler(variables)
    if compiler:
        if toolkit:
            raise CannotCheck(f"on Windows nvcc works only with MSVC, but CC or CXX is {compiler}")
        return {}
    # Visual Studio's own generator needs a CUDA plugin that only NVIDIA's installer has, and ignores ccache.
    # Ninja needs the compiler named, or CMake takes any gcc on PATH first.
    defaults = {"CMAKE_GENERATOR": "Ninja", "CC": "cl", "CXX": "cl"}
    unset = {name: value for name, value in defaults.items() if name not in variables}
    return msvc_variables(toolkit) | unset | {"DISTUTILS_USE_SDK": "1"}


def compiler_identity(variables: Mapping[str, str]) -> str:
    compiler = _other_compiler(variables)
    if compiler:
        words = [compiler] if shutil.which(compiler) else shlex.split(compiler, posix=False)
        return process.run([*(word.strip('"') for word in words), "--version"]).output
    return " ".join(variables.get(name, "") for name in ("VCTOOLSVERSION", "WINDOWSSDKVERSION"))


def _other_compiler(variables: Mapping[str, str]) -> str | None:
    """Returns CXX or CC, unless it is cl or clang-cl. It may be a path, and have a launcher or flags."""
    chosen = (variables.get(name, "") for name in ("CXX", "CC"))
    return next((each for each in chosen if each and not re.search(r'(?i)\bcl(\.exe)?"?(\s|$)', each)), None)


def msvc_variables(toolkit: ToolkitFacts | None) -> dict[str, str]:
    """Returns what activating MSVC adds to this process's environment; for PATH, only the new entries."""
    active = os.environ.get("VCTOOLSVERSION")
    if active and os.environ.get("VSCMD_ARG_TGT_ARCH") == "x64" and _accepts(toolkit, active):
        return {}
    toolsets = _toolsets()
    if not toolsets:
        raise CannotCheck(f"there is no MSVC; install Visual Studio's Build Tools with the component {_COMPONENT}")
    usable = [version for version in toolsets if _accepts(toolkit, version)]
    if usable:
        newest = max(usable, key=_numbers)
        return dict(_activate(toolsets[newest], newest))
    assert toolkit
    raise CannotCheck(
        f"CUDA {toolkit.version} takes MSVC 14.{toolkit.msvc_min - 1900} to 14.{toolkit.msvc_below - 1901}, and this "
        f"machine has {', '.join(toolsets)}; add such a toolset in the Visual Studio Installer, or use an older runner"
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".") if number.isdecimal()]


def _accepts(toolkit: ToolkitFacts | None, version: str) -> bool:
    # Toolset 14.44 defines _MSC_VER as 1944.
    return toolkit is None or toolkit.msvc_min <= 1900 + _numbers(version)[1] < toolkit.msvc_below


def _toolsets() -> dict[str, Path]:
    """Maps each MSVC version to the Visual Studio that has it. One installation can hold several."""
    vswhere = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    if not vswhere.is_file():
        return {}
    found = process.run([vswhere, "-products", "*", "-requires", _COMPONENT, "-property", "installationPath", "-utf8"])
    if not found.ok:
        raise CannotCheck(f"vswhere cannot list the installations of Visual Studio: {found.tail()}")
    toolsets = {}
    for studio in map(Path, found.output.splitlines()):
        for compiler in sorted(studio.glob("VC/Tools/MSVC/14.*/bin/Hostx64/x64/cl.exe")):
            toolsets[compiler.parents[3].name] = studio
    return toolsets


@cache
def _activate(studio: Path, version: str) -> dict[str, str]:
    script = studio / "VC" / "Auxiliary" / "Build" / "vcvarsall.bat"
    # Python prints the result, because `set` would lose what the console's code page lacks.
    command = ["cmd", "/d", "/c", "call", str(script), "x64", f"-vcvars_ver={version}"]
    command += ["&&", sys.executable, "-I", "-c", _PRINT_ENVIRONMENT]
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    messages, _, last_line = finished.stdout.rstrip().rpartition("\n")
    after: dict[str, str] = json.loads(last_line) if finished.returncode == 0 else {}
    if after.get("VCTOOLSVERSION") != version:  # the script can fail and still exit with 0
        output = messages if after else finished.stdout
        raise CannotCheck(f"{script} did not activate MSVC {version}:\n{(output + finished.stderr).strip()}")
    before = os.environ["PATH"].split(os.pathsep)
    changed = {name: value for name, value in after.items() if name.isidentifier() and os.environ.get(name) != value}
    entries = after["PATH"].split(os.pathsep)
    # Visual Studio puts its CMake and Ninja last, where they must stay: the build installs the ones that it needs.
    appended = set(takewhile(lambda entry: entry not in before, reversed(entries)))
    in_front = [entry for entry in entries if entry not in before and entry not in appended]
    behind = [entry for entry in entries if entry in appended]
    return changed | {"PATH": os.pathsep.join(in_front), END_OF_PATH: os.pathsep.join(behind)}
