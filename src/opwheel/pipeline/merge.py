"""`opwheel merge`: merges proven wheels, and proves the merged bytes as those of any other wheel.

The output folder is a wheelhouse, with a record for each variant in each merged wheel.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from opwheel import process
from opwheel.cache import key_of
from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.files import sha256_of
from opwheel.formats import BuildResult, result_path
from opwheel.formats.result import readable_results
from opwheel.merge.wheel import merge_wheels
from opwheel.model.platform import PLATFORMS, Platform
from opwheel.own_code import code_digest
from opwheel.pipeline import checks, wheelhouse
from opwheel.pipeline.build_state import BuildState
from opwheel.pipeline.session import Session
from opwheel.plan import RELEASE, select_builds
from opwheel.plan.merges import Merge, merged_project
from opwheel.release.destinations.pypi.updates import post_release, why_no_post_release
from opwheel.release.gate.proof import Verdict, by_problem, judge
from opwheel.release.merges import choose_merges
from opwheel.release.preflight import check_pypi_variant
from opwheel.release.wheelhouse import Wheelhouse


@dataclass
class _MergeState:
    """One merged wheel on its way through the stages."""

    merge: Merge
    parts: list[BuildState]
    earlier: list[BuildResult | None]  # each part's record from before this run
    wheel: Path | None = None  # in the cache, if it has to be checked

    @property
    def has_passed(self) -> bool:
        """Its requirement admits every cell, so none is optional. As for a build, a GPU's failure withholds nothing."""
        has_passed_now = all(part.has_passed(cell) for part in self.parts for cell in part.planned)
        failures = [failure for part in self.parts for failure in part.result().failures]
        return has_passed_now and all(failure.device == "gpu" for failure in failures)


def run_merges(
    session: Session, source: Path, globs: Sequence[str] | None = None, post: int | None = None
) -> list[BuildState]:
    """Merges the wheels that `opwheel build` left in `source`. With `globs`, only the wheels that serve those cells."""
    if session.out.resolve() == source.resolve():
        raise UsageError(f"{source} holds the wheels to merge, so --out must be another folder")
    if session.project.plan.profile == RELEASE:
        check_pypi_variant(session.project.matrix, session.project.plan)
    built = Wheelhouse(source)
    verdicts = judge(session.project, built.results, for_release=False)
    choice = choose_merges(session.project.matrix, session.project.plan, _lacking_cells(session, built, verdicts))
    for note in choice.notes:
        session.warn(note)
    merges = _wanted_merges(session, built, choice.merges, globs)
    _refuse_unproven(merges, verdicts)
    sources = wheels_to_merge(built, merges)
    version = None if post is None else _post_version(sources.values(), post)
    return merge_and_prove(session, merges, sources, version)


def wheels_to_merge(built: Wheelhouse, merges: Sequence[Merge]) -> dict[str, Path]:
    """Returns the wheel of each build that goes into these."""
    needed = {build.id for merge in merges for build in merge.builds}
    files = {result.build: result.wheel for result in built.results if result.build in needed}
    return {build: built.path(file) for build, file in files.items() if file}


def merge_and_prove(
    session: Session, merges: Sequence[Merge], sources: Mapping[str, Path], version: str | None = None
) -> list[BuildState]:
    """Makes and checks the merged wheels. `sources` has each build's wheel. A failure stops no other merged wheel."""
    update = session.project.plan.pypi_update
    version = version or (update.version if update else None)
    checks.smoke_script(session.project.matrix, session.project.root)
    session = replace(session, project=merged_project(session.project, merges))
    states = [_resumed(session, merge) for merge in merges]
    session.make_out()
    # With little disk, each framework release is fetched once and serves every wheel before the next one comes.
    for batch in [states] if session.low_disk else [[state] for state in states]:
        for state in batch:
            _merge(state, [sources[build.id] for build in state.merge.builds], version)
        unchecked = [(part, state.wheel) for state in batch for part in state.parts if state.wheel]
        for part, wheel in sorted(unchecked, key=lambda pair: (pair[0].planned[0].variant, pair[0].build.id)):
            _check(part, wheel)
        for state in batch:
            if not state.parts[0].unchanged:
                _finish(state)
    return [part for state in states for part in state.parts]


def _post_version(wheels: Iterable[Path], number: int) -> str:
    own = max(Version(parse_wheel_filename(wheel.name)[1].public) for wheel in wheels)
    if reason := why_no_post_release(own, ()):
        raise UsageError(f"--post: {reason}")
    version = post_release(own, number)
    if version <= own:
        raise UsageError(f"--post: the wheels are of {own}, so {version} would not be newer")
    return str(version)


def _lacking_cells(session: Session, built: Wheelhouse, verdicts: Sequence[Verdict]) -> set[str]:
    """Returns the optional cells to go without. Of wheels that could be released, those are the gate's."""
    if not any(verdict.cell.optional for verdict in verdicts):
        return set()
    for_release = judge(session.project, built.results, for_release=True)
    is_releasable = not any(each.blocks for each in for_release) and not all(each.problem for each in for_release)
    return {each.cell.id for each in (for_release if is_releasable else verdicts) if each.problem and not each.blocks}


