"""Runs the probe with some environment's Python, and reads its report."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel import process
from opwheel.cuda import provision_toolkit
from opwheel.errors import CannotCheck
from opwheel.frameworks import FRAMEWORKS
from opwheel.model.evidence import Check, Device, GpuRun, Proof, Status
from opwheel.model.platform import Platform
from opwheel.runtime import probe
from opwheel.runtime.pasting import pasted, source_of
from opwheel.store import Store
from opwheel.store.cache import is_nearly_full

_STEPS = 3


@dataclass(frozen=True)
class Trial:
    wheel: Path
    framework: str
    script: Path | None = None
    gpu: bool = False
    optional: tuple[str, ...] = ()
    timeout: float = 600
    toolkit: str | None = None  # whose stub can stand in for a missing driver

    @property
    def check(self) -> Check:
        return "smoke" if self.script else "load"

    @property
    def device(self) -> Device:
        return "gpu" if self.gpu else "cpu"


@dataclass(frozen=True)
class Outcome:
    status: Status
    problem: str | None = None
    ran_on: Proof | None = None  # None if there was no script to call the op
    framework_version: str | None = None
    gpu: GpuRun | None = None


def probe_source() -> str:
    """The probe as one file that can be copied to any machine."""
    parts = [framework.part("probe_part").read_text(encoding="utf-8") for framework in FRAMEWORKS.values()]
    return pasted(f'"""{probe.__doc__}"""\n', [source_of("gpus"), source_of("optional"), *parts, source_of("probe")])


def run_probe(trial: Trial, python: Path, store: Store, log: Path, bytecode: Path | None = None) -> Outcome:
    """`bytecode` is given for a clean environment that the wheel is installed in. Any other is left untouched."""
    with store.cache.scratch() as folder:
        (folder / "probe.py").write_text(probe_source(), encoding="utf-8")
        flags = ["-X", f"pycache_prefix={bytecode}"] if bytecode else ["-B"]
        command: list[str | Path] = [python, "-I", *flags, folder / "probe.py", trial.wheel.resolve()]
        command += ["--report", folder / "report"]
        command += [f"--framework={trial.framework}", f"--timeout={trial.timeout}"]
        command += [f"--optional={glob}" for glob in trial.optional]
        command += ["--installed"] if bytecode else []
        command += ["--gpu"] if trial.gpu else []
        command += [f"--script={trial.script.resolve()}"] if trial.script else []
        environment = {**os.environ, "TMPDIR": str(folder), "TMP": str(folder), "TEMP": str(folder)}

        def attempt(*more: str) -> dict[str, Any]:
            limit = trial.timeout * _STEPS + 60
            finished = process.run([*command, *more], env=environment, cwd=folder, log=log, timeout=limit)
            # Files that were cut short fail in every way, and none of that is the wheel's fault.
            if not finished.ok and is_nearly_full(folder):
                raise CannotCheck("the disk is full; see `opwheel cache`")
            if not (folder / "report").exists() or not (folder / "report").stat().st_size:
                return {"status": "unchecked", "problem": f"the probe did not finish: {finished.tail(1)}"}
            return dict(json.loads((folder / "report").read_bytes()))

        report = attempt()
        if report.get("needs_driver") and trial.toolkit and bytecode and Platform.host().system == "linux":
            process.note(log, "this machine has no NVIDIA driver; trying again with the toolkit's stub of it")
            toolkit = provision_toolkit(store, trial.toolkit)
            report = attempt(f"--driver-stub={toolkit.home / 'lib64' / 'stubs' / 'libcuda.so'}")
    return _outcome(report)


def _outcome(report: dict[str, Any]) -> Outcome:
    version, ran_on = report.get("framework_version"), report.get("ran_on")
    gpu = GpuRun(**report["gpu"], framework_version=version) if version and ran_on == "gpu" else None
    return Outcome(report["status"], report["problem"], ran_on, version, gpu)
