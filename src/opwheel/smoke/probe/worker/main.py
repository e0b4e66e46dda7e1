"""The process of one step: it is set up as a user's would be, does its task, and writes down what it saw."""

from __future__ import annotations

import ctypes
import io
import json
import pickle
import site
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from opwheel.smoke.probe.environment import loaded_libraries
from opwheel.smoke.probe.errors import CannotCheck
from opwheel.smoke.probe.steps import Task
from opwheel.smoke.probe.worker.gpu import NO_GPU
from opwheel.smoke.probe.worker.isolation import Isolation
from opwheel.smoke.probe.worker.launch_counter import LaunchCounter


def main() -> int:
    folder = Path(sys.argv[2])
    task: Task = pickle.loads((folder / "task").read_bytes())
    isolation = prepare_process(task)
    counter = LaunchCounter()
    is_counting = task.count_launches and counter.start(task.wheel.cuda_major) is None
    result: dict[str, Any] = {}  # the fields of a StepResult
    exit_code = 0
    try:
        result["value"] = task.function(task, *task.arguments)
    except CannotCheck as error:
        result["problem"] = str(error)
    except BaseException as error:
        traceback.print_exc()
        result = describe_error(error)
        exit_code = 1
        if isinstance(error, SystemExit) and isinstance(error.code, int) and 0 < error.code < 256:  # 256 would be 0
            exit_code = int(error.code)
    if is_counting:
        result.update(counter.stop())
    result.update(opened=isolation.opened, hidden_paths=isolation.hidden_paths, loaded=loaded_libraries())
    if task.wheel.merged:
        result["modules"] = module_files()
    (folder / "result").write_text(json.dumps(result), encoding="ascii")
    return exit_code


def prepare_process(task: Task) -> Isolation:
    del sys.path[0]  # the zipapp
    # Isolated mode ignores PYTHONIOENCODING, and the script may print its own path.
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.pycache_prefix = task.options.bytecode  # only now, or the standard library would be compiled again for it
    isolation = Isolation(task)
    if task.is_isolated:
        isolation.apply()
    if not task.options.installed:
        sys.path.insert(0, str(task.wheel.site))
        site.addsitedir(str(task.wheel.site))
    if task.options.driver_stub:
        ctypes.CDLL(task.options.driver_stub, ctypes.RTLD_GLOBAL)
    return isolation


def module_files() -> list[str]:
    # Asking a lazy module for its file would run it.
    plain = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [str(vars(module)["__file__"]) for module in plain if vars(module).get("__file__")]


def describe_error(error: BaseException) -> dict[str, Any]:
    root = error
    while root.__cause__ or root.__context__:
        root = root.__cause__ or root.__context__ or root
    kind = "it called sys.exit" if isinstance(error, SystemExit) else type(error).__name__
    result = {"failure": kind, "detail": str(error).strip().partition("\n")[0][:300]}
    if isinstance(root, ModuleNotFoundError):
        return {**result, "missing_module": root.name or ""}
    # A bare `assert torch.cuda.is_available()` says it only in its line.
    frames = traceback.extract_tb(root.__traceback__)
    line = frames[-1].line if frames and isinstance(root, AssertionError) else ""
    return {**result, "lacks_gpu": bool(NO_GPU.search(f"{root} {line}"))}
