"""Reads the output of a failed tool for a cause that we can name."""

import re

from opwheel.build.first_error import find_first_error
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.process import Finished
from opwheel.runtime.building.instructions import CANNOT_GO_ON

UNFOUND_LIBRARY = (
    "the wheel needs {0}, which no provider supplies and repair cannot find; "
    "add the folder that holds it to build.library_paths"
)

# A pattern, the kind of error, and its message, in which {0} is the pattern's group.
_CAUSES: tuple[tuple[str, type[OpwheelError], str], ...] = (
    (r"No space left on device|Disk quota exceeded", CannotCheck, "the disk is full; see `opwheel cache`"),
    (rf"(?m)^{CANNOT_GO_ON}(.+)", CannotCheck, "{0}"),
    (
        r"(Failed to (?:fetch|download):? `[^`]+`|Network connectivity is disabled|network was disabled)",
        CannotCheck,
        "a requirement could not be downloaded: {0}",
    ),
    (r'required library "([^"]+)" could not be located', WheelFault, UNFOUND_LIBRARY),
    (r"Error: Unable to find library: (.+)", WheelFault, UNFOUND_LIBRARY),
    (
        r"([^/\n]+ has a minimum target of [\d.]+)",
        WheelFault,
        "the bundled library {0}, a newer macOS than the wheel's; rebuild it, or raise MACOSX_DEPLOYMENT_TARGET",
    ),
    (
        r"Framework (CPython \S+) not detected as installed",
        CannotCheck,
        "outside CI, cibuildwheel needs {0} from python.org's installer; install it, or pass --builder host",
    ),
    (
        r"too-recent versioned symbols",
        WheelFault,
        "the wheel needs a newer glibc or libstdc++ than its manylinux tag allows; use the image's own compiler",
    ),
)


def known_cause(finished: Finished) -> OpwheelError | None:
    if finished.timed_out:
        return CannotCheck(
            "the time budget ran out; the compiler cache keeps what was done, so a rerun continues. "
            "`ci.shards` spreads a build over several runners"
        )
    for pattern, kind, message in _CAUSES:
        if match := re.search(pattern, finished.output):
            return kind(message.format(*match.groups()))
    return None


def explain_failure(finished: Finished, tool: str) -> OpwheelError:
    if cause := known_cause(finished):
        return cause
    first = find_first_error(finished.output)
    return WheelFault(f"{tool} failed with exit code {finished.returncode}" + (f": {first.headline}" if first else ""))


class StepFailed(Exception):
    """A builder's command failed. `compiling.py` turns this into an error for people."""

    def __init__(self, step: str, finished: Finished) -> None:
        super().__init__(step)
        self.step, self.finished = step, finished
