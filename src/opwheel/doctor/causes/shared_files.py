"""Distributions that were installed over each other, as a CPU and a GPU edition of one package are."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.utils import canonicalize_name

from opwheel.doctor.causes.integrity import change_in
from opwheel.doctor.facts.installed import Distributions, InstalledProvider
from opwheel.doctor.report import KeepOne, Problem, Reinstall
from opwheel.parsing import PastLimit, syntax_tree
from opwheel.portable.libraries import is_library_name
from opwheel.portable.modules import is_stray
from opwheel.verify import Finding
from opwheel.wheel import active_requirements

_FOR_GPUS = re.compile(r"gpu|cuda|cu\d+|rocm")
_DECLARES_NAMESPACE = re.compile(r"pkgutil|pkg_resources|extend_path|declare_namespace|__future__|^__\w+__ = ")


def shared_files(package: InstalledProvider, distributions: Distributions) -> Iterator[Problem]:
    """Report each distribution that owns some of the package's code too, and note those among its requirements."""
    yield from _overlaps(package, distributions)
    for name in _required(package, distributions):
        required = distributions.get(name)
        problems = _overlaps(required, distributions) if required else ()
        yield from (Problem(each.finding.as_warning()) for each in problems if each.finding.blocks)


def _overlaps(package: InstalledProvider, distributions: Distributions) -> Iterator[Problem]:
    for other in distributions.providers.values():
        if other is not package and other.root == package.root:
            shared = sorted(path for path in package.record.keys() & other.record.keys() if _is_code(path, package))
            if shared:
                yield from _overlap(package, other, shared, distributions)


def _overlap(
    package: InstalledProvider, other: InstalledProvider, shared: list[str], distributions: Distributions
) -> Iterator[Problem]:
    differing = [path for path in shared if package.record[path] != other.record[path]]
    differing.sort(key=lambda path: not is_library_name(path))
    # One that requires the other means to replace its files.
    pairs = ((package, other), (other, package))
    overlay = next((upper for upper, lower in pairs if lower.name in _required(upper, distributions)), None)
    if not differing or not package.is_as_recorded or not other.is_as_recorded:
        lead = f"owns the same files as {other}, so uninstalling either breaks the other"
        if overlay is None:
            yield Problem(Finding.listing("shared-files", "warning", str(package), lead, shared))
        return

    intact = [each for each in (package, other) if not change_in(each, differing[0])]
    whose = f"those of {intact[0].name} are in use" if len(intact) == 1 else "they differ"
    lead = f"and {other} are installed over the same files, and {whose}"
    finding = Finding.listing("shared-files", "error", str(package), lead, differing)
    if overlay in intact:
        yield Problem(finding.as_warning())
    elif overlay:
        yield Problem(replace(finding, remedy=f"Install {overlay.name} again."), Reinstall(overlay.name))
    else:
        remedy = f"Uninstall one of {package.name} and {other.name}, and then install the other again."
        editions = sorted((package, other), key=lambda each: not _FOR_GPUS.search(each.name))
        yield Problem(replace(finding, remedy=remedy), KeepOne(*editions))


def _required(package: InstalledProvider, distributions: Distributions) -> list[str]:
    requirements = active_requirements(package.requirements, distributions.environment.target)
    return list(dict.fromkeys(canonicalize_name(each.name) for each in requirements))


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
