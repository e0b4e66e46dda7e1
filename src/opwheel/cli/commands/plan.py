"""`plan`, which prints a plan as text or JSON, and `schema`."""

import json
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from opwheel.cache import Store
from opwheel.cli.output import print_table, say, warn
from opwheel.cuda.facts import describe_gpus
from opwheel.errors import UsageError
from opwheel.formats import Build, Cell, GpuGap, Manifest, Plan
from opwheel.matrix import DEFAULT_MATRIX, load_matrix
from opwheel.matrix.schema import matrix_schema
from opwheel.plan import Project, load_project
from opwheel.plan.project import note_addresses
from opwheel.release.preflight import pypi_warnings
from opwheel.release.tags import as_nightly, clean_tag


def plan(args: Namespace) -> None:
    store = Store(offline=args.offline)
    if args.tag is not None:
        project = _addition(args, store)
    elif args.to or args.repo or args.only:
        raise UsageError("--to, --repo and --only are for an addition to a release; name that with --tag")
    else:
        project = load_project(store, args.matrix, profile=args.profile)
    plan = as_nightly(project.matrix, project.plan) if args.nightly else project.plan
    if args.json:
        print(plan.to_json(), end="")
    else:
        print_plan(plan)
    for warning in (*plan.warnings, *pypi_warnings(project.matrix, plan, Path("wheelhouse"))):
        warn(warning)


def _addition(args: Namespace, store: Store) -> Project:
    # These are slow to import.
    from opwheel.release.addition_plan import TagPlanner
    from opwheel.release.destinations.published import chosen_destination

    if args.nightly or args.profile:
        raise UsageError("--tag plans what a release lacks, so it goes with neither --nightly nor --profile")
    file = args.matrix or DEFAULT_MATRIX
    matrix = load_matrix(file)
    note_addresses(matrix, store)
    planner = TagPlanner(matrix, file, clean_tag(args.tag), store, say)
    plan = planner.by_hand(chosen_destination(args.to, args.repo), args.only or ())
    return Project(file.parent.resolve(), matrix, plan)


def schema(args: Namespace) -> None:
    schema = matrix_schema() if args.of == "matrix" else TypeAdapter(Manifest).json_schema()
    print(json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=1))


def print_plan(plan: Plan) -> None:
    rows = [_row(build, cell) for build in plan.builds for cell in plan.cells_of(build)]
    print_table(["build, and the cells it serves", "framework", "wheel", "toolkit", "GPU archs"], rows)
    reasons: dict[str, list[str]] = {}
    for dropped in plan.dropped:
        reasons.setdefault(dropped.reason, []).append(dropped.id)
    for reason, cells in reasons.items():
        print(f"\ndropped: {reason}", *cells, sep="\n  ")
    _print_gpu_gaps(plan.gpu_gaps)
    if plan.kernel_groups:
        print("\nkernels are compiled once, by")
    for leader, *others in plan.kernel_groups:
        print(f"  {leader}, for it and {len(others)} more")
    print(f"\n{plan.profile}: {len(plan.cells)} cells in {len(plan.builds)} builds, {len(plan.dropped)} dropped")


def _print_gpu_gaps(gaps: Iterable[GpuGap]) -> None:
    """Systems with the same gap share a paragraph, and then so do toolkits."""
    systems: dict[tuple[str, str, str], list[str]] = {}
    for gap in gaps:
        systems.setdefault((" ".join(gap.gpu_archs), _describe_gap(gap), gap.toolkit), []).append(gap.os)
    toolkits: dict[tuple[str, str, str], list[str]] = {}
    for (archs, text, toolkit), names in systems.items():
        toolkits.setdefault((archs, text, ", ".join(names)), []).append(toolkit)
    for (archs, text, where), versions in toolkits.items():
        print(f"\nGPUs of {archs}, with CUDA {', '.join(versions)} on {where}\n{text}")


def _describe_gap(gap: GpuGap) -> str:
    skipped = describe_gpus(gap.skipped)
    if gap.skips_later_gpus:
        skipped.append("future generations")
    lists = {"skipped": skipped, "only through PTX": describe_gpus(gap.through_ptx)}
    return "\n".join(f"  {label}: {', '.join(gpus)}" for label, gpus in lists.items() if gpus)


def _row(build: Build, cell: Cell) -> list[str]:
    if cell.framework_file:
        framework = str(cell.framework_file.version)
    else:
        framework = "none" if cell.resolved else f"{cell.framework_version} (unresolved)"
    if cell.id != build.id:
        return [f"  {cell.id}", framework, "", "", ""]
    archs = " ".join(build.gpu_archs) + (f" (without {' '.join(build.skipped_archs)})" if build.skipped_archs else "")
    return [cell.id, framework, f"+{build.local_version}-{build.python_tag}", build.toolkit or "", archs]
