"""Modules that share a C++ type, but keep their types apart since they were built with different ABI tags."""

import re
from collections.abc import Iterator
from pathlib import Path

from opwheel.doctor.facts.binaries import PackageAnalysis
from opwheel.doctor.facts.bindings import Binding, binding_of, knows_type, types_in
from opwheel.doctor.facts.import_attempt import Bound, ImportAttempt
from opwheel.doctor.facts.installed import Distributions
from opwheel.doctor.report import MatchBindings, Problem
from opwheel.frameworks import framework_of
from opwheel.verify import Finding

# A release build of nanobind says only that there was an error.
_UNKNOWN_TYPE = re.compile(
    r"unknown base type|not known to nanobind|Critical nanobind error|could not convert default argument"
    r"|Unable to (cast|convert)|Unregistered type|incompatible (function|constructor) arguments|bad.cast"
)
_NAMED_TYPE = re.compile(r'(?:base type "|default argument \'\w+: |Unregistered type : )([\w:<]+)')


def in_failure(failure: ImportAttempt, distributions: Distributions) -> Iterator[Problem]:
    """Report the module that was starting, if it lacks a type that an earlier one has under another tag."""
    if not _UNKNOWN_TYPE.search(failure.text):
        return
    named = _NAMED_TYPE.findall(failure.text)
    bindings = {file: binding_of(file, distributions) for file in reversed(failure.opened) if file.is_absolute()}
    modules = [(file, binding) for file, binding in bindings.items() if binding]
    suspects = [each for each in modules if each[0] in failure.unfinished] or modules[:1]
    for file, binding in suspects:
        types = [name for name in named if knows_type(binding.file, name)] if named else sorted(types_in(binding.file))
        for other_file, other in modules:
            shared = [name for name in types if other.tag != binding.tag and knows_type(other.file, name)]
            if shared:
                yield _problem((file, binding), (other_file, other), shared[0].rstrip("<"), distributions)
                return


def in_signatures(analysis: PackageAnalysis, attempt: ImportAttempt) -> Iterator[Problem]:
    """Report a module whose functions take a type that only another module has bound, and so refuse every call."""
    distributions = analysis.distributions
    for file, bound in attempt.bound.items():
        if analysis.installed not in dict(distributions.owners_of(file)):
            continue
        unbound = [name for name in sorted(bound.types) if "." not in name and not _has_class_for(name, bound)]
        for other_file, theirs in attempt.bound.items():
            names = [name for name in unbound if _has_class_for(name, theirs)]
            if not names:
                continue
            binding, other = binding_of(file, distributions), binding_of(other_file, distributions)
            if binding is None or other is None or binding.takes_arguments_of(other):
                continue
            shared = [name for name in names if knows_type(binding.file, name) and knows_type(other.file, name)]
            if shared:
                yield _problem((file, binding), (other_file, other), shared[0], distributions)


def _has_class_for(name: str, module: Bound) -> bool:
    """Python does not tell a class's name in C++. Most often `sdk::Stage` is bound as Stage, _Stage or PyStage."""
    short = name.partition("<")[0].rpartition("::")[2]
    if not short[:1].isupper():  # `int` has nothing to do with a class Point
        return short in module.classes
    return any(each.lower().endswith(short.lower()) for each in module.classes)


def _problem(
    user: tuple[Path, Binding], definer: tuple[Path, Binding], shared: str, distributions: Distributions
) -> Problem:
    (file, binding), (other_file, other) = user, definer
    owner, path = distributions.owner_of(file)
    other_owner, other_path = distributions.owner_of(other_file)
    message = f"has the {binding}, so it cannot see the type {shared} of {other_path}, which has the {other}"
    name, other_name = (each.name if each else "it" for each in (owner, other_owner))
    remedy = f"Use builds of {name} and {other_name} from the same compiler and version of {other.library}."
    finding = Finding("binding-abi", "error", path, message, remedy, evidence=(binding.tag, other.tag, shared))
    sides = [(owner, other.tag), (other_owner, binding.tag)]
    changes = [(PackageAnalysis(by, distributions), tag) for by, tag in sides if by and not framework_of(by.name)]
    return Problem(finding, MatchBindings(tuple(changes)) if changes and owner is not other_owner else None)
