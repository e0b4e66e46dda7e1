"""One trial on the GPU machine: a clean environment from the listed files, and the probe in it."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel.smoke.probe.environment import modules_by_project, undeclared_modules
from opwheel.smoke.probe.errors import CannotCheck
from opwheel.smoke.probe.remote.cache import File, RemoteCache, sha256_of
from opwheel.smoke.probe.session import AWKWARD_NAME
from opwheel.smoke.probe.steps import ZIPAPP, run_captured

NEARLY_FULL = 50_000_000  # bytes free
PYTHON_TIMEOUT = 60  # seconds
# Prints a name like 3.13t-x86_64.
NAME_OF_PYTHON = """
import platform, sys, sysconfig
assert platform.python_implementation() == "CPython"
suffix = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print("%d.%d%s-%s" % (*sys.version_info[:2], suffix, platform.machine()))
"""


def name_of(python: str | Path, folder: Path) -> str | None:
    """Return the name of a Python, or None if it does not work."""
    try:
        code, output = run_captured(
            [str(python), "-I", "-B", "-c", NAME_OF_PYTHON], {**os.environ}, folder, PYTHON_TIMEOUT
        )
    except OSError:
        return None
    return output.decode(errors="replace").strip().rpartition("\n")[2] if code == 0 else None


def find_python(name: str, cache: RemoteCache) -> str | None:
    version = name.partition("-")[0]
    candidates = [sys.executable, shutil.which(f"python{version}"), str(cache.python_of(name))]
    return next((each for each in candidates if each and name_of(each, cache.work) == name), None)


@dataclass(frozen=True)
class Trial:
    order: dict[str, Any]  # this trial's part of the bundle's job
    cache: RemoteCache
    timeout: float

    def run(self, base_python: str) -> dict[str, Any]:
        """Return the probe's report, with what was really tried."""
        with tempfile.TemporaryDirectory(dir=self.cache.work) as temporary:
            folder = Path(temporary)
            python = folder / AWKWARD_NAME / "bin" / "python"
            self._uv(folder, "venv", "--no-project", "--python", base_python, python.parents[1])
            report = self._install_and_probe(python, folder)
            # Files that were cut short fail in every way, and none of that is the wheel's fault.
            if report["status"] != "ok" and shutil.disk_usage(folder).free < NEARLY_FULL:
                raise CannotCheck("the GPU machine's disk is full")
            own = {kind: sha256_of(self._own(kind)) for kind in ("wheel", "script") if self.order[kind]}
            files = sorted(file["sha256"] for file in [*self.order["files"], *self.order["script_files"]])
            return {**report, "tried": {**own, "python": name_of(python, folder), "files": files}}

    def _install_and_probe(self, python: Path, folder: Path) -> dict[str, Any]:
        """The wheel must import with its own requirements alone, before the script's are added."""
        self._install(python, folder, self.order["files"], self._own("wheel"))
        if not self.order["script_files"]:
            return self._probe(python, folder)
        report = self._probe(python, folder, "--half=load")
        if report["status"] != "ok":
            return report
        declared = {*modules_by_project(python), *self.order["required"]}
        self._install(python, folder, self.order["script_files"])
        undeclared = [f"--undeclared={module}" for module in undeclared_modules(python, declared)]
        return {**report, **self._probe(python, folder, "--half=script", *undeclared)}

    def _own(self, kind: str) -> Path:
        return Path(self.cache.work, self.order[kind])

    def _install(self, python: Path, folder: Path, files: Sequence[File], *more: Path) -> None:
        self._uv(folder, "pip", "install", "--python", python, "--no-deps", *map(self.cache.path_of, files), *more)

    def _uv(self, folder: Path, *arguments: str | Path) -> None:
        program = self.cache.work / "uv"
        if not program.exists():
            with zipfile.ZipFile(self.cache.path_of(self.order["uv"])) as wheel:
                (member,) = [name for name in wheel.namelist() if name.endswith(".data/scripts/uv")]
                program.write_bytes(wheel.read(member))
            program.chmod(0o700)
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        # For this call only: nothing would prove later that the unpacked files are whole, and clusters purge old ones.
        variables["UV_CACHE_DIR"] = str(self.cache.work / "unpacked")
        command = [str(program), "--quiet", "--offline", "--no-config", *map(str, arguments)]
        code, output = run_captured(command, variables, folder, self.timeout)
        if code != 0:
            raise CannotCheck("the GPU machine cannot install the environment", output.decode(errors="replace"))

    def _probe(self, python: Path, folder: Path, *more: str) -> dict[str, Any]:
        answer = folder / "report"
        answer.write_bytes(b"")
        command = [str(python), "-I", str(ZIPAPP), str(self._own("wheel")), *self.order["options"], *more]
        command += ["--installed", "--disposable", f"--bytecode={folder / 'bytecode'}", f"--report={answer}"]
        if self.order["script"]:
            command.append(f"--script={self._own('script')}")
        variables = {**self.order["variables"], **os.environ}
        code, output = run_captured(command, variables, folder, None)  # it times each of its steps
        if not answer.stat().st_size:
            raise CannotCheck(f"the probe did not finish (exit code {code})", output.decode(errors="replace"))
        report: dict[str, Any] = json.loads(answer.read_bytes())
        return report if report["status"] == "ok" else {**report, "output": output.decode(errors="replace")}
