"""Describes a user's Python environment from its files. No framework is imported, here or in the environment."""

import importlib.metadata
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from opwheel import process
from opwheel.cuda.devices import GpuMachine, describe_machine
from opwheel.errors import CannotCheck, UsageError
from opwheel.formats.merged import MergedRecord, MergedVariant
from opwheel.frameworks import FRAMEWORKS, Installed
from opwheel.model.fit import Installation, Misfit, fit
from opwheel.model.platform import Platform, Python, Target
from opwheel.model.serves import Serves
from opwheel.portable.variants import VARIANT_VARIABLE
from opwheel.wheel.metadata import Metadata

_MARK = "opwheel-environment "
_QUERY = f"""
import sys
sys.path = [entry for entry in sys.path if entry]  # a json.py in the working folder is not the one meant
import os
if sys.flags.no_site:
    import site
    site.exec = site.execsitecustomize = site.execusercustomize = lambda *_: None
    site.main()
path, given = sys.path, os.environ.get("PYTHONPATH", "").split(os.pathsep)
sys.path = [entry for entry in path if entry not in map(os.path.abspath, given)]
import json, platform, sysconfig
try:
    libc = os.confstr("CS_GNU_LIBC_VERSION")
except (AttributeError, OSError, ValueError):
    libc = None
print("\\n{_MARK}" + json.dumps(dict(
    version=platform.python_version(), free_threaded=bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    system=sys.platform, build=sysconfig.get_platform(), machine=platform.machine(),
    libc=libc, macos=platform.mac_ver()[0], path=path, user_site=getattr(sys.modules.get("site"), "USER_SITE", None),
)))
"""


@dataclass(frozen=True)
class Environment:
    executable: Path
    target: Target
    glibc: tuple[int, int] | None = None  # None off Linux, and on musl
    macos: tuple[int, int] | None = None
    sites: tuple[Path, ...] = ()  # the folders that it imports installed packages from, in order
    distributions: Mapping[str, importlib.metadata.Distribution] = field(default_factory=dict)  # by canonical name
    frameworks: Mapping[str, Installed] = field(default_factory=dict)
    machine: GpuMachine = field(default_factory=GpuMachine)
    path: tuple[Path, ...] = ()  # sys.path, without the working folder
    user_site: Path | None = None  # if it is on that path

    @property
    def python(self) -> Python:
        return self.target.python

    @property
    def platform(self) -> Platform:
        return self.target.platform

    def installation(self, serves: Serves) -> Installation:
        """Return the facts that decide whether this wheel fits."""
        gpus = tuple(gpu.sm for gpu in self.machine.gpus)
        here = Installation(self.target, self.glibc, self.macos, gpus=gpus, driver_cuda=self.machine.driver_cuda)
        framework = self.frameworks.get(serves.framework or "")
        if framework is None:
            return here
        # Reading the ABI takes a search through a library, so it waits for a wheel that states one.
        abi = None if serves.cxx11_abi is None else FRAMEWORKS[framework.framework].cxx11_abi(framework.site)
        return replace(here, framework_version=framework.version, framework_cuda=framework.cuda, cxx11_abi=abi)

    def misfits(self, serves: Serves) -> list[Misfit]:
        return fit(serves, self.installation(serves))

    def variant_of(self, merged: MergedRecord) -> MergedVariant | None:
        """Return the variant of a merged wheel that an import takes here, or None if it is refused."""
        serves = merged.variants[0].record.serves(frozenset())
        if serves.framework is None:
            return merged.variants[0]
        here = self.installation(serves)
        if here.framework_version is None:
            return None
        wanted = os.environ.get(VARIANT_VARIABLE)
        return merged.choose(str(here.framework_version), here.framework_cuda, here.cxx11_abi, wanted)

    def __str__(self) -> str:
        system = self.platform.name
        if release := self.glibc or self.macos:
            system += f" ({'glibc' if self.glibc else 'macOS'} {release[0]}.{release[1]})"
        frameworks = ", ".join(map(str, self.frameworks.values())) or "no framework"
        return f"Python {self.python} on {system}; {frameworks}; {self.machine}"


