"""Turns the build records and the wheels into a manifest, or refuses the release with every reason."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from opwheel.cache import key_of
from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Build, BuildRecord, Coordinates, WheelFile
from opwheel.formats.manifest import Download, Manifest, MissingCell, ReleasedCell, ReleasedWheel
from opwheel.matrix import DEFAULT_MATRIX, Matrix, fill, fill_name, name_values
from opwheel.plan import RELEASE, Project
from opwheel.release.additions import ADDITION, add_to_release, how_to_add
from opwheel.release.downloads import downloads_of, public_copy
from opwheel.release.gate.checkout import Checkout
from opwheel.release.gate.proof import Verdict, by_problem, is_reused, judge
from opwheel.release.gate.provenance import BuiltWheel, provenance_problems, version_hints
from opwheel.release.merges import refuse_losses, served_on_pypi
from opwheel.release.tags import version_of_tag
from opwheel.release.wheelhouse import Wheelhouse
from opwheel.verify import Policy, check_parity
from opwheel.wheel import Metadata, WheelArchive

_PLANNED_KEYS = [key for key in Build.field_names() if key in BuildRecord.field_names()]


@dataclass(frozen=True)
class CheckedRelease:
    """A release that has passed the gate, with all that a destination needs to publish it."""

    project: Project
    wheelhouse: Wheelhouse
    manifest: Manifest
    metadata: dict[str, bytes]  # each wheel's METADATA, by the wheel's file name
    commit: str | None = None  # known even if the manifest has none, because a reused wheel names no commit

    def added_to(self, published: Manifest | None, site: str | None = None) -> tuple[Manifest, list[ReleasedWheel]]:
        """Return the manifest to publish, and the wheels of this run that it lists. `site` is None for GitHub."""
        plan = self.project.plan
        if published is None and plan.profile == ADDITION:
            raise WheelFault(f"this plan only adds to the release {self.manifest.tag}, which is not published")
        if published is None:
            return self.manifest, self.manifest.wheels
        advice = ""
        if plan.profile == RELEASE and plan.occasion == "release" and not self.manifest.has_earlier_wheels:
            advice = how_to_add(published, Path(plan.root, plan.matrix_file or DEFAULT_MATRIX), site)
        manifest = add_to_release(published, self.manifest, self.commit, advice)
        if self.manifest.pypi and manifest.pypi == self.manifest.pypi:
            served = [cell for cell in manifest.cells if any(cell.id in wheel.cells for wheel in manifest.pypi)]
            refuse_losses(served_on_pypi(self.project.matrix, published), served, manifest.pypi[0].version)
        listed = {(wheel.filename, wheel.sha256) for wheel in manifest.wheels}
        return manifest, [wheel for wheel in self.manifest.wheels if (wheel.filename, wheel.sha256) in listed]

    def downloads_in(self, manifest: Manifest) -> list[Download]:
        """Return those of a manifest's copies that this run can supply."""
        ours = {(each.filename, each.sha256) for each in self.manifest.downloads}
        return [each for each in manifest.downloads if (each.filename, each.sha256) in ours]

    @contextmanager
    def file(self, wheel: WheelFile) -> Iterator[Path]:
        """Lend a wheel or a copy of one for its upload. A copy is made again, and must have the hash that is listed."""
        if isinstance(wheel, Download):
            source = next(each for each in self.manifest.wheels if each.filename == wheel.source)
            with public_copy(self.wheelhouse.path(source)) as copy:
                yield copy
        else:
            yield self.wheelhouse.path(wheel)
        self.wheelhouse.make_room()


class Refused(WheelFault):
    def __init__(self, reasons: Sequence[str]) -> None:
        self.reasons = reasons
        super().__init__("\n  ".join(["the release is refused:", *reasons]))


