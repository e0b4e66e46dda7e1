"""Imports a module, or loads each library of the wheel beside the framework, with every symbol bound at once."""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from opwheel.portable.libraries import is_cuda_library
from opwheel.smoke.probe.environment import environment_folders, is_inside, loaded_libraries
from opwheel.smoke.probe.steps import Task, describe_exit, refuse_killed, run_step
from opwheel.smoke.probe.wheel import Wheel

# The loader's error, which is empty if the library loaded, and the CUDA libraries that it took from this machine.
LoadResult = tuple[str, list[str]]


def import_framework(task: Task) -> str:
    """Return the framework's version, which is empty for a package that has no framework."""
    name = task.options.framework
    return "" if name == "none" else str(importlib.import_module(name).__version__)


def describe_framework(task: Task) -> tuple[str, str, bool | None]:
    """Return the framework's version, its CUDA and its C++ ABI, read by the same code as in a selector."""
    part = importlib.import_module(f"opwheel.frameworks.{task.options.framework}.loader_part")
    (reader,) = [value for value in vars(part).values() if getattr(value, "name", None) == task.options.framework]
    facts: tuple[str, str, bool | None] = reader().installed()
    return facts


def import_module(task: Task, module: str, after_framework: bool) -> None:
    if after_framework:
        import_framework(task)
    importlib.import_module(module)


def load_each_library(task: Task) -> tuple[str, dict[str, LoadResult]]:
    """Load each one alone: a package may ship alternatives that define the same op, and abort if both load."""
    version = import_framework(task)
    load_alone = load_in_fork if sys.platform == "linux" else load_in_step
    return version, {name: load_alone(task, name, task.options.timeout / 2) for name in task.wheel.libraries}


def load_in_step(task: Task, name: str, timeout: float) -> LoadResult:
    step = run_step(replace(task, function=load_library, arguments=(name,)), dict(os.environ), timeout)
    return (f"it {step.failure}", []) if step.failure else step.value


def load_in_fork(task: Task, name: str, timeout: float) -> LoadResult:
    """A fork spares importing the framework again."""
    assert sys.platform == "linux"
    answer = Path("loaded.json")
    answer.unlink(missing_ok=True)
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(max(int(timeout), 1))
            answer.write_text(json.dumps(load_library(task, name)), encoding="ascii")
        finally:
            os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    refuse_killed(task, code)
    if not answer.exists():
        return "it hung" if code == -signal.SIGALRM else f"it {describe_exit(code)}", []
    error, host_cuda = json.loads(answer.read_bytes())
    return error, host_cuda


def load_library(task: Task, name: str) -> LoadResult:
    wheel = task.wheel
    import_framework(task)
    if sys.platform == "win32":
        # As a package's own code does, or the lines that delvewheel adds to it.
        for folder in {wheel.locate(library).parent for library in wheel.libraries}:
            os.add_dll_directory(str(folder))
    before = host_cuda_libraries(task)
    error = try_loading(wheel, name, ctypes.RTLD_LOCAL)
    # Packages load their libraries in order, so this one may count on its siblings: first those that the error names.
    siblings = [other for other in wheel.libraries if other != name]
    while error:
        for sibling in sorted(siblings, key=lambda other: Path(other).name not in error):
            if not try_loading(wheel, sibling, ctypes.RTLD_GLOBAL):
                siblings.remove(sibling)
                print(f"{name} needs more than the framework ({error}); loaded {sibling} first", flush=True)
                break
        else:
            break
        error = try_loading(wheel, name, ctypes.RTLD_LOCAL)
    return error, sorted(host_cuda_libraries(task) - before)


def try_loading(wheel: Wheel, name: str, scope: int) -> str:
    try:
        ctypes.CDLL(str(wheel.locate(name)), getattr(os, "RTLD_NOW", 0) | scope)
    except OSError as error:
        return str(error).replace(str(wheel.locate(name)), name).replace(f"{wheel.site}{os.sep}", "")
    return ""


def host_cuda_libraries(task: Task) -> set[str]:
    """Return the CUDA libraries in this process that are not the environment's."""
    own_folders = [task.home, *environment_folders()]
    libraries = [path for path in loaded_libraries() if is_cuda_library(Path(path).name)]
    return {os.path.realpath(path) for path in libraries if not is_inside(path, own_folders)}
