"""Where a release goes. To add a kind of place, implement `protocol.py` and name it in `destination_at`."""

from pathlib import Path

from opwheel.errors import UsageError
from opwheel.release.destinations.protocol import Destination


def destination_at(address: str, *, nightly: bool) -> Destination:
    """For `publish --to`."""
    from opwheel.formats.site import NIGHTLY_FOLDER
    from opwheel.release.destinations.hosted.folder import Folder
    from opwheel.release.destinations.hosted.s3 import Bucket
    from opwheel.release.destinations.hosted.site import HostedSite

    address, below = address.strip(), NIGHTLY_FOLDER if nightly else ""
    if address.lower().startswith("s3://"):
        return HostedSite(Bucket(f"{address.rstrip('/')}/{below}"))
    if "://" in address or not address:
        raise UsageError(f"cannot publish to {address!r}; name a folder, or a bucket like s3://BUCKET/PATH")
    return HostedSite(Folder(Path(address).expanduser() / below))
