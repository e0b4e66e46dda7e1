"""Chooses the `gpu_archs` of a new matrix: the package's own list, or else its framework's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opwheel.build.scripts.archs import StatedArchs
from opwheel.cuda import OLDEST_PROVISIONED, GpuArch, toolkit_facts
from opwheel.plan.build_settings import split_archs


@dataclass(frozen=True)
class ArchChoice:
    archs: tuple[str, ...]
    is_own: bool
    floor: GpuArch | None = None  # if it took some of the framework's away
    by_cuda: dict[str, tuple[str, ...]] = field(default_factory=dict)  # where `archs` would not do
    must_be_forced: bool = False  # the script names only archs that none of the toolkits has


def choose_archs(stated: StatedArchs, frameworks: Sequence[GpuArch], toolkits: Mapping[str, str]) -> ArchChoice:
    """`frameworks` holds the frameworks' own archs, and `toolkits` the toolkit of each CUDA in the matrix."""
    oldest = max(stated.floor, min(toolkit_facts(OLDEST_PROVISIONED).gpus))
    own = [arch for arch in stated.listed if arch.sm >= oldest]
    if any(arch.target in toolkit_facts(toolkit).sm_targets for arch in own for toolkit in toolkits.values()):
        return _own_list(own, stated, toolkits)
    archs = sorted({arch for arch in frameworks if arch.sm >= stated.floor})
    floor = GpuArch(stated.floor) if len(archs) < len(set(frameworks)) else None
    if floor and floor not in archs:
        archs.insert(0, floor)
    if archs:
        archs[-1] = replace(archs[-1], ptx=stated.takes_ptx)
    return ArchChoice(tuple(map(str, archs)), is_own=False, floor=floor, must_be_forced=stated.is_fixed)


def _own_list(own: list[GpuArch], stated: StatedArchs, toolkits: Mapping[str, str]) -> ArchChoice:
    if not stated.is_fixed:
        own = sorted({*own, *(arch for toolkit in toolkits.values() for arch in _successors(own, toolkit))})
    if not stated.takes_ptx:
        own = [replace(arch, ptx=False) for arch in own]
    archs = _with_one_ptx(own)
    by_cuda = {}
    for cuda, toolkit in toolkits.items():
        # The plan passes +PTX on to an older arch, for which a fixed list may have none.
        possible = [arch for arch in own if arch.target in toolkit_facts(toolkit).sm_targets]
        planned = map(GpuArch.parse, split_archs(archs, toolkit)[0])
        if stated.is_fixed and any(arch.ptx and arch not in possible for arch in planned):
            by_cuda[cuda] = _with_one_ptx(possible)
    return ArchChoice(archs, is_own=True, by_cuda=by_cuda)


def _successors(own: Sequence[GpuArch], toolkit: str) -> list[GpuArch]:
    """Return the toolkit's oldest arch, if only code that it cannot compile serves that GPU, as 7.0 does 7.5."""
    oldest = min(toolkit_facts(toolkit).gpus)
    is_served = any(replace(arch, ptx=False).runs_on(oldest) for arch in own)
    return [GpuArch(oldest)] if is_served and all(arch.sm != oldest for arch in own) else []


def _with_one_ptx(archs: Sequence[GpuArch]) -> tuple[str, ...]:
    """Later GPUs take the newest PTX. That of a special target serves none of them."""
    newest = max((arch for arch in archs if arch.ptx and not arch.suffix), default=None)
    return tuple(str(replace(arch, ptx=arch == newest)) for arch in archs)
