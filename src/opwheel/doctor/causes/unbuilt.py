"""A package whose native code was left out of its build."""

import re
from collections.abc import Iterator
from pathlib import Path

from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.expected_binaries import Expected
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.remedies.advice import local_toolkit, with_advice
from opwheel.doctor.report import Problem
from opwheel.portable.modules import module_name
from opwheel.verify import Finding
from opwheel.verify.findings import Severity

_FOR_A_DEVICE = re.compile(r"(?i)cu|gpu|nccl|rocm|hip|mps|metal|xpu|npu|avx|neon")
_NOT_COMPILED = "it holds no binary, so that was not compiled"


def unbuilt(analysis: PackageAnalysis, attempt: ImportAttempt | None) -> Iterator[Problem]:
    """It is an error if the package has no other way to do that work, and otherwise a note."""
    if not _is_as_built(analysis):
        return
    missed = list(analysis.native_code.missed_by(attempt)) if attempt else []
    if analysis.package.contents.slices:
        yield from _beside_other_binaries(analysis, missed)
    else:
        yield from _without_binaries(analysis, missed)
        yield from _without_nvcc(analysis, attempt)


def _without_binaries(analysis: PackageAnalysis, missed: list[Expected]) -> Iterator[Problem]:
    code, source = analysis.native_code, analysis.package.contents.source
    own = [each for each in missed if each.is_surely_own]
    expected = own or ([] if code.compiles_them else list(code.in_its_imports()))
    needed = [each for each in expected if not each.is_optional]
    if needed:
        yield _problem(analysis, "error", f"{_asks(needed[0])}: {_NOT_COMPILED}")
    elif expected and (own or code.kernel_sources):
        yield _problem(analysis, "warning", f"{_asks(expected[0])}, and can do without it")
    elif code.kernel_sources and not code.compiles_them:
        is_used = code.calls_its_ops or source.loads_ops or "cdll" in source.loading_text
        message = f"has kernel sources, such as {code.kernel_sources[0]}, but holds no binary: they were not compiled"
        yield _problem(analysis, "error" if is_used else "warning", message)
    elif missed and not source.loads_ops:
        yield _problem(analysis, "warning", f"{_asks(missed[0])}, and goes on without it")


def _without_nvcc(analysis: PackageAnalysis, attempt: ImportAttempt | None) -> Iterator[Problem]:
    code = analysis.native_code
    may_matter = analysis.environment.machine.gpus or (attempt and attempt.output.strip())
    has_cuda_sources = any(path.endswith(".cu") for path in code.kernel_sources)
    if may_matter and has_cuda_sources and code.compiles_them and not local_toolkit():
        yield _problem(analysis, "warning", "holds no binary, and compiles its kernels here; nvcc is not found")


def _beside_other_binaries(analysis: PackageAnalysis, missed: list[Expected]) -> Iterator[Problem]:
    """A build may well leave out the module for a device, or one that nothing calls."""
    present = set(map(module_name, analysis.package.contents.slices))  # such as one for another Python
    absent = [each for each in missed if each.name not in present and not each.is_optional]
    called = [each for each in absent if analysis.native_code.calls(each.name, each.path)]
    needed = [each for each in called if not _FOR_A_DEVICE.search(each.name.rpartition(".")[2])]
    for each in (needed or called)[:1]:
        yield _problem(analysis, "error" if needed else "warning", f"{_asks(each)}, and goes on without it")


def behind_failure(analysis: PackageAnalysis, failure: ImportAttempt) -> Iterator[Problem]:
    """Report a binary that the package never had, if the error names it or comes from the file that asks for it."""
    if not _is_as_built(analysis) or analysis.package.contents.slices:
        return
    for expected in analysis.native_code.missed_by(failure):
        name = Path(expected.name).name if Path(expected.name).is_absolute() else expected.name.rpartition(".")[2]
        is_raised_there = [file for file, _ in failure.frames[:1]] == [analysis.installed.locate(expected.path)]
        if re.search(rf"\b{re.escape(name)}\b", failure.text) or (is_raised_there and not expected.is_optional):
            yield _problem(analysis, "error", f"{_asks(expected)}: {_NOT_COMPILED}")


def _is_as_built(analysis: PackageAnalysis) -> bool:
    """Whether all the binaries that its build made have been read."""
    if analysis.is_framework or analysis.is_refused or analysis.package.contents.unreadable:
        return False
    return all(finding.code != "missing-binary" for finding in analysis.findings)


def _asks(expected: Expected) -> str:
    return f"has no {expected.name}, which {expected.path} asks for at line {expected.line}"


def _problem(analysis: PackageAnalysis, severity: Severity, message: str) -> Problem:
    return with_advice(Finding("no-binary", severity, analysis.package.contents.label, message), analysis)
