"""Errors of a package's own binaries that it caught, so that its import seems to work."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from opwheel.doctor.causes.explain import after_failure
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import Distributions
from opwheel.doctor.remedies.advice import with_advice
from opwheel.doctor.report import Problem
from opwheel.portable.libraries import is_cuda_library, is_driver
from opwheel.verify import Finding


def swallowed(analysis: PackageAnalysis, attempt: ImportAttempt, distributions: Distributions) -> Iterator[Problem]:
    paths = {_real(analysis.installed.locate(path)): path for path in analysis.package.loadable}
    failures = {file: replace(attempt, failed=str(file), error=why, text=why) for file, why in attempt.load_errors}
    failures |= attempt.caught
    own = {paths[_real(file)]: failure for file, failure in failures.items() if _real(file) in paths}
    working = analysis.loaded - own.keys() - analysis.package.bundled
    for path, failure in own.items():
        known = [finding for finding in analysis.findings if finding.file == path and finding.blocks]
        is_optional = _is_optional(path, failure, known, working, analysis)
        error = failure.error.strip().partition("\n")[0]
        if known:
            problem = with_advice(replace(known[0], notes=(*known[0].notes, "the package caught that")), analysis)
            yield replace(problem, finding=problem.finding.as_warning()) if is_optional else problem
            continue
        if not is_optional:
            cause = next(after_failure(analysis, failure, distributions))
            if cause.finding.code != "import-fails":
                yield cause
        message = f"does not load, and the package goes on: {error}"
        finding = Finding("not-loadable", "warning" if is_optional else "error", path, message)
        yield Problem(with_advice(finding, analysis).finding)


def _is_optional(
    path: str, failure: ImportAttempt, known: list[Finding], working: set[str], analysis: PackageAnalysis
) -> bool:
    """Whether it is for a device or a library that this machine need not have, or another version of it loaded."""
    if any(re.sub(r"\d+", "", path) == re.sub(r"\d+", "", other) for other in working):
        return True
    lacking = [name for finding in known if finding.code == "missing-library" for name in finding.evidence]
    has_gpu = bool(analysis.environment.machine.gpus)
    if lacking and all(map(is_driver, lacking)):
        return not has_gpu
    if lacking:
        is_needed = any(finding.concerns_framework for finding in known) or (
            has_gpu and any(map(is_cuda_library, lacking))
        )
        return bool(working) and not is_needed
    # A module may also start, and then refuse for want of a device or of another package.
    wants_a_device = not has_gpu and re.search(r"(?i)\bno (\S+ ){0,2}(gpu|device|driver)|driver version", failure.error)
    return bool(wants_a_device) or (bool(working) and failure.absent is not None)


def _real(file: Path) -> Path:
    return Path(os.path.realpath(file))
