"""What makes a plan wrong, and what is worth a warning."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from opwheel.cuda import toolkit_facts
from opwheel.matrix import AUTO, Matrix, Selector
from opwheel.matrix.values import is_range
from opwheel.plan.cells import Expansion
from opwheel.plan.recipes import toolkit_problem
from opwheel.records import Build, Cell


def matrix_problems(matrix: Matrix, expansion: Expansion) -> Iterator[str]:
    if not expansion.candidates:
        yield f"the plan is empty: {_commonest([reason for _, reason in expansion.dropped])}"
        return
    for label, selector in _listed_values(matrix):
        if not any(selector.matches(candidate.spot) for candidate in expansion.candidates):
            reasons = [reason for spot, reason in expansion.dropped if selector.matches(spot)]
            yield f"{label} yields no cell: {_commonest(reasons)}"
    for selector in matrix.required:
        lost = [(spot, reason) for spot, reason in expansion.dropped if selector.matches(spot)]
        yield from (f"the required cell {spot.id} is dropped: {reason}" for spot, reason in lost[:10])
        if not lost and not any(selector.matches(candidate.spot) for candidate in expansion.candidates):
            yield f"required: {{{selector}}} matches no cell"
    yield from filter(None, (toolkit_problem(each.spot, each.settings) for each in expansion.candidates))


def naming_problems(builds: Sequence[Build]) -> Iterator[str]:
    owners: dict[object, Build] = {}
    for build in builds:
        if not re.fullmatch(r"[A-Za-z0-9]+(\.[A-Za-z0-9]+)*", build.local_version):
            yield f"naming.local_version gives {build.local_version!r}; a wheel's can hold only letters, digits and dots"
            return
        first = owners.setdefault((build.local_version.lower(), build.python_tag, build.os, build.resolved), build)
        if first is not build:
            yield (
                f"the builds {first.id} and {build.id} would give one file name (+{build.local_version}-"
                f"{build.python_tag}); tell them apart in naming.local_version, or give them the same overrides"
            )
            return


def warnings(matrix: Matrix, expansion: Expansion, cells: Sequence[Cell], builds: Sequence[Build]) -> Iterator[str]:
    spots = [*(candidate.spot for candidate in expansion.candidates), *(spot for spot, _ in expansion.dropped)]
    selectors = {
        "exclude": matrix.exclude,
        "optional": matrix.optional,
        "overrides": [override.match for override in matrix.overrides],
    }
    for key, listed in selectors.items():
        for selector in listed:
            if not any(map(selector.matches, spots)):
                yield f"{key}: {{{selector}}} matches no cell"
    yield from expansion.notes
    for note, count in Counter(cell.note for cell in cells if not cell.resolved).items():
        yield f"{count} of the cells cannot be resolved, so they cannot be built or released: {note}"
    yield from (cell.note for cell in cells if cell.resolved and cell.note)
    for build in builds:
        if build.toolkit and (known := toolkit_facts(build.toolkit).version) != build.toolkit:
            yield f"opwheel has no facts on CUDA {build.toolkit}; assuming the GPUs and compilers of {known}"
        if build.skipped_archs:
            skipped, kept = ", ".join(build.skipped_archs), ", ".join(build.gpu_archs)
            yield f"CUDA {build.toolkit} cannot compile {skipped}; its builds have {kept}"


def _listed_values(matrix: Matrix) -> Iterator[tuple[str, Selector]]:
    for axis, values in (("os", matrix.os), ("python", matrix.python), ("cuda", matrix.cuda)):
        yield from ((f"{axis}: {value}", Selector.model_validate({axis: value})) for value in values if value != AUTO)
    for name, settings in matrix.frameworks.items():
        for entry in settings.versions:
            version = {} if is_range(entry) else {"framework_version": entry}
            yield f"frameworks.{name}: {entry}", Selector.model_validate({"framework": name, **version})


def _commonest(reasons: list[str]) -> str:
    return "; ".join(reason for reason, _ in Counter(reasons).most_common(3)) or "no release matches"
