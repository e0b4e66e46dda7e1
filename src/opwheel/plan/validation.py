"""Finds the errors in a plan, and what is worth a warning."""

from collections import Counter
from collections.abc import Iterator, Sequence

from packaging.version import Version

from opwheel.cuda import cuda_major, toolkit_facts
from opwheel.errors import UsageError
from opwheel.formats import Build, Cell
from opwheel.matrix import AUTO, GPU, Matrix, Selector, fill_name, name_values
from opwheel.plan.cells import Drop, Expansion, entry_matches


def matrix_problems(matrix: Matrix, expansion: Expansion) -> Iterator[str]:
    if not expansion.candidates:
        yield f"the plan is empty: {_commonest_reasons(expansion.dropped)}"
        return
    for label, keys in _values_without_cells(matrix, expansion):
        selector = Selector.model_validate(keys)
        drops = [drop for drop in expansion.dropped if selector.matches(drop.cell)]
        yield f"{label} yields no cell: {_commonest_reasons(drops)}"
    for selector in matrix.required:
        drops = [drop for drop in expansion.dropped if drop.is_requested and selector.matches(drop.cell)]
        for drop in drops[:10]:
            yield f"the required cell {drop.cell.id} is dropped: {drop.reason}"
        if not drops and not any(selector.matches(candidate.cell) for candidate in expansion.candidates):
            yield f"required: {{{selector}}} matches no cell"
    for candidate in expansion.candidates:
        toolkit, cuda = candidate.settings.toolkit, candidate.cell.cuda
        if toolkit and cuda_major(toolkit) != cuda_major(cuda):
            advice = f"add `cuda: {cuda_major(toolkit)}` to its `match`"
            yield f"overrides: toolkit {toolkit} cannot serve CUDA {cuda} cells; {advice}"


def check_file_names(builds: Sequence[Build]) -> None:
    first_with_name: dict[object, Build] = {}
    for build in builds:
        first = first_with_name.setdefault((build.local_version, build.python_tag, build.os, build.resolved), build)
        if first is not build:
            raise UsageError(
                f"the builds {first.id} and {build.id} would give one file name (+{build.local_version}-"
                f"{build.python_tag}); tell them apart in naming.local_version, or give them the same overrides"
            )


def warnings(matrix: Matrix, expansion: Expansion, cells: Sequence[Cell], builds: Sequence[Build]) -> Iterator[str]:
    yield from _unused_selectors(matrix, expansion)
    yield from _shared_index(matrix, expansion)
    yield from expansion.notes
    without_toolkit = Counter(drop.reason for drop in expansion.dropped if drop.lacks_toolkit)
    for reason, count in without_toolkit.items():
        yield f"{count} of the cells are dropped: {reason}"
    unresolved = Counter(cell.note for cell in cells if not cell.resolved)
    for note, count in unresolved.items():
        yield f"{count} of the cells cannot be resolved, so they cannot be built or released: {note}"
    yield from (cell.note for cell in cells if cell.resolved and cell.note)
    for toolkit, kept, skipped in dict.fromkeys((each.toolkit, each.gpu_archs, each.skipped_archs) for each in builds):
        known = toolkit and toolkit_facts(toolkit).version
        if known != toolkit:
            yield f"opwheel has no facts on CUDA {toolkit}; assuming the GPUs and compilers of {known}"
        if skipped:
            yield f"CUDA {toolkit} cannot compile {', '.join(skipped)}; its builds have {', '.join(kept)}"


def _values_without_cells(matrix: Matrix, expansion: Expansion) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each axis value that no cell has: its name in a message, and the keys of a selector for it."""
    cells = [candidate.cell for candidate in expansion.candidates]
    cells += [drop.cell for drop in expansion.dropped if drop.lacks_toolkit]  # no mistake; they get a warning
    for axis in ("os", "python", "cuda"):
        present = {getattr(cell, axis) for cell in cells} | {AUTO, GPU}
        for value in getattr(matrix, axis):
            if value not in present:
                yield f"{axis}: {value}", {axis: value}
    for name, settings in matrix.frameworks.items():
        versions = {cell.framework_version for cell in cells if cell.framework == name}
        for entry in settings.versions:
            if not any(entry_matches(entry, Version(version)) for version in versions):
                yield f"frameworks.{name}: {entry}", {"framework": name, "framework_version": entry}


def _unused_selectors(matrix: Matrix, expansion: Expansion) -> Iterator[str]:
    cells = [candidate.cell for candidate in expansion.candidates] + [drop.cell for drop in expansion.dropped]
    overrides = [override.match for override in matrix.overrides]
    for key, selectors in [("exclude", matrix.exclude), ("optional", matrix.optional), ("overrides", overrides)]:
        for selector in selectors:
            if not any(map(selector.matches, cells)):
                yield f"{key}: {{{selector}}} matches no cell"


def _shared_index(matrix: Matrix, expansion: Expansion) -> Iterator[str]:
    cell_of_variant = {candidate.variant: candidate.cell for candidate in expansion.candidates}
    first_at_path: dict[str, str] = {}
    for variant, cell in cell_of_variant.items():
        path = fill_name(matrix.naming.index_path, name_values(cell.framework, cell.framework_version, cell.cuda))
        first = first_at_path.setdefault(path, variant)
        if first != variant:
            yield (
                f"naming.index_path puts {first} and {variant} in one index, {path}/; "
                "whoever installs from it must pin the wheel's whole version, or may get the other"
            )
            return


def _commonest_reasons(drops: Sequence[Drop]) -> str:
    counts = Counter(drop.reason for drop in drops)
    return "; ".join(reason for reason, _ in counts.most_common(3)) or "no release matches"
