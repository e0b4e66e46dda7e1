"""A package's binaries that do not load, though its import succeeds: which are faults, and which it can do without."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from opwheel.doctor.causes.explain import after_failure
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.gpus import is_named_for_gpus
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.remedies.advice import with_advice
from opwheel.doctor.report import Problem
from opwheel.portable.libraries import is_cuda_library, is_driver
from opwheel.verify import Finding

# If the analysis still has these for a binary that has loaded, they show when a function is first called.
_SHOWN_LATER = ("missing-symbol", "cxx-abi-mismatch")
_WANTS_A_DEVICE = re.compile(r"(?i)\bno (\S+ ){0,2}(gpu|device|driver)|driver version")


def swallowed(analysis: PackageAnalysis, attempt: ImportAttempt) -> Iterator[Problem]:
    """Report the errors of its own binaries that the package caught."""
    failures = _own_failures(analysis, attempt)
    working = analysis.loaded - failures.keys() - analysis.package.bundled
    for path, failure in failures.items():
        known = _errors_of(path, analysis)
        is_optional = _is_optional(path, failure, working, analysis)
        for each in known:
            finding = replace(each, notes=(*each.notes, "the package caught that"))
            yield with_advice(finding.as_warning() if is_optional else finding, analysis)
        if known:
            continue
        if not is_optional:
            cause = next(after_failure(analysis, failure))
            if cause.finding.code != "import-fails":
                yield cause
        error = failure.error.strip().partition("\n")[0]
        message = f"does not load, and the package goes on: {error}"
        finding = Finding("not-loadable", "warning" if is_optional else "error", path, message)
        yield Problem(with_advice(finding, analysis).finding)


def in_its_files(analysis: PackageAnalysis, attempt: ImportAttempt) -> Iterator[Problem]:
    """Report what the files show, unless the import has disproved it or has run into it."""
    package, loaded = analysis.package, analysis.loaded
    has_loaded_its_own = bool(loaded - package.bundled)
    seems_pure = not package.contents.source.loads_ops and not attempt.output.strip()
    caught = _own_failures(analysis, attempt)
    for finding in analysis.findings:
        if finding.code == "broken-framework" or (finding.file in loaded and finding.code not in _SHOWN_LATER):
            continue
        if finding.blocks and finding.file in caught:
            continue
        is_unused = finding.file in package.binaries and finding.file not in loaded
        is_plugin = is_unused and has_loaded_its_own and not finding.concerns_framework
        is_for_a_gpu = is_unused and _is_for_an_absent_gpu(finding.file, analysis, has_loaded_its_own)
        if is_plugin or is_for_a_gpu or (finding.code == "no-binary" and seems_pure):
            finding = finding.as_warning()
        yield with_advice(finding, analysis)


def _own_failures(analysis: PackageAnalysis, attempt: ImportAttempt) -> dict[str, ImportAttempt]:
    paths = {os.path.realpath(analysis.installed.locate(path)): path for path in analysis.package.loadable}
    failures = {file: replace(attempt, failed=str(file), error=why, text=why) for file, why in attempt.load_errors}
    failures |= attempt.caught
    return {paths[real]: failure for file, failure in failures.items() if (real := os.path.realpath(file)) in paths}


def _is_optional(path: str, failure: ImportAttempt, working: set[str], analysis: PackageAnalysis) -> bool:
    """Whether it is for a device or a library that this machine need not have, or another version of it loaded."""
    if any(re.sub(r"\d+", "", path) == re.sub(r"\d+", "", other) for other in working):
        return True
    has_gpu = bool(analysis.environment.machine.gpus)
    lacking = _lacking(path, analysis)
    if not lacking:  # it may have started, and then refused for want of a device or of another package
        wants_a_device = not has_gpu and _WANTS_A_DEVICE.search(failure.error)
        return bool(wants_a_device or (working and failure.absent))
    if _is_for_an_absent_gpu(path, analysis, bool(working), analysis.native_code.falls_back(failure.frames)):
        return True
    is_of_the_framework = any(finding.concerns_framework for finding in _errors_of(path, analysis))
    is_for_this_gpu = has_gpu and any(map(_is_for_gpus, lacking))
    return bool(working) and not is_of_the_framework and not is_for_this_gpu


def _is_for_an_absent_gpu(path: str, analysis: PackageAnalysis, has_others: bool, falls_back: bool = False) -> bool:
    """A machine without a GPU has no driver, and needs CUDA's libraries only for a binary that has the CPU code too.

    `has_others` is whether other binaries of the package have loaded.
    """
    lacking = _lacking(path, analysis)
    if not any(map(_is_for_gpus, lacking)) or analysis.environment.machine.gpus:
        return False
    return all(map(is_driver, lacking)) or falls_back or (has_others and is_named_for_gpus(path))


def _is_for_gpus(library: str) -> bool:
    return is_driver(library) or is_cuda_library(library) or is_named_for_gpus(library)


def _lacking(path: str, analysis: PackageAnalysis) -> list[str]:
    errors = _errors_of(path, analysis)
    return [name for finding in errors if finding.code == "missing-library" for name in finding.evidence]


def _errors_of(path: str, analysis: PackageAnalysis) -> list[Finding]:
    return [finding for finding in analysis.findings if finding.file == path and finding.blocks]
