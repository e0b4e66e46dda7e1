"""Takes a placed wheel through the steps, and judges each."""

from __future__ import annotations

import argparse
import mmap
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from opwheel.runtime.gpus import arch_runs_on
from opwheel.runtime.optional import Traits, matches_glob, unused_alternatives
from opwheel.runtime.probe.device import DRIVER
from opwheel.runtime.probe.machine import installed_cuda_majors, library_path_for, linked_cuda_major
from opwheel.runtime.probe.origins import (
    Borrowed,
    all_loaded,
    borrowed_in,
    describe_borrowing,
    own_libraries_among,
    processes_with_the_wheel,
)
from opwheel.runtime.probe.placing import PlacedWheel, bare_extensions, modules_to_import
from opwheel.runtime.probe.scripting import has_idle_tests
from opwheel.runtime.probe.steps import Report, StepResult, start_step


class Conclusion(Exception):
    """Its arguments are a status and the reason for it."""


class WheelTrial:
    def __init__(self, options: argparse.Namespace, wheel: PlacedWheel, home: Path, report: Report) -> None:
        self.options, self.wheel, self.home, self.report = options, wheel, home, report
        self.framework: str = options.framework or wheel.record.get("framework", "")
        if not self.framework:
            raise Conclusion("unchecked", "the wheel has no build record, so its framework must be named")
        self.work = home / "work"
        self.work.mkdir()
        self.task = {
            "site": str(wheel.site),
            "home": str(home),
            "is_installed": options.installed,
            "files": wheel.files,
            "libraries": wheel.libraries,
            "framework": self.framework,
            "cuda_major": wheel.record.get("cuda", "").partition(".")[0],
            "driver_stub": options.driver_stub,
            "timeout": options.timeout,
            "hidden": options.hide,
            "bytecode": options.bytecode,
            "undeclared": options.undeclared,
            "denied": [],
        }
        self.environment = self.variables()
        self.may_lack_gpu = not options.gpu and wheel.record.get("cuda") != "cpu"
        report["deferred"] = list(options.gpu_import) if self.may_lack_gpu else []

    def variables(self) -> dict[str, str]:
        variables = {**os.environ, "OPWHEEL_FRAMEWORK": self.framework, "PYTHONIOENCODING": "utf-8"}
        variables["OPWHEEL_SMOKE_DEVICE"] = "cuda" if self.options.gpu else "cpu"
        # What the package compiles or unpacks while it runs is then the trial's own, and not the machine's.
        variables.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.home.parent)))
        if not self.options.gpu:
            variables["CUDA_VISIBLE_DEVICES"] = "-1"  # a framework that sees a GPU opens the machine's CUDA
        if sys.platform == "linux" and variables.get("LD_LIBRARY_PATH"):
            variables["LD_LIBRARY_PATH"] = library_path_for(self.wheel.site, self.home)
        return variables

    def step(self, name: str, **more: Any) -> StepResult:
        return start_step(name, {**self.task, **more}, self.work, self.environment)

    def prerequisite(self, name: str, what: str) -> Report:
        """A step whose failure says nothing of the wheel."""
        step = self.step(name)
        if step.failure:
            raise Conclusion("unchecked", f"{what} {step.failure}")
        if step.answer.get("problem"):
            raise Conclusion("unchecked", step.answer["problem"])
        return step.answer

    def check_gpu(self) -> None:
        gpu, record = self.prerequisite("gpu", "looking for a GPU")["gpu"], self.wheel.record
        self.report["gpu"] = gpu
        sm = int(gpu["capability"].replace(".", ""))
        if record and not any(arch_runs_on(sm, arch, record.get("toolkit")) for arch in record["gpu_archs"]):
            archs = ", ".join(record["gpu_archs"]) or "no GPU"
            raise Conclusion("unchecked", f"the GPU is a {gpu['name']} ({gpu['capability']}); the wheel is for {archs}")

    def bind_libraries(self) -> None:
        bound = self.prerequisite("bind", f"importing {self.framework}")
        self.report["framework_version"] = bound["version"] or None
        results: dict[str, Report] = bound["results"]
        if not results:
            raise Conclusion("failed", "the wheel has no library to load")
        self.report["loaded"] = [name for name, result in results.items() if not result["error"]]
        # One that lacks only the driver would load for its users, so nothing stands in for it.
        loads = {name: not result["error"] or DRIVER in result["error"] for name, result in results.items()}
        traits = {} if all(loads.values()) else {name: self.traits(name, results[name]["error"]) for name in results}
        unused = unused_alternatives(loads, bound["version"], installed_cuda_majors, traits)
        for name, result in results.items():
            if name in unused or any(matches_glob(name, glob) for glob in self.options.optional):
                continue
            if result["error"] and DRIVER in result["error"]:
                self.report["needs_driver"] = True
                raise Conclusion("unchecked", f"{name} needs NVIDIA's driver, which this machine lacks")
            if result["error"]:
                raise Conclusion("failed", f"{name} does not load: {result['error']}")
            if result["foreign"]:
                raise Conclusion("failed", f"{name} {describe_borrowing(result['foreign'])}")

    def traits(self, name: str, error: str | None) -> Traits:
        fault = (error or "").replace(name, "").replace(Path(name).name, "")
        return Traits(linked_cuda_major(self.wheel.site / name), fault)

    def import_modules(self) -> None:
        options, bare = self.options, bare_extensions(self.wheel)
        named = [module for module in options.modules or () if module]
        modules = named if options.modules else modules_to_import(self.wheel) or bare
        self.report["imported"] = []
        for module in dict.fromkeys([*modules, *(options.gpu_import if options.gpu else ())]):
            if module in self.report["deferred"]:
                continue
            what = f"`import {module}`"
            step = self.as_a_user("import", what, module=module, after_framework=module in bare)
            if step.failure and self.may_lack_gpu and step.answer.get("lacks_gpu"):
                self.report["deferred"].append(module)
            elif step.failure:
                raise Conclusion(
                    "failed", f"{what} {step.failure}{self.hint(step, True) or self.hint_of_order(module)}"
                )
            else:
                self.report["imported"].append(module)

    def run_the_script(self) -> None:
        options = self.options
        script = Path(shutil.copy(options.script, self.work / "smoke_script.py"))
        what = f"the smoke script {options.script.name}"
        unobserved = self.why_uncounted() if options.gpu else None
        steps = []
        for name in ["script", "tests"] if has_idle_tests(script) else ["script"]:
            step = self.as_a_user(name, what, script=str(script), counted=options.gpu and not unobserved)
            if step.failure and self.report["deferred"] and step.answer.get("lacks_gpu"):
                return  # it is left to the GPU, with the imports
            if step.failure:
                raise Conclusion("failed", f"{what} {step.failure}{self.hint(step, False)}")
            if step.answer.get("problem"):
                raise Conclusion("unchecked", f"{what} cannot be run: {step.answer['problem']}")
            steps.append(step)
        is_all_skipped = steps[-1].answer.get("passed") == 0
        has_loaded = any(own_libraries_among(all_loaded(step), self.wheel) for step in steps)
        if self.may_lack_gpu and (is_all_skipped or (self.report["deferred"] and not has_loaded)):
            return
        if is_all_skipped:
            raise Conclusion("failed", f"{what} skipped all its tests")
        if not has_loaded:
            raise Conclusion("failed", f"{what} loaded no binary of the wheel, so it cannot have called the op")
        if options.gpu:
            self.judge_launches(steps, what, unobserved)
        self.report["ran_on"] = "gpu" if options.gpu else "cpu"

    def why_uncounted(self) -> str | None:
        step = self.step("counting")
        return f"CUPTI {step.failure}" if step.failure else step.answer["problem"]

    def judge_launches(self, steps: list[StepResult], what: str, unobserved: str | None) -> None:
        counts = [pair for step in steps for pair in step.answer.get("launches", {}).items()]
        own = kernels_of(self.wheel, {kernel for kernel, _ in counts if kernel})
        launches = sum(count for kernel, count in counts if kernel in own)
        if not launches and not unobserved:
            unobserved = self.why_missed(steps)
        if not launches and not unobserved:
            seen = "only the launching of other kernels" if counts else "no launch at all"
            raise Conclusion("failed", f"{what} launched no kernel of the wheel: there was {seen}")
        self.report["gpu"].update(launches=launches or None, unobserved=None if launches else unobserved)

    def why_missed(self, steps: list[StepResult]) -> str | None:
        """Why a launch may have gone unseen, though CUPTI works here."""
        for step in steps:
            if "launches" not in step.answer:
                return "CUPTI refused a subscriber"
            if "" in step.answer["launches"]:
                return "CUPTI did not name the kernels"
            in_own_process = bool(own_libraries_among(step.answer["loaded"], self.wheel))
            if processes_with_the_wheel(step, self.wheel) > in_own_process:
                return "the script uses the wheel in another process"
        return None

    def as_a_user(self, name: str, what: str, **more: Any) -> StepResult:
        """Runs the wheel's own code. If that takes a library from this machine, it must also work without it."""
        step = self.step(name, traced=True, **more)
        borrowed = [] if step.failure else self.borrowed(step)
        if not borrowed:
            return step
        print(f"{what} {describe_borrowing([each.path for each in borrowed])}; trying without", file=sys.stderr)
        task = {**self.task, **more, "traced": True, "denied": [each.request for each in borrowed]}
        again = start_step(name, task, self.work, self.shadowing(borrowed))
        if again.failure or self.borrowed(again):
            raise Conclusion("failed", f"{what} {describe_borrowing([each.path for each in borrowed])}")
        return again

    def borrowed(self, step: StepResult) -> list[Borrowed]:
        found = borrowed_in(step, self.wheel, self.home.parent, self.options.system_library)
        if not found:
            return []
        # A vendor's framework may bring the machine's CUDA with it, and the wheel then shares that.
        framework = self.prerequisite("framework", f"importing {self.framework}")
        shared = {os.path.realpath(path) for path in framework["loaded"]}
        return [each for each in found if each.path not in shared]

    def shadowing(self, borrowed: list[Borrowed]) -> dict[str, str]:
        """An empty file that comes first on the search path fails native code's dlopen too."""
        folder = tempfile.mkdtemp(dir=self.home)
        for each in borrowed:
            Path(folder, Path(each.request).name).touch()
        path = ":".join(filter(None, [folder, self.environment.get("LD_LIBRARY_PATH")]))
        return {**self.environment, "LD_LIBRARY_PATH": path}

    def hint(self, step: StepResult, is_all_the_wheels: bool) -> str:
        if step.answer.get("missed"):
            return f"; it used {step.answer['missed'][0]}, a path of the build that users will not have"
        top = (step.answer.get("missing_module") or "").partition(".")[0]
        if top and any(name.partition("/")[0] == top for name in self.wheel.files):
            return "; the wheel lacks that part of its own package"
        if top in self.options.undeclared or (top and is_all_the_wheels):
            return f"; if the package needs {top}, it must declare that as a dependency"
        return ""

    def hint_of_order(self, module: str) -> str:
        if self.framework == "none" or self.step("import", module=module, after_framework=True).failure:
            return ""
        return f"; it works after `import {self.framework}`, so the package must import that first"


def kernels_of(wheel: PlacedWheel, kernels: set[str]) -> set[str]:
    """Those whose names the wheel holds: host code registers each kernel, or looks it up, by its name."""
    found: set[str] = set()
    for name in wheel.files:
        path = wheel.site / name
        if name in wheel.libraries or (path.suffix in (".cubin", ".fatbin", ".ptx") and path.stat().st_size):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                end = b"(" if path.suffix == ".ptx" else b"\0"
                found.update(kernel for kernel in kernels - found if content.find(kernel.encode() + end) >= 0)
    return found
