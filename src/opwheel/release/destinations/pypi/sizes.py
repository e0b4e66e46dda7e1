"""Estimates the size of each merged wheel from earlier wheels, so that the limit is known before hours of building."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opwheel.cuda import CPU, cuda_major
from opwheel.errors import UsageError
from opwheel.formats import Build, BuildResult, Coordinates, Manifest, Plan, result_path
from opwheel.limits import shown_size
from opwheel.matrix import Matrix
from opwheel.plan.merges import Merge, plan_merges


@dataclass(frozen=True)
class KnownSize:
    place: Coordinates
    gpu_archs: tuple[str, ...]
    size: int
    device_code: int | None  # the part of it that can be shared; None if that was not measured


def sizes_in_manifest(manifest: Manifest) -> list[KnownSize]:
    return [KnownSize(cell, cell.gpu_archs, cell.wheel.size, cell.wheel.device_code) for cell in manifest.cells]


def sizes_in_wheelhouse(folder: Path, plan: Plan) -> list[KnownSize]:
    known = []
    for build in plan.builds:
        path = result_path(folder, build.id)
        with suppress(UsageError):  # a damaged record is for `build` to replace
            result = BuildResult.read(path) if path.is_file() else None
            if result and result.wheel:
                known.append(KnownSize(build, build.gpu_archs, result.wheel.size, result.device_code))
    return known


def size_warnings(matrix: Matrix, plan: Plan, known: Sequence[KnownSize]) -> Iterator[str]:
    """Yield a warning for each platform whose largest merged wheel is likely to be past PyPI's limit."""
    if not (matrix.release.pypi.variant and known):
        return
    limit = matrix.release.pypi.max_size
    largest: dict[str, tuple[Merge, dict[str, int]]] = {}
    for merge in plan_merges(matrix, plan):
        shares = estimate(merge, known)
        earlier = largest[merge.os][1] if merge.os in largest else {}
        if sum(shares.values()) > max(limit, sum(earlier.values())):
            largest[merge.os] = merge, shares
    for merge, shares in largest.values():
        ranked = sorted(shares, key=shares.__getitem__, reverse=True)
        room = ", ".join(f"{name} {shown_size(shares[name])}" for name in ranked[:4])
        total = sum(shares.values())
        yield (
            f"by the last known sizes, the merged wheel for {merge.id} will be about {shown_size(total)}, "
            f"past PyPI's limit of {shown_size(limit)}. The most room goes to: {room}. Name fewer variants in "
            "release.pypi.variant, or fewer gpu_archs; or have PyPI raise the limit, and set release.pypi.max_size"
        )


def estimate(merge: Merge, known: Sequence[KnownSize]) -> dict[str, int]:
    """Return the bytes of each variant, and of each set of device code that several share. Unknown ones count as 0."""
    shares: dict[str, int] = {}
    for build in merge.builds:
        like = _most_alike(build, known)
        if like is None:
            continue
        if build.cuda == CPU or build.platform.system != "linux":
            shares[build.local_version] = like.size
            continue
        # Where nobody measured it, all counts as device code, so that the warning is no false alarm.
        device_code = like.size if like.device_code is None else like.device_code
        shares[build.local_version] = like.size - device_code
        name = f"device code of CUDA {build.toolkit} for {' '.join(build.gpu_archs)}"
        scaled = device_code * len(build.gpu_archs) // len(like.gpu_archs) if like.gpu_archs else device_code
        shares[name] = max(shares.get(name, 0), scaled)
    return shares


def _most_alike(build: Build, known: Sequence[KnownSize]) -> KnownSize | None:
    def kind(place: Coordinates) -> Hashable:
        return place.platform.system, place.framework, place.cuda == CPU

    def likeness(each: KnownSize) -> tuple[bool, ...]:
        place = each.place
        return (
            cuda_major(place.cuda) == cuda_major(build.cuda),
            place.cuda == build.cuda,
            place.os == build.os,
            place.framework_version == build.framework_version,
        )

    return max((each for each in known if kind(each.place) == kind(build)), key=likeness, default=None)
