"""A package whose native code was left out of its build."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from opwheel.cuda import CPU
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.expected_binaries import Expected, NativeCode
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import Distributions
from opwheel.doctor.report import GetBinary, Problem
from opwheel.portable.modules import module_name
from opwheel.verify import Finding
from opwheel.verify.findings import Severity

_FOR_A_DEVICE = re.compile(r"(?i)cu|gpu|nccl|rocm|hip|mps|metal|xpu|npu|avx|neon")
_NOT_COMPILED = "it holds no binary, so that was not compiled"


def unbuilt(
    analysis: PackageAnalysis, attempt: ImportAttempt | None, distributions: Distributions
) -> Iterator[Problem]:
    """It is an error if the package has no other way to do that work, and otherwise a note."""
    installed, contents = analysis.installed, analysis.package.contents
    if analysis.is_framework or analysis.is_refused or _is_damaged(analysis):
        return
    code = NativeCode(installed, distributions)
    missed = list(code.missed_by(attempt)) if attempt else []
    if contents.slices:
        yield from _beside_other_binaries(analysis, code, missed)
        return

    expected = missed or ([] if code.compiles_them else list(code.in_its_imports()))
    needed = [each for each in expected if not each.is_optional]
    sources = code.kernel_sources
    if needed:
        yield _problem(analysis, code, "error", f"{_asks(needed[0])}: {_NOT_COMPILED}")
    elif expected and (sources or missed):
        yield _problem(analysis, code, "warning", f"{_asks(expected[0])}, and can do without it")
    elif sources and not code.compiles_them:
        is_used = code.calls_its_ops or contents.source.loads_ops or "cdll" in contents.source.loading_text
        message = f"has kernel sources, such as {sources[0]}, but holds no binary: they were not compiled"
        yield _problem(analysis, code, "error" if is_used else "warning", message)
    elif code.compiles_them and (sources or contents.source.loads_ops):
        has_reason = analysis.environment.machine.gpus or (attempt and attempt.output.strip())
        lacks_nvcc = any(path.endswith(".cu") for path in sources) and has_reason and not _toolkit()
        if lacks_nvcc or contents.source.loads_ops:  # which would otherwise count as a compile that was skipped
            message = "holds no binary, and compiles its kernels here" + ("; nvcc is not found" * bool(lacks_nvcc))
            yield _problem(analysis, code, "warning", message)


def _beside_other_binaries(analysis: PackageAnalysis, code: NativeCode, missed: list[Expected]) -> Iterator[Problem]:
    """A build may well leave out the module for a device, or one that nothing calls."""
    present = set(map(module_name, analysis.package.contents.slices))  # such as one for another Python
    called = [each for each in missed if each.name not in present and not each.is_optional and code.calls(each)]
    needed = [each for each in called if not _FOR_A_DEVICE.search(each.name.rpartition(".")[2])]
    for each in (needed or called)[:1]:
        yield _problem(analysis, code, "error" if needed else "warning", f"{_asks(each)}, and goes on without it")


def behind_failure(
    analysis: PackageAnalysis, failure: ImportAttempt, distributions: Distributions
) -> Iterator[Problem]:
    """Report a binary that the package never had, if the error names it or comes from the file that asks for it."""
    if analysis.is_framework or analysis.is_refused or analysis.package.contents.slices or _is_damaged(analysis):
        return
    code = NativeCode(analysis.installed, distributions)
    for expected in code.missed_by(failure):
        name = Path(expected.name).name if Path(expected.name).is_absolute() else expected.name.rpartition(".")[2]
        is_raised_there = [file for file, _ in failure.frames[:1]] == [analysis.installed.locate(expected.path)]
        if re.search(rf"\b{re.escape(name)}\b", failure.text) or (is_raised_there and not expected.is_optional):
            yield _problem(analysis, code, "error", f"{_asks(expected)}: {_NOT_COMPILED}")


def _is_damaged(analysis: PackageAnalysis) -> bool:
    has_lost_some = any(finding.code == "missing-binary" for finding in analysis.findings)
    return has_lost_some or bool(analysis.package.contents.unreadable)


def _asks(expected: Expected) -> str:
    return f"has no {expected.name}, which {expected.path} asks for at line {expected.line}"


def _problem(analysis: PackageAnalysis, code: NativeCode, severity: Severity, message: str) -> Problem:
    framework, needs, toolkit = analysis.framework, "a C++ compiler", None
    cuda = framework.cuda if framework and framework.cuda != CPU else None
    if any(path.endswith(".cu") for path in code.kernel_sources) or (cuda and not code.kernel_sources):
        needs += f" and the toolkit of CUDA{f' {cuda}' if cuda else ''}, with CUDA_HOME set to it"
        toolkit = _toolkit()
    remedy = f"Install a wheel of {analysis.package.name} that has the binary, or build one, which needs {needs}."
    finding = Finding("no-binary", severity, analysis.package.contents.label, message, remedy)
    return Problem(finding, GetBinary(analysis, needs, toolkit))


def _toolkit() -> Path | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [*(str(Path(home, "bin")) for home in homes if home), *os.get_exec_path(), "/usr/local/cuda/bin"]
    nvcc = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(nvcc).absolute().parents[1] if nvcc else None
