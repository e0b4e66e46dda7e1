"""One run of the probe: the unpacked wheel, the variables that its steps get, and the report so far."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from opwheel.portable.load_failures import describe_build
from opwheel.portable.variants import VARIANT_VARIABLE, choose_variant
from opwheel.smoke.probe import host_libraries
from opwheel.smoke.probe.errors import CannotCheck, WheelFault
from opwheel.smoke.probe.steps import StepResult, Task, run_step
from opwheel.smoke.probe.variables import smoke_variables
from opwheel.smoke.probe.wheel import unpack_wheel
from opwheel.smoke.probe.worker.gpu import find_gpu
from opwheel.smoke.probe.worker.load import describe_framework, import_framework

AWKWARD_NAME = "smoke é 測試"  # narrow-character calls and unquoted commands fail under it


class Session:
    def __init__(self, options: argparse.Namespace, home: Path, report: dict[str, Any]) -> None:
        self.options, self.home, self.report = options, home, report
        (home / "work").mkdir(parents=True)
        self.wheel = unpack_wheel(options.wheel, None if options.installed else home / "prefix")
        options.framework = options.framework or (self.wheel.merged or self.wheel.record).get("framework")
        if not options.framework:
            raise CannotCheck("the wheel has no build record, so its framework must be named")
        self.variables = self._variables()
        if options.gpu:
            report["gpu"] = self.require(find_gpu, "looking for a GPU", is_isolated=False).value
        if self.wheel.merged:
            self._take_variant()
        self.may_lack_gpu = not options.gpu and self.wheel.record.get("cuda") != "cpu"
        report["deferred"] = list(options.gpu_import) if self.may_lack_gpu else []

    def _variables(self) -> dict[str, str]:
        variables = smoke_variables(self.options.environment_pass)
        variables.update(OPWHEEL_FRAMEWORK=self.options.framework, PYTHONIOENCODING="utf-8")
        variables["OPWHEEL_SMOKE_DEVICE"] = "cuda" if self.options.gpu else "cpu"
        # What the package compiles or unpacks while it runs is then the probe's own, and not the machine's.
        variables.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.home.parent)))
        if not self.options.gpu:
            variables["CUDA_VISIBLE_DEVICES"] = "-1"  # a framework that sees a GPU opens the machine's CUDA
        if sys.platform == "linux" and variables.get("LD_LIBRARY_PATH"):
            variables["LD_LIBRARY_PATH"] = host_libraries.filtered_library_path(self.wheel, self.home)
        return variables

    def _take_variant(self) -> None:
        """Narrow a merged wheel to the variant that is to be tried. The selector is told of it only if need be."""
        framework, wanted = self.options.framework, self.options.variant
        version, cuda, cxx11_abi = self.require(describe_framework, f"importing {framework}").value
        variants = [{**variant["record"], **variant} for variant in self.wheel.merged["variants"]]
        chosen = choose_variant(variants, version, cuda, cxx11_abi, wanted)
        installed = describe_build(framework, version, cuda, cxx11_abi)
        if wanted and (chosen is None or chosen["name"] != wanted):
            raise WheelFault(f"the wheel has no variant {wanted} that fits {installed}")
        if chosen is None:
            names = ", ".join(variant["name"] for variant in variants)
            raise CannotCheck(f"the wheel has no variant for {installed}; it has {names}")
        self.variables.pop(VARIANT_VARIABLE, None)
        if chosen is not choose_variant(variants, version, cuda, cxx11_abi):
            self.variables[VARIANT_VARIABLE] = chosen["name"]
        self.wheel = self.wheel.narrowed_to(chosen)
        self.report["variant"] = chosen["name"]

    def task(self, function: Callable[..., Any], *arguments: Any, **fields: Any) -> Task:
        return Task(function, arguments, self.options, self.wheel, self.home, **fields)

    def run(self, function: Callable[..., Any], *arguments: Any) -> StepResult:
        return run_step(self.task(function, *arguments), self.variables)

    def require(self, function: Callable[..., Any], what: str, is_isolated: bool = True) -> StepResult:
        """Run a step whose failure says nothing of the wheel."""
        step = run_step(self.task(function, is_isolated=is_isolated), self.variables)
        if step.failure:
            raise CannotCheck(f"{what} {step.failure}", step.detail)
        if step.problem:
            raise CannotCheck(step.problem)
        return step

    def run_as_user(self, task: Task, what: str, run: Callable[..., StepResult] = run_step) -> StepResult:
        """Run the wheel's own code. If that takes a library from this machine, it must also work without it."""
        task = replace(task, trace_loader=True)
        step = run(task, self.variables)
        foreign = self.wheel.foreign_among([*step.modules, *host_libraries.all_loaded(step)])
        if foreign:
            raise WheelFault(f"{what} loaded {foreign[0]}, which is no part of the variant {self.report['variant']}")
        taken = self._host_libraries(step)
        if not taken:
            return step
        problem = f"{what} {host_libraries.describe(list(taken.values()))}"
        print(f"{problem}; trying without", file=sys.stderr)
        step = run(replace(task, denied=list(taken)), host_libraries.masking(taken, self.variables, self.home))
        if step.failure or self._host_libraries(step):
            raise WheelFault(problem)
        return step

    def _host_libraries(self, step: StepResult) -> dict[str, str]:
        taken = host_libraries.taken_by(step, self.wheel, self.home.parent, self.options.system_library)
        if step.failure or not taken:
            return {}
        # A vendor's framework may bring the machine's CUDA with it, and the wheel then shares that.
        framework = self.require(import_framework, f"importing {self.options.framework}")
        shared = {os.path.realpath(path) for path in framework.loaded}
        return {request: path for request, path in taken.items() if path not in shared}

    def hint(self, step: StepResult, is_import: bool) -> str:
        """Return the likely cause of a step's failure, to follow its message, or nothing."""
        if step.hidden_paths:
            return f"; it used {step.hidden_paths[0]}, a path of the build that users will not have"
        top = step.missing_module.partition(".")[0]
        if top and any(name.partition("/")[0] == top for name in self.wheel.files):
            return "; the wheel lacks that part of its own package"
        if top in self.options.undeclared or (top and is_import):
            return f"; if the package needs {top}, it must declare that as a dependency"
        return ""
