"""Tries the imports, analyses the files, and puts the two together."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from opwheel.doctor.causes import crash, excluded, explain, foreign_types, shadowing, unloaded
from opwheel.doctor.causes.hang import explain_hang
from opwheel.doctor.causes.shared_files import shared_files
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
from opwheel.wheel import active_requirements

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
    if not imports or not owners:
        problems = [*shadowed, *shared_files(analysis.installed, distributions), *unbuilt(analysis, None)]
        return _diagnosis(analysis, None, problems + [with_advice(each, analysis) for each in analysis.findings])

    attempt = attempt_imports(environment.executable, list(owners), say=say)
    skipped = []
    while note := _for_an_extra(attempt, own_modules, analysis):
        skipped.append(note)
        own_modules.remove(note.finding.file)
        remaining = [module for module in attempt.modules if module != attempt.failed]
        attempt = attempt_imports(environment.executable, remaining, say=say)
    if attempt.hang:
        return _diagnosis(analysis, attempt, [explain_hang(attempt.hang, analysis.installed, distributions), *shadowed])
    analysis = analysis.after(attempt)
    if not attempt.ok:
        causes = _causes(analysis, attempt, shadowed)
        shared = list(shared_files(analysis.installed, distributions, attempt))
        causes = [*shared, *causes] if causes[0].finding.code in _OF_MIXED_FILES else [*causes, *shared]
        twice = crash.loaded_twice(attempt, distributions)
        return replace(_diagnosis(analysis, attempt, causes), loaded_twice=tuple(twice))

    problems = [*shadowed, *_behind_success(analysis, attempt), *skipped]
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


def _for_an_extra(attempt: ImportAttempt, modules: list[str], analysis: PackageAnalysis) -> Problem | None:
    """Where doctor had to guess among several modules, one that needs an extra of the package is no fault."""
    package, distributions, absent = analysis.installed, analysis.distributions, attempt.absent
    if len(modules) < 2 or attempt.failed not in modules or absent is None:
        return None
    lacking = distributions.absent_requirements(package)
    required = active_requirements(package.requirements, analysis.environment.target)
    if not lacking or any(each in required for each in lacking):
        return None
    # A top-level module may be the package's main one, so the extra must be named like what that imports.
    is_in_a_namespace = "." in attempt.failed and not distributions.owners_of_module(absent)
    if not is_in_a_namespace and not distributions.absent_supplier(package, absent):
        return None
    message = f"was left out, since it imports {absent}, which the package does not require"
    return Problem(Finding("missing-module", "warning", attempt.failed, message, "To use it, install its extra."))


def _behind_success(analysis: PackageAnalysis, attempt: ImportAttempt) -> list[Problem]:
    """What the import really tried comes before what the files alone suggest."""
    return [
        *shared_files(analysis.installed, analysis.distributions),
        *unloaded.swallowed(analysis, attempt),
        *unbuilt(analysis, attempt),
        *foreign_types.in_signatures(analysis, attempt),
        *unloaded.in_its_files(analysis, attempt),
    ]


def _causes(analysis: PackageAnalysis, failure: ImportAttempt, shadowed: list[Problem]) -> list[Problem]:
    """A module that shadows another says most. The search for harmful settings knows whether a command fixes it."""
    errors = [replace(problem.finding, severity="error") for problem in shadowed]
    setting = shadowing.harmful_settings(analysis.environment, failure)
    if setting is None:
        causes = [*map(Problem, errors), *crash.duplicates(failure, analysis.distributions)]
        causes += explain.after_failure(analysis, failure)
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