def _wanted_merges(
    session: Session, built: Wheelhouse, planned: Sequence[Merge], globs: Sequence[str] | None
) -> list[Merge]:
    """Returns the wheels that were named or else, as `build` may have run for a few only, those that it has begun."""
    project = session.project
    if any(result.merged_from for result in built.results):
        raise UsageError(f"{built.folder} holds merged wheels; name the folder that `opwheel build` wrote")
    if globs:
        named = {cell for part in select_builds(merged_project(project, planned).plan, globs) for cell in part.cells}
        return [merge for merge in planned if any(cell.id in named for cell in merge.cells)]
    recorded = {result.build for result in built.results}
    begun = [merge for merge in planned if any(build.id in recorded for build in merge.builds)]
    if not begun:
        raise UsageError(f"{built.folder} holds no wheel of this plan; run `opwheel build` first")
    others = [merge.id for merge in planned if merge not in begun]
    if others:
        session.notice(f"{built.folder} holds nothing to merge for {', '.join(others)}")
    return begun


def _refuse_unproven(merges: Sequence[Merge], verdicts: Sequence[Verdict]) -> None:
    cells = {cell.id for merge in merges for cell in merge.cells}
    unproven = [verdict for verdict in verdicts if verdict.problem and verdict.cell.id in cells]
    if unproven:
        kind = WheelFault if any(verdict.failed for verdict in unproven) else CannotCheck
        lead = "only proven wheels are merged; run `opwheel build` for these:"
        raise kind("\n  ".join([lead, *by_problem(unproven)]))


def _resumed(session: Session, merge: Merge) -> _MergeState:
    if session.smoke and PLATFORMS[merge.os] != Platform.host():
        session.notice(f"the wheels for {merge.os} are only verified here; run `opwheel smoke --dir` on that platform")
        session = replace(session, smoke=False)
    state = _MergeState(merge, [], [])
    for build in merge.builds:
        part = merge.part(build)
        earlier = wheelhouse.earlier_result(session.out, part)
        if earlier and not earlier.merged_from:
            raise UsageError(f"{session.out} holds what `opwheel build` wrote; choose another folder with --out")
        state.earlier.append(earlier)
        state.parts.append(BuildState(session, part, earlier.runs if earlier else (), merged_from=build.id))
    return state


def _merge(state: _MergeState, sources: Sequence[Path], version: str | None) -> None:
    """Merges into the cache, unless the output folder has this very wheel, checked in this very way."""
    first = state.parts[0]
    session = first.session
    max_size = session.project.matrix.release.pypi.max_size
    code = code_digest("merge", "wheel", "portable", "formats", "frameworks")
    inputs = key_of(code, list(map(sha256_of, sources)), version, max_size)
    for part in state.parts:
        part.inputs, part.checks = inputs, checks.checks_digest(part.session, part.build)
        part.script = checks.script_digest(session.project)
    if _is_unchanged(state):
        for part, earlier in zip(state.parts, state.earlier, strict=True):
            assert earlier
            part.resume_from(earlier)
            part.unchanged = True
        return

    for part in state.parts:
        part.log.unlink(missing_ok=True)
    with first.phase("merge"), first.recording_errors(*first.planned):
        folder = session.store.cache.folder(
            "built", inputs, lambda out: merge_wheels(sources, out, version=version, max_size=max_size)
        )
        state.wheel = next(folder.glob("*.whl"))
    sha256 = sha256_of(state.wheel) if state.wheel else None
    for part in state.parts:
        part.sha256 = sha256
        for cell in part.planned:
            if sha256:
                part.record(cell, "build", "ok")
            elif part is not first:
                part.record(cell, "build", first.runs[0].outcome, problem=f"not merged: see {first.build.id}")


def _is_unchanged(state: _MergeState) -> bool:
    files = set()
    for part, earlier in zip(state.parts, state.earlier, strict=True):
        if earlier is None or earlier.status != "ok" or (earlier.inputs, earlier.checks) != (part.inputs, part.checks):
            return False
        files.add(earlier.wheel)
    return all(file and wheelhouse.holds(state.parts[0].session.out, file) for file in files)


def _check(part: BuildState, wheel: Path) -> None:
    session = part.session
    if session.smoke:
        session.make_room_for(part.planned[0])
    checks.verify_cells(part, wheel)
    if session.smoke:
        checks.smoke_needed_cells(part, wheel, at_once=session.total_jobs())


def _finish(state: _MergeState) -> None:
    """Puts the wheel into the output folder if every variant has passed, and writes the records."""
    first = state.parts[0]
    out = first.session.out
    if state.wheel and state.has_passed:
        with first.recording_errors(*first.planned):
            wheelhouse.deliver(out, state.wheel)
            file = wheelhouse.describe(out / state.wheel.name)
            for part in state.parts:
                part.wheel = file
    elif state.wheel:
        for part in state.parts:
            process.note(part.log, f"the wheel that did not pass is {state.wheel}")
    runs = [run for part in state.parts for run in part.runs]
    for part, earlier in zip(state.parts, state.earlier, strict=True):
        with part.recording_errors(*part.planned):
            wheelhouse.write_record(out, earlier, part.result(), runs)
    _forget_dropped_variants(state)


def _forget_dropped_variants(state: _MergeState) -> None:
    """Removes the records of variants that this wheel held once, and whose file has now gone or been replaced."""
    out = state.parts[0].session.out
    files = [*(part.wheel for part in state.parts), *(earlier.wheel for earlier in state.earlier if earlier)]
    names = {file.filename for file in files if file}
    own = {part.build.id for part in state.parts}
    for result in readable_results(out):
        is_dropped = result.merged_from and result.build not in own
        if is_dropped and result.wheel and result.wheel.filename in names and not wheelhouse.holds(out, result.wheel):
            result_path(out, result.build).unlink(missing_ok=True)
