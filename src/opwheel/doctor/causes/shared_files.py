"""Distributions that were installed over each other, as a CPU and a GPU edition of one package are."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from opwheel.doctor.causes.integrity import change_in
from opwheel.doctor.facts.gpus import is_named_for_gpus
from opwheel.doctor.facts.import_attempt import ImportAttempt
from opwheel.doctor.facts.installed import Distributions, InstalledProvider, modules_of, modules_to_try
from opwheel.doctor.report import KeepOne, Problem, Reinstall
from opwheel.parsing import PastLimit, syntax_tree
from opwheel.portable.libraries import is_library_name
from opwheel.portable.modules import is_stray, module_name
from opwheel.verify import Finding
from opwheel.wheel import active_requirements

_DECLARES_NAMESPACE = re.compile(r"pkgutil|pkg_resources|extend_path|declare_namespace|__future__|^__\w+__ = ")


def shared_files(
    package: InstalledProvider, distributions: Distributions, failure: ImportAttempt | None = None
) -> Iterator[Problem]:
    """Report the distributions that own some of the package's code too, or of a requirement's.

    The second is a note, unless the import has failed in that requirement or names it.
    """
    yield from _overlaps(package, distributions)
    frames = failure.frames if failure else ()
    running = [owner for file, _ in frames for owner, _ in distributions.owners_of(file)]
    words = set(re.findall(r"\w+", failure.text if failure else ""))
    for other in dict.fromkeys([*running, *_required(package, distributions)]):
        errors = [each for each in _overlaps(other, distributions) if each.finding.blocks and other is not package]
        if errors and (other in running or not words.isdisjoint(modules_of(other))):
            yield from errors
        else:
            yield from (Problem(each.finding.as_warning()) for each in errors)


def _overlaps(package: InstalledProvider, distributions: Distributions) -> Iterator[Problem]:
    editions, notes = {}, []
    for other in distributions.providers.values():
        if other is package or other.root != package.root:
            continue
        shared = sorted(path for path in package.record.keys() & other.record.keys() if _is_code(path, package))
        if not shared:
            continue
        differing = [path for path in shared if package.record[path] != other.record[path]]
        overlay = _overlay(package, other, distributions)
        if not differing or not package.is_as_recorded or not other.is_as_recorded:
            lead = f"owns the same files as {other}, so uninstalling either breaks the other"
            notes += [] if overlay else [Finding.listing("shared-files", "warning", str(package), lead, shared)]
        elif overlay and any(change_in(overlay, path) for path in differing):
            finding = _finding(package, [other], differing)
            yield Problem(replace(finding, remedy=f"Install {overlay.name} again."), Reinstall(overlay.name))
        elif not overlay and _are_editions(package, other, shared):
            editions[other] = differing
        else:
            notes.append(_finding(package, [other], differing).as_warning())

    if editions:
        finding = _finding(package, list(editions), next(iter(editions.values())))
        choices = sorted((package, *editions), key=lambda each: not is_named_for_gpus(each.name))
        remedy = f"Uninstall all but one of {', '.join(each.name for each in choices)}, and then install that again."
        yield Problem(replace(finding, remedy=remedy), KeepOne(tuple(choices)))
    yield from map(Problem, notes)


def _finding(package: InstalledProvider, others: list[InstalledProvider], differing: list[str]) -> Finding:
    paths = sorted(differing, key=lambda path: not is_library_name(path))
    intact = [each for each in (package, *others) if paths[0] in each.record and not change_in(each, paths[0])]
    whose = f"those of {intact[0].name} are in use" if len(intact) == 1 else "they differ"
    lead = f"and {' and '.join(map(str, others))} are installed over the same files, and {whose}"
    return Finding.listing("shared-files", "error", str(package), lead, paths)


def _overlay(
    first: InstalledProvider, second: InstalledProvider, distributions: Distributions
) -> InstalledProvider | None:
    """Return the one that requires the other, and so means to replace its files."""
    pairs = ((first, second), (second, first))
    return next((upper for upper, lower in pairs if lower in _required(upper, distributions)), None)


def _are_editions(first: InstalledProvider, second: InstalledProvider, shared: list[str]) -> bool:
    """Packages that have nothing to do with each other may both ship a `utils.py` beside their own modules."""

    def is_shared(module: str) -> bool:
        return any(f"{module_name(path)}.".startswith(f"{module}.") for path in shared)

    modules = (modules_to_try(each, each.name) for each in (first, second))
    return any(map(is_library_name, shared)) or any(all(map(is_shared, each)) for each in modules)


def _required(package: InstalledProvider, distributions: Distributions) -> list[InstalledProvider]:
    requirements = active_requirements(package.requirements, distributions.environment.target)
    return [provider for each in requirements if (provider := distributions.get(each.name))]


def _is_code(path: str, package: InstalledProvider) -> bool:
    """Leave out what build scripts pack by accident, and the `__init__.py` that each part of a namespace ships."""
    if is_library_name(path):
        return True
    if not path.endswith(".py") or path.startswith("..") or is_stray(path.partition("/")[0].removesuffix(".py")):
        return False
    return not path.endswith("__init__.py") or ("/" in path and not _is_namespace(package, path))


def _is_namespace(package: InstalledProvider, path: str) -> bool:
    with suppress(OSError, PastLimit):
        tree = syntax_tree((package.root / path).read_bytes())
        statements = [each for each in (tree.body if tree else []) if not _is_text(each)]
        return all(_DECLARES_NAMESPACE.search(ast.unparse(each)) for each in statements)
    return True


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )
