"""Runs as each Python of a build starts, so that its script sees the cell's machine and not this one."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import call_log, dependencies, gencode
from ..instructions import Instructions
from . import cmake_archs, hide_cuda

FRAMEWORK_PART = "framework_part"  # the module that a framework may add to the job's copy of this package


def start() -> None:
    job = Instructions.read()
    # After site-packages, so that the build's own setuptools wins over one that the framework brings.
    sys.path.append(job.framework_site)
    if job.toolkit is None:
        hide_cuda.hide_cuda(os.environ, Path(job.state), keep=job.matrix_variables)
    elif job.chooses_cmake_archs:
        cmake_archs.give_cmake_our_archs()
    hooks: dict[str, Callable[[Any], None]] = {"setuptools.command.build_ext": lambda module: _adapt(module, job)}
    if importlib.util.find_spec(f".{FRAMEWORK_PART}", __package__):
        part = importlib.import_module(f".{FRAMEWORK_PART}", __package__)
        gpus = sorted({found[1] for found in map(gencode.parts, job.gpu_targets) if found})
        hooks.update(part.import_hooks(gpus, job.framework_site))
    if job.cross_arch:  # scripts choose their flags and files by this
        hooks["platform"] = lambda module: setattr(module, "machine", lambda: job.cross_arch)
    sys.meta_path.insert(0, _AfterImport(hooks))
    if job.host_mounts or not job.in_container:
        dependencies.record_opened_files(job)


def _adapt(module: Any, job: Instructions) -> None:
    from .parallel import compile_in_parallel

    _note_sources(module, job)
    compile_in_parallel(module.build_ext, job.jobs, job.framework_site)


def _note_sources(module: Any, job: Instructions) -> None:
    """Logs which files setuptools is about to compile."""
    original = module.build_ext.run

    def run(command: Any) -> Any:
        files = [str(Path(file).resolve()) for extension in command.extensions or () for file in extension.sources]
        if call_log.is_recording(Path(job.state)) and Path.cwd().resolve() == Path(job.package).resolve():
            call_log.append(Path(job.state), call_log.Expected("setuptools", files))
        return original(command)

    module.build_ext.run = run


class _AfterImport:
    """Calls a function with a module once that has been imported."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._hooks or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_hook(module: ModuleType) -> None:
                execute(module)
                self._hooks[name](module)

            spec.loader.exec_module = execute_then_hook  # type: ignore[method-assign]
        return spec
