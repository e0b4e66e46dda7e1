"""What doctor found: each problem, with the kind of change that would fix it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from opwheel import __version__
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import InstalledProvider
from opwheel.doctor.facts.locks import Lock
from opwheel.frameworks import Installed
from opwheel.install.environment import Environment
from opwheel.verify import Finding, GpuSupport


@dataclass(frozen=True)
class Unset:
    variables: tuple[str, ...]


@dataclass(frozen=True)
class SetVariable:
    name: str
    value: str


@dataclass(frozen=True)
class Link:
    """Replace one copy of a library by a link to another."""

    copy: Path
    original: Path
    is_tried: bool = True


@dataclass(frozen=True)
class FreeLock:
    lock: Lock


@dataclass(frozen=True)
class Reinstall:
    project: str


@dataclass(frozen=True)
class Install:
    requirements: tuple[Requirement, ...]


@dataclass(frozen=True)
class ChangeWheel:
    """Install another wheel of the package or, if that may help, of its framework."""

    analysis: PackageAnalysis
    framework_too: bool


@dataclass(frozen=True)
class GetBinary:
    """Install a wheel that has the package's native code, or build one."""

    analysis: PackageAnalysis
    needs: str  # for the build, in words
    toolkit: Path | None  # the CUDA toolkit on this machine, if the build needs one


@dataclass(frozen=True)
class MatchBindings:
    """Replace one of two packages by a build that has the ABI tag of the other."""

    changes: tuple[tuple[PackageAnalysis, str], ...]  # each with the tag that it would need


@dataclass(frozen=True)
class KeepOne:
    editions: tuple[InstalledProvider, ...]  # the preferred one first


ShellAction = Unset | SetVariable | Link | FreeLock
Action = ShellAction | Reinstall | Install | ChangeWheel | GetBinary | MatchBindings | KeepOne


@dataclass(frozen=True)
class Problem:
    finding: Finding
    action: Action | None = None


@dataclass(frozen=True)
class Diagnosis:
    package: str
    version: str
    binaries: tuple[str, ...]
    environment: Environment
    framework: Installed | None
    built_for: str | None  # from its build record, or else its requirement
    cuda_libraries: dict[str, str | None]  # each that its binaries need: where it is, if anywhere
    gpu: GpuSupport | None
    links: bool
    attempt: ImportAttempt | None  # None if nothing was imported
    problems: tuple[Problem, ...]  # the cause first
    loaded_twice: tuple[tuple[Path, ...], ...] = ()  # the copies of each such library, if the import crashed

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(problem.finding for problem in self.problems)

    @property
    def cause(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.blocks), None)

    def to_json(self, fixes: Sequence[str]) -> dict[str, Any]:
        environment, framework, machine = self.environment, self.framework, self.environment.machine
        return {
            "format": 1,
            "opwheel": __version__,
            "package": self.package,
            "version": self.version,
            "built_for": self.built_for,
            "binaries": self.binaries,
            "python": str(environment.python),
            "executable": str(environment.executable),
            "os": environment.platform.name,
            "framework": framework
            and {"name": framework.distribution, "version": str(framework.version), "cuda": framework.cuda},
            "cuda_libraries": self.cuda_libraries,
            "driver": machine.driver,
            "gpus": [{"name": device.name, "capability": device.capability} for device in machine.gpus],
            "gpu": self.gpu and vars(self.gpu),
            "links": self.links,
            "import": self.attempt and self.attempt.to_json(),
            "loaded_twice": [list(map(str, copies)) for copies in self.loaded_twice],
            "ok": self.cause is None,
            "cause": self.cause and self.cause.to_json(),
            "fixes": fixes,
            "findings": [finding.to_json() for finding in self.findings],
        }
