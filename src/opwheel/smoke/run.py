"""Runs the probe with some environment's Python, and reads its report."""

import json
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel import process
from opwheel.cache import Cache, Store
from opwheel.cache.directory import is_nearly_full
from opwheel.cache.ownership import KINDS, SCRATCH
from opwheel.cuda import provision_toolkit
from opwheel.errors import CannotCheck, WheelFault
from opwheel.matrix.build import SmokeSettings
from opwheel.model.evidence import Check, Device, GpuRun, Proof, Status
from opwheel.model.platform import Platform
from opwheel.redact import redact
from opwheel.smoke.environment import CleanEnvironment
from opwheel.smoke.probe.variables import smoke_variables
from opwheel.smoke.probe_archive import write_probe

_SHOWN_LINES, _SHOWN_WIDTH = 200, 400
# The parts of the cache that a smoke test runs from. A wheel that needs any other has a path of its build baked in.
_IN_USE = {"smoke", SCRATCH, "bytecode", "pythons", "uv"}


@dataclass(frozen=True)
class SmokeTest:
    wheel: Path
    framework: str
    settings: SmokeSettings
    script: Path | None = None
    gpu: bool = False
    optional: tuple[str, ...] = ()
    toolkit: str | None = None  # whose stub can stand in for a missing driver
    variant: str | None = None  # the one to try, if the wheel is a merged one

    @property
    def check(self) -> Check:
        return "smoke" if self.script else "load"

    @property
    def device(self) -> Device:
        return "gpu" if self.gpu else "cpu"

    @property
    def leaves_script_to_gpu(self) -> bool:
        return self.settings.gpu_only and not self.script


@dataclass(frozen=True)
class SmokeResult:
    status: Status
    problem: str | None = None
    ran_on: Proof | None = None  # None if there was no script to call the op
    framework_version: str | None = None
    gpu: GpuRun | None = None
    deferred: tuple[str, ...] = ()  # modules that need a GPU
    output: str = ""  # the end of what a failed run printed. It may hold a secret, so it is shown and never stored
    imported: tuple[str, ...] = ()

    def check_of(self, test: SmokeTest) -> Check:
        """Return the check that was made. A script that had to be left to the GPU has not called the op."""
        return "load" if self.status == "ok" and self.ran_on is None else test.check

    def details_of(self, test: SmokeTest) -> dict[str, Any]:
        """Return what the evidence keeps of this run beside its outcome, as fields of a CheckRun."""
        modules = {"imported": self.imported, "deferred": self.deferred}
        return {"gpu": self.gpu, "gpu_only": test.leaves_script_to_gpu, **modules}

    def raise_unless_ok(self) -> None:
        """The error's excerpt is what the run printed."""
        if self.status != "ok":
            kind = WheelFault if self.status == "failed" else CannotCheck
            raise kind(f"smoke: {self.problem}", self.output)


def run_in_existing(test: SmokeTest, python: Path, store: Store, log: Path) -> SmokeResult:
    """Run the test with this Python, and leave its environment untouched."""
    return result_of(_run_probe(test, [python, "-I", "-B"], [], store, log))


def run_in_clean(test: SmokeTest, environment: CleanEnvironment) -> SmokeResult:
    """Install and test the wheel. It must import with its own requirements alone, before the script's are added."""
    store, log = environment.store, environment.log
    python: list[str | Path] = [environment.python, "-I"]
    environment.install(test.wheel)
    has_halves = bool(test.script and test.settings.requires)
    options = ["--installed", "--disposable", f"--bytecode={environment.bytecode}"]
    half = ["--half=load"] if has_halves else []
    report = _run_probe(test, python, [*options, *half], store, log)
    if report.get("needs_driver") and test.toolkit and Platform.host().system == "linux":
        process.note(log, "this machine has no NVIDIA driver; trying again with the toolkit's stub of it")
        stub = provision_toolkit(store, test.toolkit).home / "lib64" / "stubs" / "libcuda.so"
        # A copy, since the toolkit is hidden from the wheel.
        options.append(f"--driver-stub={shutil.copy(stub, environment.python.parent)}")
        report = _run_probe(test, python, [*options, *half], store, log)
    if has_halves and report["status"] == "ok":
        undeclared = environment.add_for_script(test.wheel, test.settings.requires)
        options += [f"--undeclared={module}" for module in undeclared]
        options += [f"--gpu-import={module}" for module in report["deferred"]]
        report |= _run_probe(test, python, [*options, "--half=script"], store, log)
    return result_of(report)


