"""Says what takes the room in a merged wheel that is too large for PyPI."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from opwheel.limits import shown_size
from opwheel.merge.device_code import bytes_by_arch
from opwheel.wheel import WheelArchive

_LISTED_FILES = 3


def size_refusal(
    archive: WheelArchive, limit: int, users: Mapping[str, Collection[str]], kept: Mapping[str, str]
) -> list[str]:
    """Return the lines of the refusal. `users` has the variants of each member, and `kept` why code is not shared."""
    sizes = Counter({name: info.compress_size for name, info in archive.members.items()})
    everyone = {variant for variants in users.values() for variant in variants}
    unshared = {member: reason for member, reason in kept.items() if set(users[member]) != everyone}
    size = archive.path.stat().st_size
    return [
        f"{archive.path.name} would take {shown_size(size)}, past PyPI's limit of {shown_size(limit)}",
        *_table("by variant", _by_variant(sizes, users, everyone)),
        *_table("device code by arch", _by_arch(archive)),
        *_table("the largest files", Counter(dict(sizes.most_common(_LISTED_FILES)))),
        *(f"{member} keeps its own device code: {reason}" for member, reason in unshared.items()),
        "name fewer variants in release.pypi.variant, list fewer gpu_archs, "
        "or have PyPI raise the limit and set release.pypi.max_size",
    ]


def _by_variant(sizes: Mapping[str, int], users: Mapping[str, Collection[str]], everyone: set[str]) -> Counter[str]:
    """Count each file for the variants that share it, since only leaving out all of those saves its room."""
    counted: Counter[str] = Counter()
    for member, size in sizes.items():
        variants = set(users.get(member) or everyone)
        counted["all variants" if variants == everyone else " and ".join(sorted(variants))] += size
    return counted


def _by_arch(archive: WheelArchive) -> Counter[str]:
    counted: Counter[str] = Counter()
    for member, info in archive.members.items():
        # A zip compresses a file as a whole, so each arch is taken to shrink as its file does.
        for arch, size in bytes_by_arch(archive, member).items():
            counted[arch] += size * info.compress_size // info.file_size
    return counted


def _table(title: str, sizes: Counter[str]) -> Iterator[str]:
    if sizes:
        yield f"{title}:"
    for name, size in sizes.most_common():
        yield f"{shown_size(size):>12}  {name}"
