"""Verifies one earlier wheel wherever it is meant to work. It serves only the cells where it has passed."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from opwheel.cache import Store
from opwheel.cuda import CPU
from opwheel.cuda.device_code import archs_of
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.files import sha256_of
from opwheel.formats import Coordinates, ReleasedCell, ReleasedWheel
from opwheel.frameworks import FRAMEWORKS
from opwheel.matrix import Matrix, fill_name, name_values
from opwheel.release.earlier.environments import Environment, environments_of
from opwheel.verify import Policy, verify_wheel
from opwheel.verify.python.package import Package
from opwheel.verify.rules.glibc import needed_minor
from opwheel.verify.rules.gpu import own_gpu_code
from opwheel.verify.wheel import Wheel, read_wheel
from opwheel.wheel import WheelArchive


@dataclass(frozen=True)
class VerifiedWheel:
    cells: list[ReleasedCell]
    metadata: bytes
    notes: list[str]  # on the CUDA versions that it goes without


def verify_earlier(path: Path, against: Requirement | None, matrix: Matrix, store: Store) -> VerifiedWheel:
    wheel = read_wheel(path)
    if wheel.contents.record or wheel.contents.merged:
        raise WheelFault("opwheel made it, so it must pass the gate")
    meant_for = environments_of(wheel, against, matrix, store)
    described = ReleasedWheel(
        filename=path.name,
        sha256=sha256_of(path),
        size=wheel.size,
        requires_python=wheel.metadata.requires_python,
        metadata_sha256=hashlib.sha256(wheel.metadata.content).hexdigest(),
        earlier=True,
        renamed=_is_renamed(wheel),
        glibc_minor=needed_minor(Package(wheel.contents, meant_for[0].cell.target)),
    )
    by_cuda = defaultdict(list)
    for environment in meant_for:
        by_cuda[environment.cell.cuda].append(environment)

    # An index tells CUDA versions apart, but not Pythons. So each CUDA is served whole or not at all.
    cells: list[ReleasedCell] = []
    errors: list[OpwheelError] = []
    for environments in by_cuda.values():
        try:
            cells += [_verified_cell(wheel, described, each, matrix, store) for each in environments]
        except (WheelFault, CannotCheck) as error:
            errors.append(error)
    if not cells:
        raise min(errors, key=lambda error: error.exit_code)
    return VerifiedWheel(cells, wheel.metadata.content, list(map(str, errors)))


def _is_renamed(wheel: Wheel) -> bool:
    """Return whether a local version was added to the file's name, and the wheel is otherwise what that name says."""
    with WheelArchive(wheel.path) as archive:
        name, inside, _, _ = parse_wheel_filename(archive.proper_name)
    outside = Version(wheel.contents.version)
    is_same_package = name == wheel.contents.name == canonicalize_name(wheel.metadata.name or "")
    return is_same_package and inside != outside and inside == Version(outside.public)


def _verified_cell(
    wheel: Wheel, described: ReleasedWheel, environment: Environment, matrix: Matrix, store: Store
) -> ReleasedCell:
    cell, offer = environment.cell, environment.offer
    if not offer.is_resolved:
        raise CannotCheck(f"{cell.id} is unresolved: {offer.note}")
    # What the matrix demands of today's binaries does not bind an older version. What it lets pass holds for both.
    todays = Policy.from_matrix(matrix, cell.framework)
    policy = Policy(optional=todays.optional, waivers=todays.waivers, expects_cuda=cell.cuda != CPU)
    for finding in verify_wheel(wheel.path, offer.wheel, cell.target, store, policy).findings:
        if finding.blocks and not (described.renamed and finding.code == "metadata-mismatch"):
            raise WheelFault(f"on {cell.id}, {finding.file} {finding.brief} [{finding.code}]")
    gpu_code = own_gpu_code(Package(wheel.contents, cell.target).loadable)
    return ReleasedCell(
        **cell.to_dict(Coordinates.field_names()),
        variant=environment.variant,
        index_path=fill_name(matrix.naming.index_path, name_values(cell.framework, cell.framework_version, cell.cuda)),
        wheel=described,
        proof="links",
        gpu_archs=() if cell.cuda == CPU else tuple(map(str, archs_of(gpu_code))),
        framework_distribution=offer.wheel.name if offer.wheel else None,
        framework_cuda=offer.cuda,
        framework_index=offer.index,
        cxx11_abi=FRAMEWORKS[cell.framework].cxx11_abi_of_wheel(offer.wheel, store) if offer.wheel else None,
        requires=offer.requires,
        gpu_requires=offer.gpu_requires,
    )
