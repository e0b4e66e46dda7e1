"""Decides whether a run is good: the required check of a pull request, and the gate of a release."""

from collections import defaultdict
from pathlib import Path

from packaging.version import Version
from pydantic import ByteSize

from opwheel.ci.github import actions, markdown
from opwheel.ci.github.jobs import artifact_by_build
from opwheel.ci.github.run_wheelhouse import RunWheelhouse
from opwheel.ci.github.steps.job_summary import fetch_command, without_output, write_run_summary
from opwheel.errors import CannotCheck, WheelFault
from opwheel.files import write_text
from opwheel.formats import MANIFEST_NAME, Manifest, WheelFile, read_results
from opwheel.formats.listing import LISTING_NAME, ListedWheel, RunListing
from opwheel.formats.manifest import CHECKSUMS_NAME
from opwheel.model.serves import minor_of
from opwheel.net.github import connect
from opwheel.plan import Project
from opwheel.release.destinations.github.limits import past_limits
from opwheel.release.destinations.pypi.prepare import prepare_pypi
from opwheel.release.destinations.pypi.rules import rehearsal_address
from opwheel.release.gate.check import Refused, checksums, pass_gate
from opwheel.release.gate.checkout import Checkout
from opwheel.release.gate.merged import pass_merged_gate
from opwheel.release.gate.proof import Verdict, by_problem, is_reused, judge
from opwheel.release.merges import goes_to_pypi
from opwheel.release.wheelhouse import Wheelhouse

_JOB_FAILED = "a job of this run failed or was cancelled; see its log"


def check_pull_request(project: Project | None, wheelhouse: Path, out: Path, job_results: str, skipped: str) -> None:
    """`project` is None if the plan job left no plan, and `skipped` then says why, unless that job failed."""
    if project is None:
        if not skipped or _any_failed(job_results):
            actions.write_summary("## No wheels", "The plan job failed; see its log.")
            raise WheelFault("the plan job failed")
        actions.write_summary("## No wheels were built", markdown.text(f"Skipped, since {skipped}."))
        return
    results = read_results(wheelhouse)
    checkout = Checkout(project)
    verdicts = judge(project, results, for_release=False, checkout=checkout)
    shown = judge(project, without_output(results), for_release=False, checkout=checkout)
    listing = list_run(project, verdicts)
    listing.write(out / LISTING_NAME)
    reasons = _blocking(verdicts)
    if not reasons and _any_failed(job_results):
        reasons = [_JOB_FAILED]
    headline = f"{sum(not verdict.problem for verdict in verdicts)} of {len(verdicts)} cells have a good wheel"
    command = fetch_command(project.matrix) if listing.wheels else ""
    write_run_summary(headline, _blocking(shown) or reasons, shown, results, command)
    if reasons:
        at_fault = any(verdict.blocks and verdict.failed for verdict in verdicts)
        message = "\n  ".join([f"{headline}:", *reasons])
        raise WheelFault(message) if at_fault else CannotCheck(message)


def check_release(
    project: Project, folder: Path, run: int | None, tag: str, out: Path, job_results: str, sdist: Path, merged: Path
) -> list[str]:
    """Write `listing/` and `pypi/` into `out`, and return warnings. All that can stop a release happens here."""
    wheelhouse = RunWheelhouse(folder, project, connect(), run) if run else Wheelhouse(folder)
    verdicts = judge(project, without_output(wheelhouse.results), for_release=True)
    warnings: list[str] = []
    try:
        passed = pass_gate(project, wheelhouse, tag)
        merged_wheels = Wheelhouse(merged)
        if goes_to_pypi(project.matrix, project.plan):
            passed, warnings = pass_merged_gate(passed, merged_wheels)
        manifest = passed.manifest
        if _any_failed(job_results):
            raise Refused([_JOB_FAILED])
        reasons = past_limits(manifest)
        if reasons:
            raise Refused(reasons)
        for_pypi = prepare_pypi(passed, merged_wheels, out / "pypi", sdist, warnings.append)
    except Refused as refusal:
        # Where cells stop the release, the refusal quotes their records.
        is_for_cells = any(each.blocks for each in verdicts) or all(each.problem for each in verdicts)
        shown = _blocking(verdicts) if is_for_cells else refusal.reasons
        write_run_summary(f"{tag} is refused", shown, verdicts, wheelhouse.results)
        raise
    # A wheel that an earlier run built has that run's attestation.
    reused = {result.wheel.filename for result in wheelhouse.results if result.wheel and is_reused(result)}
    built: list[WheelFile] = [wheel for wheel in manifest.wheels if wheel.filename not in reused]
    built += [copy for copy in manifest.downloads if copy.source not in reused]
    write_text(out / "listing" / CHECKSUMS_NAME, checksums(built))
    manifest.write(out / "listing" / MANIFEST_NAME)
    list_run(project, verdicts).write(out / "listing" / LISTING_NAME)
    is_rehearsal = project.plan.occasion == "rehearsal"
    actions.set_outputs(
        pypi="ready" if for_pypi else "",
        test_pypi=rehearsal_address() if is_rehearsal else "",
        attest="ready" if built and not is_rehearsal else "",
    )
    write_run_summary(f"{tag} passes the gate", [], verdicts, wheelhouse.results)
    if manifest.pypi or warnings:
        _write_pypi_summary(manifest, warnings)
    return warnings


def _blocking(verdicts: list[Verdict]) -> list[str]:
    return by_problem(verdict for verdict in verdicts if verdict.blocks)


def _write_pypi_summary(manifest: Manifest, warnings: list[str]) -> None:
    variants = {cell.id: cell.variant for cell in manifest.cells}
    rows = []
    for wheel in manifest.pypi:
        held = dict.fromkeys(variants[cell] for cell in wheel.cells)
        rows.append([wheel.filename, ByteSize(wheel.size).human_readable(), ", ".join(held)])
    table = markdown.table(["Wheel", "Size", "Variants"], rows) if rows else ""
    actions.write_summary("### For PyPI", table, *map(markdown.text, warnings))


def _any_failed(job_results: str) -> bool:
    return not set(job_results.split()) <= {"success", "skipped"}


def list_run(project: Project, verdicts: list[Verdict]) -> RunListing:
    """List the run's good wheels. One that failed a check on a required cell is left out."""
    artifacts = artifact_by_build(project)
    by_build = defaultdict(list)
    for verdict in verdicts:
        by_build[verdict.build.id].append(verdict)
    wheels = []
    for build, own in by_build.items():
        good = [verdict for verdict in own if not verdict.problem]
        failed = [verdict for verdict in own if verdict.failed]
        if good and not any(verdict.blocks for verdict in failed):
            wheels.append(_listed(good, failed, artifacts[build]))
    return RunListing(wheels=tuple(wheels))


def _listed(good: list[Verdict], failed: list[Verdict], artifact: str) -> ListedWheel:
    build, wheel = good[0].build, good[0].wheel
    assert wheel
    versions = [build.framework_version, *(verdict.cell.framework_version for verdict in good)]
    return ListedWheel(
        file=wheel,
        artifact=artifact,
        framework=build.framework,
        framework_versions=tuple(dict.fromkeys(versions)),
        abi=build.abi,
        cudas=tuple(dict.fromkeys(verdict.cell.cuda for verdict in good)),
        cuda_abi=build.cuda_abi,
        gpu_archs=build.gpu_archs,
        failed_on=tuple((each.cell.python, minor_of(Version(each.cell.framework_version))) for each in failed),
    )
