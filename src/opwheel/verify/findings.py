"""A broken rule, and the verdict on a wheel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["error", "warning"]

LINK_CODES = ("missing-library", "missing-symbol")
_EXAMPLES = 5


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    file: str  # a path inside site-packages, or the wheel's name
    message: str
    remedy: str
    waived: str | None = None  # the waiver's reason
    evidence: tuple[str, ...] = ()  # exact names, such as mangled symbols
    brief: str | None = None  # the message with a long list cut down to examples
    concerns_framework: bool = False  # another version or build of the framework might cure it
    is_in_alternative: bool = False  # a binary for another version, which is not the one picked

    @classmethod
    def listing(
        cls, code: str, severity: Severity, file: str, lead: str, names: Sequence[str], remedy: str
    ) -> "Finding":
        """One finding for any number of like faults."""
        more = f" and {len(names) - _EXAMPLES:,} more" if len(names) > _EXAMPLES else ""
        brief = f"{lead}: {'; '.join(names[:_EXAMPLES])}{more}"
        return cls(code, severity, file, f"{lead}: {'; '.join(names)}", remedy, evidence=tuple(names), brief=brief)

    @property
    def blocks(self) -> bool:
        return self.severity == "error" and self.waived is None

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "file": self.file,
            "message": self.message,
            "remedy": self.remedy,
            "waived": self.waived,
            "evidence": list(self.evidence),
        }


@dataclass(frozen=True)
class GpuSupport:
    """Compute capabilities are written like `8.0` or `9.0a`."""

    machine_code: tuple[str, ...]
    ptx: tuple[str, ...]
    runs_on: tuple[str, ...]  # without compiling PTX
    runs_through_ptx: tuple[str, ...]
    driver: str | None  # the oldest driver for the machine code
    ptx_cuda: str | None  # the CUDA that a driver must know to compile the PTX
    ptx_driver: str | None  # the oldest such driver


@dataclass(frozen=True)
class Result:
    wheel: str  # file name
    against: str | None  # the framework wheel's file name; None if the wheel uses no framework
    links: bool
    findings: tuple[Finding, ...]
    target: str = ""
    gpu: GpuSupport | None = None

    @property
    def ok(self) -> bool:
        return not any(finding.blocks for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {
            "wheel": self.wheel,
            "against": self.against,
            "target": self.target,
            "links": self.links,
            "ok": self.ok,
            "gpu": self.gpu and vars(self.gpu),
            "findings": [finding.to_json() for finding in self.findings],
        }
