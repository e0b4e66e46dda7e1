"""The rules for adding wheels to a release that is already published, wherever it is.

A published file is never replaced, since lock files hold its hash. A published cell keeps its wheel and its proof.
"""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Build, BuildResult, CellResult, Manifest, Origin, Plan, ReleasedCell, ReleasedWheel
from opwheel.formats.manifest import Download
from opwheel.matrix import DEFAULT_MATRIX
from opwheel.model.evidence import CheckRun
from opwheel.release.gate.proof import PUBLISHED
from opwheel.wheel import WheelRef

ADDITION = "(addition)"  # the profile of a plan that only adds cells to a published release


def addition_plan(plan: Plan, build_ids: Collection[str]) -> Plan:
    """Narrow a plan to some builds. Each keeps all its cells, so it is compiled as it would be in a whole release."""
    cells = tuple(cell for cell in plan.cells if cell.build in build_ids)
    builds = tuple(build for build in plan.builds if build.id in build_ids)
    return replace(plan, profile=ADDITION, cells=cells, builds=builds, dropped=(), gpu_gaps=(), kernel_groups=())


def published_cell(published: Manifest, build: Build) -> ReleasedCell | None:
    """If the release has the wheel that this build would make, return a cell that it serves."""
    version = Version(f"{published.version}+{build.local_version}")
    for served in published.cells:
        name = WheelRef(served.wheel.filename, "")
        python_tags = {f"{tag.interpreter}-{tag.abi}" for tag in name.tags}
        is_same_name = served.os == build.os and name.version == version and build.python_tag in python_tags
        if is_same_name and not served.wheel.earlier:
            return served
    return None


def reused_result(published: Manifest, plan: Plan, build: Build) -> BuildResult | None:
    """If the release has the wheel that this build would make, return a record which says only that it is built."""
    served = published_cell(published, build)
    if served is None:
        return None
    if served.gpu_archs != build.gpu_archs:
        raise UsageError(
            f"{served.wheel.filename} is published for the GPUs {', '.join(served.gpu_archs)}, and is never replaced; "
            "run this from a branch whose matrix has those gpu_archs, or tag a new version"
        )
    # Whatever differed from the commit has passed the gate once, which only ci.before_build's changes do.
    origin = Origin(commit=published.commit, dirty=published.dirty, prepared=True) if published.commit else None
    cells = tuple(CellResult(id=cell.id, framework_version=cell.framework_version) for cell in plan.cells_of(build))
    result = BuildResult(build=build.id, wheel=served.wheel, cells=cells, builder=PUBLISHED, origin=origin)
    result = replace(result, device_code=served.wheel.device_code)
    return result.with_runs(CheckRun(served.wheel.sha256, "build", "ok", cell.id) for cell in cells)


def add_to_release(published: Manifest, added: Manifest, commit: str | None, advice: str = "") -> Manifest:
    """Return a release's manifest once `added`, which was built from `commit`, is part of it.

    `advice` ends a refusal if the release lacks some of the cells.
    """
    if published.package != added.package:
        raise WheelFault(f"the release {published.tag} is one of {published.package}, not of {added.package}")
    served = {cell.id for cell in published.cells}
    if served.issuperset(cell.id for cell in added.cells):
        advice = ""
    if narrowed := _without_rebuilt_wheels(published, added):
        added = narrowed
    else:
        _refuse_other_sources(published, added, commit, advice)
    if wheel := replaced_wheel(published, added):
        raise never_replaced(published.tag, wheel.filename, wheel.sha256, advice)

    new_cells = tuple(cell for cell in added.cells if cell.id not in served)
    # A failure keeps installers from a published wheel, so it is recorded even if no wheel is new.
    missing = tuple(cell for cell in added.missing if new_cells or cell.failed)
    return merge_manifests(published, replace(added, cells=new_cells, missing=missing))


def _refuse_other_sources(published: Manifest, added: Manifest, commit: str | None, advice: str) -> None:
    if published.commit and not published.commit.startswith(commit or ""):
        raise WheelFault(
            f"the release {published.tag} holds wheels of the commit {published.commit[:12]}, and these are of "
            f"another; tag a new version{advice}"
        )
    if not published.commit and published.sources and added.sources not in (None, published.sources):
        raise WheelFault(
            f"the release {published.tag} holds wheels of other sources, and git knows no commit of them; raise the "
            "version, or undo every change but the matrix's, new files too, and build again"
        )