def pass_gate(project: Project, wheelhouse: Wheelhouse, tag: str | None, commit: str | None = None) -> CheckedRelease:
    """Check a release. `tag` defaults to the one for the wheels' version, and `commit` to the checkout's."""
    plan, matrix = project.plan, project.matrix
    if plan.profile not in (RELEASE, ADDITION):
        raise UsageError(f"this plan is of the {plan.profile} profile; a release needs that of `release`")
    if any(result.merged_from for result in wheelhouse.results):
        raise UsageError(
            f"{wheelhouse.folder} holds merged wheels; name it with --merged, and `build`'s folder with --dir"
        )
    checkout = Checkout(project, commit, wheelhouse.folder)

    verdicts = judge(project, wheelhouse.results, for_release=True, checkout=checkout)
    passed = [verdict for verdict in verdicts if not verdict.problem]
    blocking = [verdict for verdict in verdicts if verdict.blocks]
    if blocking or not passed:
        raise Refused([*by_problem(blocking or verdicts), *provenance_problems(_wheels_of(verdicts), checkout)])

    wheels = _wheels_of(passed)
    filenames = {_package_and_version(wheel): wheel.file.filename for wheel in wheels}
    if problem := _version_problem(filenames, tag, checkout):
        raise Refused([problem, *version_hints(wheels)])
    package, version = next(iter(filenames))

    metadata, downloads, problems = _inspect_wheels(wheels, wheelhouse, project, verdicts)
    problems += provenance_problems(wheels, checkout)
    if problems:
        raise Refused(problems)

    if plan.occasion != "release":
        tag = plan.tag
    origins = [wheel.origin for wheel in wheels if wheel.origin]
    built_from = origins[0].commit if origins else None
    sources = {origin.sources for origin in origins if origin.sources}
    manifest = Manifest(
        package=package,
        version=str(version),
        tag=tag or fill(matrix.release.tag, {"version": str(version)}),
        commit=built_from if len(origins) == len(wheels) else None,
        sources=sources.pop() if len(sources) == 1 else None,
        dirty=any(origin.dirty for origin in origins),
        nightly=plan.occasion == "nightly",
        no_gpu_runner=matrix.ci.gpu == "none" and not any(verdict.outcome.proof == "gpu" for verdict in verdicts),
        cells=tuple(_released_cell(verdict, matrix, metadata) for verdict in passed),
        missing=tuple(_missing_cell(verdict) for verdict in verdicts if verdict.problem),
        downloads=tuple(downloads),
    )
    return CheckedRelease(project, wheelhouse, manifest, metadata, built_from)


def checksums(wheels: Iterable[WheelFile]) -> str:
    """Return the wheels' hashes in the format of `sha256sum --check`."""
    return "".join(f"{wheel.sha256}  {wheel.filename}\n" for wheel in wheels)


def _wheels_of(verdicts: list[Verdict]) -> list[BuiltWheel]:
    by_build = {}
    for verdict in verdicts:
        result = verdict.result
        if result.wheel:
            by_build[result.build] = BuiltWheel(verdict.build, result.wheel, result.origin, is_reused(result))
    return list(by_build.values())


def _package_and_version(wheel: BuiltWheel) -> tuple[str, Version]:
    """Return the wheel's package and public version. Refuse a file name that does not fit the plan."""
    build, filename = wheel.build, wheel.file.filename
    try:
        package, version, _, _ = parse_wheel_filename(filename)
    except InvalidWheelFilename as error:
        raise UsageError(f"the record of {build.id} names no wheel: {error}") from error
    if version.local != build.local_version:
        raise Refused([f"{filename} is left from another matrix: {build.id} gives +{build.local_version}"])
    if build.night not in (None, version.dev):
        raise Refused([f"{filename} is not the nightly of {build.night}; build it from this plan"])
    return package, Version(version.public)


def _version_problem(filenames: dict[tuple[str, Version], str], tag: str | None, checkout: Checkout) -> str | None:
    if len(filenames) > 1:
        return f"the wheels are not of one package and version: {', '.join(filenames.values())}; build them all again"
    if checkout.project.plan.occasion != "release":
        return None
    _, version = next(iter(filenames))
    if tag:
        if version_of_tag(checkout.project.matrix.release.tag, tag) != version:
            return f"the tag is {tag}, but the wheels have the version {version}"
        return None
    # A version that comes from git changes with a new tag, while every file stays as it was.
    tags = checkout.release_tags()
    if tags and version not in tags:
        return (
            f"the commit is tagged {', '.join(tags.values())}, but the wheels have the version {version}; "
            "build them again, or name their tag with --tag"
        )
    return None