def describe_environment(python: Path | None = None, *, runs_its_code: bool = True) -> Environment:
    """`python` is an interpreter, its name on PATH, or an environment's folder. None means the active environment.

    Its code is what Python runs as it starts: sitecustomize, and the imports in .pth files.
    """
    executable = _interpreter(python) if python else active_python()
    facts = ask_interpreter(executable, runs_its_code)
    target = Target(_platform(facts), Python(int(facts["version"].split(".")[1]), facts["free_threaded"]))
    path = [Path(entry).absolute() for entry in facts["path"]]
    sites, distributions = _installed(path)
    frameworks = {name: framework.installed(distributions, sites, target) for name, framework in FRAMEWORKS.items()}
    return Environment(
        executable,
        target,
        glibc=_release(facts["libc"]),
        macos=_release(facts["macos"]),
        sites=sites,
        distributions=distributions,
        frameworks={name: installed for name, installed in frameworks.items() if installed},
        machine=describe_machine(),
        path=tuple(path),
        user_site=Path(facts["user_site"]) if facts["user_site"] in facts["path"] else None,
    )


def ask_interpreter(executable: Path, runs_its_code: bool) -> dict[str, Any]:
    if not shutil.which(str(executable)):
        raise UsageError(f"{executable} is not a working Python 3: it is not a program")
    # Without the variable, a Python built for an old SDK reports every macOS as 10.16.
    variables = {**os.environ, "SYSTEM_VERSION_COMPAT": "0"}
    answer = process.run([executable, "-B" if runs_its_code else "-BS", "-c", _QUERY], env=variables, timeout=120)
    if answer.timed_out:
        raise CannotCheck(f"{executable} did not answer in two minutes")
    found = re.search(rf"^{_MARK}(.*)$", answer.output, re.MULTILINE)
    facts: dict[str, Any] = json.loads(found[1]) if found else {}
    if not facts.get("version", "").startswith("3."):
        raise UsageError(f"{executable} is not a working Python 3\n{answer.tail(5)}".strip())
    return facts


def active_python() -> Path:
    """Return the activated virtual or conda environment, otherwise the first Python on PATH."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        python = _python_in(Path(os.environ[variable])) if os.environ.get(variable) else None
        if python:
            return python
    programs = (shutil.which(name, path=folder) for folder in os.get_exec_path() for name in ("python", "python3"))
    on_path = [Path(program).absolute() for program in programs if program]
    if not on_path:
        raise UsageError("no environment is active and no Python is on PATH; name one with --env")
    return next((python for python in on_path if not _only_holds_opwheel(python)), on_path[0])


def _only_holds_opwheel(python: Path) -> bool:
    """uvx puts the environment that it made for opwheel first on PATH. With a framework in it, it is the user's."""
    if sys.prefix == sys.base_prefix or python.parent.parent.resolve() != Path(sys.prefix).resolve():
        return False
    names = (name for framework in FRAMEWORKS.values() for name in framework.distributions)
    return not any(next(iter(importlib.metadata.distributions(name=name)), None) for name in names)


def _interpreter(given: Path) -> Path:
    # Never resolved: through its link, a virtual environment's python would become the base interpreter.
    path = given.expanduser().absolute()
    if path.is_file():
        return path
    found = _python_in(path) or shutil.which(str(given))
    if not found:
        raise UsageError(f"{given} is neither a Python nor the folder of an environment")
    return Path(found).absolute()


def _python_in(prefix: Path) -> Path | None:
    places = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
    return next((prefix.absolute() / place for place in places if (prefix / place).is_file()), None)


def _platform(facts: Mapping[str, str]) -> Platform:
    if facts["system"] == "win32":
        # `machine` names the hardware, but an emulated interpreter takes the wheels of its own kind.
        return Platform("windows", facts["build"].partition("-")[2] or "x86")
    return Platform("macos" if facts["system"] == "darwin" else "linux", facts["machine"])


def _release(text: str | None) -> tuple[int, int] | None:
    found = re.search(r"(\d+)(?:\.(\d+))?", text or "")
    return (int(found[1]), int(found[2] or 0)) if found else None


def _installed(path: list[Path]) -> tuple[tuple[Path, ...], dict[str, importlib.metadata.Distribution]]:
    """Return the folders with installed packages, and for each name the distribution that an import would find."""
    sites, distributions = [], dict[str, importlib.metadata.Distribution]()
    for folder in dict.fromkeys(path):
        here = list(importlib.metadata.distributions(path=[str(folder)]))
        if here or folder.name in ("site-packages", "dist-packages"):
            sites.append(folder)
        for distribution in here:
            # An interrupted uninstall leaves a folder with no METADATA.
            name = Metadata.of_installed(distribution).name
            if name:
                distributions.setdefault(canonicalize_name(name), distribution)
    return tuple(sites), distributions
