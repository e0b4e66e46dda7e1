"""A framework version that the package's metadata excludes, and the errors that merely follow from it."""

from dataclasses import replace

from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.remedies.advice import with_advice
from opwheel.doctor.report import ChangeWheel, Problem
from opwheel.portable.optional import is_for_another_framework

_OF_THE_SURROUNDINGS = ("hidden", "surroundings")


def put_first(analysis: PackageAnalysis, problems: list[Problem]) -> list[Problem]:
    """Replace what follows from an exclusion with that, for the package and for any other that its import failed in."""
    actions = [problem.action for problem in problems if problem.finding.blocks]
    others = [action.analysis for action in actions if isinstance(action, ChangeWheel) and action.framework_too]
    exclusions = []
    for subject in dict.fromkeys([analysis, *others]):
        if subject.exclusion is None:
            continue
        following = [problem for problem in problems if _follows(problem, subject)]
        is_cause = any(problem.finding.blocks for problem in following) or _has_no_binary_for_it(subject)
        finding = subject.exclusion
        if is_cause or _fails_regardless(subject, problems):
            finding = replace(finding, severity="error")
        exclusions.append(with_advice(finding, subject))
        problems = [problem for problem in problems if problem not in following]
    # A package with a binary for each version picks the right one, so the others are not worth a note.
    unused = _for_other_versions(analysis) - analysis.loaded
    return exclusions + [each for each in problems if each.finding.blocks or each.finding.file not in unused]


def _follows(problem: Problem, subject: PackageAnalysis) -> bool:
    file, action = problem.finding.file, problem.action
    if isinstance(action, ChangeWheel) and action.framework_too:
        return action.analysis is subject
    is_unresolved = any(each.file == file and each.concerns_framework for each in subject.findings)
    return (is_unresolved and problem.finding.code == "not-loadable") or file in _for_other_versions(subject)


def _for_other_versions(subject: PackageAnalysis) -> set[str]:
    version = str(subject.framework.version) if subject.framework else None
    return {path for path in subject.package.loadable if is_for_another_framework(path, version)}


def _has_no_binary_for_it(subject: PackageAnalysis) -> bool:
    """A binary for a nearby version may happen to link, but the package does not pick it."""
    own = subject.package.loadable.keys() - subject.package.bundled
    return bool(own) and own <= _for_other_versions(subject) and not subject.loaded


def _fails_regardless(subject: PackageAnalysis, problems: list[Problem]) -> bool:
    """Whether the package's import fails, and not because of the user's folder or variables."""
    if subject.attempt is None or subject.attempt.failed in (None, subject.framework_module):
        return False
    return not any(problem.finding.code in _OF_THE_SURROUNDINGS for problem in problems)
