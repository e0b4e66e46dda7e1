"""The build record of a package that opwheel has stamped."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from opwheel.errors import UsageError, WheelFault

if TYPE_CHECKING:
    from opwheel.records import BuildRecord


def find_record(files: Iterable[str], read: Callable[[str], bytes]) -> "BuildRecord | None":
    # The stored formats are slow to import, so that waits for a file that may be one.
    if not (candidates := [path for path in files if path.endswith(".json") and "opwheel" in path]):
        return None
    from opwheel.records import RECORD_NAME, BuildRecord

    path = next((path for path in candidates if path.rpartition("/")[2] == RECORD_NAME), None)
    try:
        return BuildRecord.parse(read(path), path) if path else None
    except UsageError as error:
        raise WheelFault(str(error)) from error