def _inspect_wheels(
    wheels: list[BuiltWheel], wheelhouse: Wheelhouse, project: Project, verdicts: list[Verdict]
) -> tuple[dict[str, bytes], list[Download], list[str]]:
    """Open each wheel, one variant at a time to save disk. Return each METADATA, the copies and the problems."""
    matrix = project.matrix
    good = {verdict.cell.id for verdict in verdicts if not verdict.problem}
    failed = [verdict.cell for verdict in verdicts if verdict.failed]
    by_variant = defaultdict(list)
    for wheel in wheels:
        by_variant[wheel.build.local_version].append(wheel)

    metadata, downloads, problems = {}, [], []
    for variant in by_variant.values():
        by_os: dict[str, Path] = {}
        for wheel in variant:
            try:
                with WheelArchive(wheelhouse.path(wheel.file)) as archive:
                    metadata[wheel.file.filename] = archive.metadata.content
                    if not wheel.is_reused:  # a reused wheel was built on an earlier plan, and checked on this one
                        _check_built_as_planned(archive, wheel.build)
                    if project.plan.occasion != "nightly":  # which has no sdist to guess a name
                        cells = [cell for cell in project.plan.cells_of(wheel.build) if cell.id in good]
                        downloads += downloads_of(archive, matrix, cells, failed)
                by_os.setdefault(wheel.build.os, archive.path)
            except WheelFault as fault:
                problems.append(str(fault))
        if len(by_os) > 1:
            problems += _parity_problems(list(by_os.values()), Policy.from_matrix(matrix, variant[0].build.framework))
        wheelhouse.make_room()
    return metadata, downloads, problems


def _parity_problems(paths: list[Path], policy: Policy) -> Iterator[str]:
    for finding in check_parity(paths, policy):
        if finding.blocks:
            yield f"{finding.file} {finding.brief}. {finding.remedy}"


def _check_built_as_planned(archive: WheelArchive, build: Build) -> None:
    """Compare a wheel's record with the plan, since a build keeps its id when its GPUs or patch release change."""
    record = BuildRecord.of_wheel(archive)
    if record is None:
        raise WheelFault(f"{archive.path.name} holds no build record; run `opwheel build` again")
    built = json.loads(replace(record, gpu_archs=record.promised_archs).to_json())
    planned = json.loads(build.to_json())
    changes = [f"{key} is {built[key]}, not {planned[key]}" for key in _PLANNED_KEYS if built[key] != planned[key]]
    if changes:
        raise WheelFault(
            f"{archive.path.name} is left from another plan: its {' and its '.join(changes)}; "
            "build it again, or pass the --plan that it was built from"
        )


def _released_cell(verdict: Verdict, matrix: Matrix, metadata: dict[str, bytes]) -> ReleasedCell:
    cell, build, wheel = verdict.cell, verdict.build, verdict.wheel
    proof = verdict.outcome.proof
    assert wheel and proof
    settings = verdict.result.origin and verdict.result.origin.settings
    return ReleasedCell(
        **cell.to_dict(Coordinates.field_names()),
        variant=cell.variant,
        index_path=fill_name(matrix.naming.index_path, name_values(cell.framework, cell.framework_version, cell.cuda)),
        wheel=ReleasedWheel(
            **wheel.to_dict(),
            requires_python=Metadata(metadata[wheel.filename]).requires_python,
            metadata_sha256=hashlib.sha256(metadata[wheel.filename]).hexdigest(),
            device_code=verdict.result.device_code,
        ),
        proof="links" if proof == "imports" else proof,
        imported=proof == "imports",
        gpu=verdict.outcome.gpu,
        gpu_archs=build.gpu_archs,
        abi=build.abi,
        cuda_abi=build.cuda_abi,
        framework_distribution=cell.framework_file.name if cell.framework_file else None,
        framework_cuda=cell.framework_cuda,
        framework_index=cell.framework_index,
        companions=tuple(wheel.name for wheel in cell.companions),
        requires=cell.requires,
        gpu_requires=cell.gpu_requires,
        settings=key_of(sorted(settings.items()))[:16] if settings else None,
    )


def _missing_cell(verdict: Verdict) -> MissingCell:
    """Describe a cell in fixed words, since the verdict's own may quote what a compiler or a script printed."""
    failure = verdict.outcome.failure
    if failure:
        reason = f"failed: {failure.check}" + (" on a GPU" if failure.device == "gpu" else "")
    elif not verdict.cell.resolved:
        reason = "unresolved"
    else:
        reason = "not checked" if verdict.wheel else "missing"
    return MissingCell(**verdict.cell.to_dict(Coordinates.field_names()), reason=reason, failed=verdict.failed)
