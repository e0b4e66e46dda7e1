"""A plan as text."""

from opwheel.cli.output import print_table
from opwheel.formats import Build, Cell, Plan


def print_plan(plan: Plan) -> None:
    rows = [_row(build, cell) for build in plan.builds for cell in plan.cells_of(build)]
    print_table(["build, and the cells it serves", "framework", "wheel", "toolkit", "GPU archs"], rows)
    reasons: dict[str, list[str]] = {}
    for dropped in plan.dropped:
        reasons.setdefault(dropped.reason, []).append(dropped.id)
    for reason, cells in reasons.items():
        print(f"\ndropped: {reason}", *cells, sep="\n  ")
    print(f"\n{plan.profile}: {len(plan.cells)} cells in {len(plan.builds)} builds, {len(plan.dropped)} dropped")


def _row(build: Build, cell: Cell) -> list[str]:
    if cell.framework_file:
        framework = str(cell.framework_file.version)
    else:
        framework = "none" if cell.resolved else f"{cell.framework_version} (unresolved)"
    if cell.id != build.id:
        return [f"  {cell.id}", framework, "", "", ""]
    archs = " ".join(build.gpu_archs) + (f" (without {' '.join(build.skipped_archs)})" if build.skipped_archs else "")
    return [cell.id, framework, f"+{build.local_version}-{build.python_tag}", build.toolkit or "", archs]
