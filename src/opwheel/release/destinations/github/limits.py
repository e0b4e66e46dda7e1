"""What one GitHub release can hold."""

from opwheel.formats import Manifest

MAX_ASSETS = 1000
MAX_ASSET_BYTES = 2 * 2**30 - 1
_LISTINGS = 3  # the manifest and the checksums, and one place to swap them


def past_limits(manifest: Manifest) -> list[str]:
    too_large = [each for each in manifest.files if each.size > MAX_ASSET_BYTES]
    reasons = [f"{each.filename} is past GitHub's limit of 2 GiB" for each in too_large]
    if reason := too_many_files(len(manifest.wheels), len(manifest.downloads)):
        reasons.append(reason)
    return reasons


def too_many_files(wheels: int, downloads: int) -> str | None:
    """Say why so many wheels, each with its metadata, and so many copies under download names do not fit."""
    most_wheels = max(0, (MAX_ASSETS - _LISTINGS - downloads) // 2)
    if wheels <= most_wheels:
        return None
    beside = f" beside {downloads} for naming.download_name" if downloads else ""
    return (
        f"a GitHub release holds {MAX_ASSETS:,} files, which{beside} is {most_wheels} wheels with their metadata, "
        f"not {wheels}; shorten an axis, or let one wheel serve more cells with python_abi, abi or cuda_abi"
    )
