"""listing.json: which artifact of a workflow run holds which wheel, so that `fetch` downloads only one."""

from typing import Literal

from opwheel.formats.result import WheelFile
from opwheel.formats.stored import Frozen, Stored

LISTING_ARTIFACT, LISTING_NAME = "listing", "listing.json"


class ListedWheel(Frozen):
    file: WheelFile
    artifact: str
    framework: str
    framework_versions: tuple[str, ...]  # those that it was checked on, the one that it was built on first
    abi: Literal["stable", "minor"]
    cudas: tuple[str, ...]
    cuda_abi: Literal["major", "minor"]
    gpu_archs: tuple[str, ...] = ()
    failed_on: tuple[tuple[str, str], ...] = ()  # the Pythons and framework minors of optional cells that it failed on


class RunListing(Stored):
    kind = "listing of a run"

    wheels: tuple[ListedWheel, ...]
