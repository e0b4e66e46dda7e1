"""Groups cells into builds, as far as one wheel serves them, and finds the GPUs that the builds leave out."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache

from packaging.version import InvalidVersion, Version

from opwheel.cuda import CPU, GpuArch, cuda_major, cuda_order, cuda_tag
from opwheel.cuda.facts import servable_gpus
from opwheel.errors import UsageError
from opwheel.formats import Build, Coordinates, GpuGap
from opwheel.frameworks import FRAMEWORKS
from opwheel.matrix import Matrix, fill_name, name_values
from opwheel.model.platform import Python
from opwheel.plan.build_settings import split_archs
from opwheel.plan.cells import Candidate


def group_cells(matrix: Matrix, candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Return the cells of each build, oldest first."""
    by_key = defaultdict(list)
    for candidate in candidates:
        by_key[_build_key(matrix, candidate)].append(candidate)
    groups = []
    for members in by_key.values():
        members.sort(key=lambda member: (member.version, member.python, cuda_order(member.cell.cuda)))
        while members:
            # An abi3 wheel serves no Python older than the one that it is built with. Those get another build.
            floor = members[0].python if matrix.python_abi == "abi3" else Python(0)
            groups.append([member for member in members if member.python >= floor])
            members = [member for member in members if member.python < floor]
    return groups


def make_build(matrix: Matrix, members: list[Candidate]) -> Build:
    oldest = members[0]
    cell, settings = oldest.cell, oldest.settings
    toolkit = None if cell.cuda == CPU else settings.toolkit or cell.cuda
    archs: tuple[str, ...] = ()
    skipped_archs: tuple[str, ...] = ()
    if toolkit:
        wanted = settings.gpu_archs or FRAMEWORKS[cell.framework].default_archs(toolkit)
        archs, skipped_archs = split_archs(wanted, toolkit)
    return Build(
        **vars(cell),
        cells=tuple(member.cell.id for member in members),
        resolved=oldest.offer.is_resolved,
        python_tag=_python_tag(matrix, oldest.python),
        abi=matrix.frameworks[cell.framework].abi,
        cuda_abi=matrix.cuda_abi,
        local_version=_normalized(written_local_version(matrix, cell)),
        toolkit=toolkit,
        gpu_archs=archs,
        skipped_archs=skipped_archs,
        environment=dict(settings.environment),
        patches=settings.patches,
        before=settings.before,
        system_packages=settings.system_packages,
        toolkit_path=settings.toolkit_path and settings.toolkit_path.replace("{toolkit}", toolkit or ""),
        image=settings.image,
        runner=settings.runner,
    )


def _build_key(matrix: Matrix, candidate: Candidate) -> Hashable:
    """Cells share a build if their keys are equal."""
    cell = candidate.cell
    python = None if _serves_many_pythons(matrix, candidate.python) else cell.python
    version = None if matrix.frameworks[cell.framework].abi == "stable" else cell.framework_version
    cuda = cuda_major(cell.cuda) if matrix.cuda_abi == "major" else cell.cuda
    # Unresolved cells stay apart, so that an unreachable index does not hold up those that can be built.
    return cell.os, python, cell.framework, version, cuda, candidate.settings, candidate.offer.is_resolved


def _serves_many_pythons(matrix: Matrix, python: Python) -> bool:
    return matrix.python_abi == "none" or (matrix.python_abi == "abi3" and not python.free_threaded)


def _python_tag(matrix: Matrix, python: Python) -> str:
    if matrix.python_abi == "none":
        return "py3-none"
    if _serves_many_pythons(matrix, python):
        return f"{python.tag}-abi3"
    return f"{python.tag}-{python.abi}"


def written_local_version(matrix: Matrix, cell: Coordinates) -> str:
    """Return a cell's local version as the matrix spells it."""
    values = name_values(cell.framework, cell.framework_version, cell.cuda)
    values["stable"] = ".stable" if matrix.frameworks[cell.framework].abi == "stable" else ""
    if matrix.cuda_abi == "major":
        values["cuda_tag"] = cuda_tag(cuda_major(cell.cuda))
    return fill_name(matrix.naming.local_version, values)


@cache
def _normalized(text: str) -> str:
    try:
        return str(Version(f"0+{text}").local)  # as it will be in the file's name
    except InvalidVersion:
        raise UsageError(
            f"naming.local_version gives {text!r}; a wheel's can hold only letters and digits, with dots between them"
        ) from None


def gpu_gaps(builds: Iterable[Build]) -> Iterator[GpuGap]:
    """Yield one gap for each system, toolkit and list of archs that leaves out a GPU."""
    distinct = {(build.os, build.toolkit, build.gpu_archs): build for build in builds}
    for build in distinct.values():
        if build.toolkit:
            gap = _gap_of(build, build.toolkit)
            if gap.skipped or gap.through_ptx or gap.skips_later_gpus:
                yield gap


def _gap_of(build: Build, toolkit: str) -> GpuGap:
    machine_code = [replace(arch, ptx=False) for arch in build.archs]
    ptx = [arch for arch in build.archs if arch.ptx]
    skipped: list[str] = []
    through_ptx: list[str] = []
    for gpu in servable_gpus(toolkit, build.platform):
        if any(arch.runs_on(gpu, toolkit) for arch in machine_code):
            continue
        if any(arch.runs_on(gpu, toolkit) for arch in ptx):
            through_ptx.append(str(GpuArch(gpu)))
        else:
            skipped.append(str(GpuArch(gpu)))
    return GpuGap(
        os=build.os,
        toolkit=toolkit,
        gpu_archs=build.gpu_archs,
        skipped=tuple(skipped),
        through_ptx=tuple(through_ptx),
        skips_later_gpus=all(arch.suffix for arch in ptx),
    )
