"""Tries the imports, analyses the files, and puts the two together."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from opwheel.doctor.causes import crash, excluded, explain, foreign_types, shadowing
from opwheel.doctor.causes.hang import explain_hang
from opwheel.doctor.causes.shared_files import shared_files
from opwheel.doctor.causes.swallowed import swallowed
from opwheel.doctor.causes.unbuilt import unbuilt
from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.import_attempt import ImportAttempt, attempt_imports
from opwheel.doctor.facts.installed import Distributions, modules_to_try
from opwheel.doctor.remedies.advice import with_advice
from opwheel.doctor.report import Diagnosis, Problem
from opwheel.install.environment import Environment
from opwheel.portable.modules import is_named_after, module_name
from opwheel.verify import Finding
from opwheel.verify.check import does_link
from opwheel.verify.rules import gpu

_PYTHONS_OWN_ERRORS = ("import-fails", "import-crashes")
# Files of two editions that lie mixed can lead to any of these.
_OF_MIXED_FILES = (*_PYTHONS_OWN_ERRORS, "altered-file", "stray-file", "missing-binary")


def diagnose(
    name: str, environment: Environment, *, imports: bool = True, say: Callable[[str], None] | None = None
) -> Diagnosis:
    distributions = Distributions(environment)
    analysis = PackageAnalysis(distributions.find(name), distributions)
    own_modules = [] if analysis.is_framework else modules_to_try(analysis.installed, name)
    owners = dict.fromkeys(own_modules, analysis.installed)
    if analysis.framework_module and analysis.core:
        owners = {analysis.framework_module: analysis.core} | owners
    shadowed = list(shadowing.shadowed_modules(environment, owners))
    shared = list(shared_files(analysis.installed, distributions))
    if not imports or not owners:
        problems = [with_advice(finding, analysis) for finding in analysis.findings]
        return _diagnosis(analysis, None, [*shadowed, *shared, *unbuilt(analysis, None, distributions), *problems])

    attempt = attempt_imports(environment.executable, list(owners), say=say)
    if attempt.hang:
        return _diagnosis(analysis, attempt, [explain_hang(attempt.hang, analysis.installed, distributions), *shadowed])
    analysis = analysis.after(attempt)
    if not attempt.ok:
        causes = _causes(analysis, attempt, shadowed, distributions)
        causes = [*shared, *causes] if causes[0].finding.code in _OF_MIXED_FILES else [*causes, *shared]
        twice = crash.loaded_twice(attempt, distributions)
        return replace(_diagnosis(analysis, attempt, causes), loaded_twice=tuple(twice))

    problems = [*shadowed, *shared, *_behind_success(analysis, attempt, distributions)]
    if analysis.core and own_modules:
        alone = attempt_imports(environment.executable, own_modules, say=say)
        if alone.failed:
            message = f"imports only after `import {analysis.framework_module}`"
            finding = Finding("import-order", "error", alone.failed, message)
            # A bare extension module has no code that could import the framework, so it counts only if it was named.
            is_bare = alone.failed in map(module_name, analysis.package.loadable)
            if not is_bare or is_named_after(alone.failed, name):
                return _diagnosis(analysis, alone, [with_advice(finding, analysis), *problems])
            problems.append(with_advice(finding.as_warning(), analysis))
    return _diagnosis(analysis, attempt, problems)


def _behind_success(analysis: PackageAnalysis, attempt: ImportAttempt, distributions: Distributions) -> list[Problem]:
    """What the import really tried comes before what the files alone suggest."""
    return [
        *swallowed(analysis, attempt, distributions),
        *unbuilt(analysis, attempt, distributions),
        *foreign_types.in_signatures(analysis, attempt, distributions),
        *explain.after_success(analysis, attempt),
    ]


def _causes(
    analysis: PackageAnalysis, failure: ImportAttempt, shadowed: list[Problem], distributions: Distributions
) -> list[Problem]:
    """A module that shadows another says most. The search for harmful settings knows whether a command fixes it."""
    errors = [replace(problem.finding, severity="error") for problem in shadowed]
    setting = shadowing.harmful_settings(analysis.environment, failure)
    if setting is None:
        causes = [*map(Problem, errors), *crash.duplicates(failure, distributions)]
        causes += explain.after_failure(analysis, failure, distributions)
        if failure.crash and causes[0].action is None:
            causes[0] = replace(causes[0], action=crash.suggested_variable(failure, analysis.environment))
        return causes
    if all(error.file != setting.finding.file for error in errors):
        errors.append(setting.finding)
    return [Problem(error, setting.action) for error in errors]


def _diagnosis(analysis: PackageAnalysis, attempt: ImportAttempt | None, problems: Iterable[Problem]) -> Diagnosis:
    distinct: dict[tuple[str, str], Problem] = {}
    for problem in excluded.put_first(analysis, list(problems)):
        distinct.setdefault((problem.finding.code, problem.finding.file), problem)
    ordered = sorted(distinct.values(), key=lambda problem: not problem.finding.blocks)
    if ordered and ordered[0].finding.code not in _PYTHONS_OWN_ERRORS:
        ordered = [problem for problem in ordered if problem.finding.code not in _PYTHONS_OWN_ERRORS]
    package, is_framework = analysis.package, analysis.installed is analysis.core
    links = not analysis.findings if is_framework else does_link(analysis.verified, package)
    return Diagnosis(
        package.name,
        package.version,
        tuple(analysis.installed.libraries if is_framework or analysis.is_refused else package.loadable),
        analysis.environment,
        analysis.framework,
        None if is_framework else analysis.built_for(),
        analysis.cuda_libraries(),
        gpu.support(package),
        links and not analysis.is_refused,
        attempt,
        tuple(ordered),
    )