def _run_probe(
    test: SmokeTest, python: Sequence[str | Path], options: list[str], store: Store, log: Path
) -> dict[str, Any]:
    cache = store.cache
    with cache.scratch() as folder:
        write_probe(folder / "probe.py")
        command = [*python, folder / "probe.py", test.wheel.resolve(), *probe_options(test), *options]
        command += [*hiding_options(cache, Path(python[0])), "--report", folder / "report"]
        if test.script:
            command.append(f"--script={test.script.resolve()}")
        variables = smoke_variables(test.settings.environment_pass)
        variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(folder))
        # The log gets the command but not its output, since CI uploads logs.
        process.note(log, f"$ {shlex.join(map(str, command))}")
        finished = process.run(command, env=variables, cwd=folder)  # it times each of its steps
        # Files that were cut short fail in every way, and none of that is the wheel's fault.
        if not finished.ok and is_nearly_full(folder):
            raise CannotCheck("the disk is full; see `opwheel cache`")
        report = {"status": "unchecked", "problem": f"the probe did not finish (exit code {finished.returncode})"}
        if (folder / "report").exists() and (folder / "report").stat().st_size:
            report = json.loads((folder / "report").read_bytes())
    if report["status"] == "ok":
        return report
    process.note(log, f"{report['problem']}\nWhat it printed is shown on the terminal, and kept in no file.")
    return report | {"output": shown_output(finished.output, report.get("detail"))}


def hiding_options(cache: Cache, python: Path = Path()) -> list[str]:
    """Return the probe's options that hide the cache from the wheel, except for the part that this Python lies in."""
    folders = [cache.root / kind for kind in sorted(KINDS.keys() - _IN_USE)]
    return [f"--hide={folder}" for folder in folders if folder.is_dir() and not python.is_relative_to(folder)]


def shown_output(output: str, detail: str | None) -> str:
    """Return the end of the output, and the cause if it is not in there: a script may swallow what its tests print."""
    lines = [line[:_SHOWN_WIDTH] for line in output.splitlines()[-_SHOWN_LINES:]]
    if detail and not any(detail in line for line in lines):
        lines.append(redact(detail))
    return "\n".join(lines)


def probe_options(test: SmokeTest) -> list[str]:
    settings = test.settings
    arguments = [f"--framework={test.framework}", f"--timeout={settings.timeout}"]
    arguments += [f"--optional={glob}" for glob in test.optional]
    arguments += [f"--system-library={glob}" for glob in settings.system_libraries]
    arguments += [f"--gpu-import={module}" for module in settings.gpu_imports]
    arguments += [f"--environment-pass={glob}" for glob in settings.environment_pass]
    if settings.imports is not None:
        arguments += [f"--import={module}" for module in settings.imports or [""]]
    if test.variant:
        arguments.append(f"--variant={test.variant}")
    if test.gpu:
        arguments.append("--gpu")
    return arguments


def result_of(report: dict[str, Any]) -> SmokeResult:
    version, ran_on = report.get("framework_version"), report.get("ran_on")
    gpu = GpuRun(**report["gpu"], framework_version=version or "") if ran_on == "gpu" else None
    deferred = tuple(dict.fromkeys(report.get("deferred", ())))
    output, imported = report.get("output", ""), tuple(report.get("imported", ()))
    return SmokeResult(report["status"], report["problem"], ran_on, version, gpu, deferred, output, imported)
