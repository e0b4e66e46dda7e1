"""Joins what a failed import did with what the files show, so that the true cause comes first."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from posixpath import basename

from opwheel.doctor.causes import foreign_types
from opwheel.doctor.causes.integrity import IntegrityCheck
from opwheel.doctor.causes.unbuilt import behind_failure
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.gpus import GPU_CODES
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import Distributions
from opwheel.doctor.remedies.advice import OTHER_CPU, with_advice
from opwheel.doctor.report import Problem
from opwheel.frameworks import framework_of
from opwheel.verify import Finding

# These cannot have stopped an import, since the framework was imported first and no kernel ran.
_NEVER_THE_CAUSE = ("import-order", *GPU_CODES)
_ABOUT_THE_PYTHON = ("wrong-python", "python-abi", "not-importable")


def after_failure(analysis: PackageAnalysis, failure: ImportAttempt) -> Iterator[Problem]:
    """Yield the possible causes of a failed import, the surest first."""
    distributions = analysis.distributions
    failed_framework = analysis.core if failure.failed == analysis.framework_module else None
    integrity = IntegrityCheck(distributions, failure, failed_framework or analysis.installed)
    analyses = [
        PackageAnalysis(importer, distributions).after(failure)
        for importer in integrity.importers
        if importer.libraries and importer is not analysis.installed and not framework_of(importer.name)
    ]
    analyses.append(analysis)

    named, package_wide, caught, own = [], [], [], []
    # The package may have caught the loader's error, and failed later for want of its ops.
    caught_text = "\n".join(f"{file}: {error}" for file, error in failure.load_errors)
    for subject in analyses:
        for finding in subject.findings:
            if (finding.code == "broken-framework") != bool(failed_framework):
                continue
            if subject is analysis:
                own.append(with_advice(finding, subject))
            if finding.code in _NEVER_THE_CAUSE:
                continue
            if _is_named_in(failure.text, finding):
                named.append(_as_cause(finding, subject))
            if finding.concerns_framework and _is_named_in(caught_text, finding):
                caught.append(_as_cause(finding, subject))
            if finding.blocks and (finding.file not in subject.package.binaries or finding.code in _ABOUT_THE_PYTHON):
                package_wide.append(with_advice(finding, subject))
    named.sort(key=lambda problem: not any(name in failure.text for name in problem.finding.evidence))

    yield from (problem for problem in package_wide if problem.finding.code in ("missing-framework", "no-variant"))
    yield from foreign_types.in_failure(failure, distributions)
    yield from list(behind_failure(analysis, failure)) or integrity.missing_module()
    yield from integrity.old_numpy_interface()
    yield from (problem for problem in named if problem.finding.concerns_framework)
    yield from integrity.stray_files()
    yield from integrity.altered_files()
    yield from integrity.unmet_requirements(analyses, on_framework=False)
    yield from named
    if failure.crash == "SIGILL" or "ISA level" in failure.text:
        yield from (_as_cause(finding, analysis) for finding in analysis.verified if finding.code == "cpu-level")
    yield from package_wide
    yield from caught
    yield from integrity.unmet_requirements(analyses, on_framework=True)
    yield Problem(_pythons_error(failure, distributions))
    yield from own


def _is_named_in(text: str, finding: Finding) -> bool:
    return any(name in text for name in finding.evidence) or (finding.blocks and basename(finding.file) in text)


def _as_cause(finding: Finding, analysis: PackageAnalysis) -> Problem:
    return with_advice(replace(finding, severity="error"), analysis)


def _pythons_error(failure: ImportAttempt, distributions: Distributions) -> Finding:
    """Python's own error always holds, and stands as the cause if nothing else explains it."""
    # A crash is never the fault of ctypes, or of another standard module.
    frames = [
        frame for frame in failure.frames if failure.crash and distributions.owners_of(frame[0])
    ] or failure.frames
    place, line = frames[0] if frames else (Path(failure.failed or ""), 0)
    owner, path = distributions.owner_of(place)
    where = f"at line {line}" if line else "as it is imported"
    if owner:
        where += f", in {owner}"
    remedy = f"Send this report to the maintainers of {owner.name if owner else failure.failed}."
    if failure.crash:
        opened = list(filter(distributions.owners_of, failure.opened))
        if opened:
            where += f", after Python opened {opened[-1]}"
        if failure.crash == "SIGILL":
            remedy = OTHER_CPU
        elif failure.crash == "SIGKILL":
            remedy = "Most often memory ran out. Give it more or, if it compiles, set a lower MAX_JOBS."
        return Finding("import-crashes", "error", path, f"crashes {where}", remedy, evidence=(failure.crash,))

    message = f"fails {where}: {failure.error.splitlines()[0]}"
    lacking = distributions.owners_of_module(failure.absent.partition(".")[0]) if failure.absent else []
    if lacking:
        project = lacking[0].name
        message = f"imports {failure.absent}, which {lacking[0]} does not have"
        if owner in lacking:
            remedy = f"Install a wheel of {project}. In a checkout, build it first."
        elif owner:
            remedy = f"{owner.name} was written for another {project}. Update it, or use that {project}."
    return Finding("import-fails", "error", path, message, remedy, evidence=(failure.error,))
