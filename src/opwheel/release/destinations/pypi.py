"""Prepares what goes to PyPI: the sdist, and one variant's wheels without their local version."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import InvalidSdistFilename, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from opwheel.build.sdist import build_sdist
from opwheel.build.stamp import restamp_plain
from opwheel.cuda import CPU
from opwheel.formats import RECORD_NAME, Cell, Manifest, ReleasedCell
from opwheel.plan import Project
from opwheel.release.gate import ADDITION, Refused
from opwheel.release.supply import Wheelhouse
from opwheel.store import Store
from opwheel.verify import Policy, verify_wheel
from opwheel.wheel import WheelArchive, installed_path


def prepare_pypi(project: Project, manifest: Manifest, wheelhouse: Wheelhouse, out: Path, store: Store) -> list[Path]:
    """The files to upload. PyPI never takes a name twice, so whatever it would refuse is refused here."""
    settings, files = project.matrix.release.pypi, []
    reasons: list[str] = []
    out.mkdir(parents=True, exist_ok=True)
    if settings.sdist and project.plan.profile != ADDITION:
        files.append(sdist := build_sdist(project, store, out))
        reasons += _sdist_problems(sdist, manifest)
    planned = {cell.id: cell for cell in project.plan.cells}
    builds = {build.id: build for build in project.plan.builds}
    failed_cells = {cell.id for cell in manifest.missing if cell.failed}
    for cell in {cell.wheel.filename: cell for cell in manifest.cells if cell.variant == settings.variant}.values():
        tested = wheelhouse.path(cell.wheel)
        if (plain := restamp_plain(tested, out)) in files:
            reasons.append(f"two wheels of {settings.variant} would both be {plain.name}")
        files.append(plain)
        siblings = project.plan.cells_of(builds[planned[cell.id].build])
        if failed := [each.id for each in siblings if each.id in failed_cells]:
            reasons.append(f"{plain.name} failed on {failed[0]}, where PyPI would offer it too; narrow the matrix")
        reasons += [f"{plain.name} {problem}" for problem in _wheel_problems(plain, tested)]
        reasons += _findings(project, plain, cell, planned[cell.id], store)
        wheelhouse.make_room()
    limit = (
        f"is past PyPI's limit of {settings.max_size.human_readable()}; have it raised, and set release.pypi.max_size"
    )
    reasons += [f"{file.name} {limit}" for file in files if file.stat().st_size > settings.max_size]
    if reasons:
        raise Refused(reasons)
    return files


def _sdist_problems(sdist: Path, manifest: Manifest) -> Iterator[str]:
    try:
        if parse_sdist_filename(sdist.name) != (manifest.package, Version(manifest.version)):
            yield f"the sdist is {sdist.name}, but the wheels are of {manifest.package} {manifest.version}"
    except InvalidSdistFilename as error:
        yield str(error)


def _wheel_problems(plain: Path, tested: Path) -> Iterator[str]:
    if any(tag.platform.startswith("linux_") for tag in parse_wheel_filename(plain.name)[3]):
        yield "has a linux_* tag, which PyPI refuses; build it in a manylinux image"
    with WheelArchive(plain) as archive, WheelArchive(tested) as original:
        for requirement in archive.metadata.requirements:
            if requirement.url:
                yield f"requires {requirement.name} by address, which PyPI refuses"
        # It has not run anywhere itself, so it must be the wheel that did, but for its version.
        if _code_of(archive) != _code_of(original):
            yield f"differs from {tested.name} in more than its version"


def _code_of(archive: WheelArchive) -> dict[str, bytes]:
    digests = {}
    for name in archive.members:
        if not name.startswith(archive.dist_info) and not name.endswith(RECORD_NAME):
            digest = hashlib.sha256()
            for chunk in archive.chunks(name):
                digest.update(chunk)
            digests[installed_path(name) or name.partition("/")[2]] = digest.digest()
    return digests


def _findings(project: Project, plain: Path, released: ReleasedCell, cell: Cell, store: Store) -> list[str]:
    policy = Policy.from_matrix(project.matrix, cell.framework, released.gpu_archs, cell.cuda != CPU)
    findings = verify_wheel(plain, cell.framework_file, cell.target, store, policy).findings
    return [f"{plain.name}: {each.file}: {each.brief or each.message}" for each in findings if each.blocks]