def _without_rebuilt_wheels(published: Manifest, added: Manifest) -> Manifest | None:
    """Leave out the published wheels that were merely built again. Return None if none is left, or sources differ."""
    if not published.sources or published.sources != added.sources:
        return None
    if added.pypi:  # a merged wheel must be made of the published wheels
        return None
    by_id = {cell.id: cell for cell in published.cells}
    cells = tuple(cell for cell in added.cells if not _is_rebuilt(cell, by_id.get(cell.id)))
    filenames = {cell.wheel.filename for cell in cells}
    downloads = tuple(each for each in added.downloads if each.source in filenames)
    return replace(added, cells=cells, downloads=downloads, commit=published.commit) if cells else None


def _is_rebuilt(cell: ReleasedCell, published: ReleasedCell | None) -> bool:
    if published is None or published.wheel.sha256 == cell.wheel.sha256:
        return False
    return (published.settings, published.gpu_archs) == (cell.settings, cell.gpu_archs)


def how_to_add(published: Manifest, matrix_file: Path, site: str | None) -> str:
    """Return the end of a refusal, with the commands that add cells to a release on GitHub or on a site."""
    to = f" --to {shlex.quote(site)}" if site else ""
    matrix = "" if matrix_file == DEFAULT_MATRIX else f" --matrix {shlex.quote(str(matrix_file))}"
    planning = f"opwheel plan --tag {published.tag}{to}{matrix} --json > ../plan.json"
    commands = ["opwheel build --plan ../plan.json", f"opwheel publish --plan ../plan.json{to}"]
    if published.commit:
        commands = [f"git switch --detach {published.commit[:12]}", *commands, "git switch -"]
    lead = ". Or add only the cells that it lacks, from the sources that it was made of:"
    return "\n  ".join([lead, planning, *commands])


def merge_manifests(first: Manifest, second: Manifest) -> Manifest:
    """List the wheels of both. A cell that failed stays failed until some wheel serves it."""
    known = {(cell.id, cell.wheel.filename) for cell in first.cells}
    new_cells = [cell for cell in second.cells if (cell.id, cell.wheel.filename) not in known]
    cells = (*first.cells, *new_cells)

    served = {cell.id for cell in cells}
    missing = {cell.id: cell for cell in first.missing}
    for cell in second.missing:
        if cell.id not in missing or not missing[cell.id].failed:
            missing[cell.id] = cell
    merged = replace(first, cells=cells, missing=tuple(cell for cell in missing.values() if cell.id not in served))
    merged = replace(merged, downloads=_downloads_of(merged, second.downloads))
    if second.pypi and (not first.pypi or Version(second.pypi[0].version) >= Version(first.pypi[0].version)):
        merged = replace(merged, pypi=second.pypi)
    if not new_cells:
        return merged
    return replace(
        merged,
        commit=first.commit if first.commit == second.commit else None,
        dirty=first.dirty or second.dirty,
        runs=tuple(dict.fromkeys([*first.runs, *second.runs])),
        no_gpu_runner=first.no_gpu_runner and second.no_gpu_runner,
    )


def _downloads_of(manifest: Manifest, offered: Iterable[Download]) -> tuple[Download, ...]:
    """A name stays with the first file that had it. A new one needs a cell that the manifest gives its wheel."""
    served = {(cell.id, cell.wheel.filename) for cell in manifest.cells}
    by_name = {each.filename: each for each in manifest.downloads}
    wheels = {wheel.filename for wheel in manifest.wheels}  # an earlier one may have a download's name
    for each in offered:
        if each.filename not in wheels and any((cell, each.source) in served for cell in each.cells):
            by_name.setdefault(each.filename, each)
    return tuple(by_name.values())


def replaced_wheel(published: Manifest, added: Manifest) -> ReleasedWheel | None:
    """Return a published wheel that `added` has too, with other bytes."""
    hashes = {wheel.filename: wheel.sha256 for wheel in added.wheels}
    for wheel in published.wheels:
        if wheel.filename in hashes and hashes[wheel.filename] != wheel.sha256:
            return wheel
    return None


def never_replaced(tag: str, filename: str, sha256: str, advice: str = "") -> WheelFault:
    return WheelFault(
        f"the release {tag} already has another {filename} (sha256 {sha256}), and a "
        f"published file is never replaced; tag a new version{advice}"
    )
