"""Reads the output of a failed tool for a cause that we can name."""

import re

from opwheel.build.contents import NO_BINARY
from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.process import Finished

_OUT_OF_MEMORY = (
    "a compiler was killed, which nearly always means that memory ran out; "
    "raise build.memory_per_job in the matrix, or pass a lower --jobs"
)
UNFOUND_LIBRARY = (
    "the wheel needs {0}, which no provider supplies and repair cannot find; "
    "list it under build.cuda_libraries, or its folder under build.library_paths"
)

# A pattern, the kind of error, and its message, in which {0} is the pattern's group.
_CAUSES: tuple[tuple[str, type[OpwheelError], str], ...] = (
    (r"No space left on device|Disk quota exceeded", CannotCheck, "the disk is full; see `opwheel cache`"),
    (
        r"Killed signal terminated|died due to signal 9|terminated with signal 9|Signals\.SIGKILL"
        r"|code=137|Error 137|(?m:^Killed$|Subprocess killed)|virtual memory exhausted|out of memory allocating"
        r"|error C1060|catastrophic error: out of memory",
        WheelFault,
        _OUT_OF_MEMORY,
    ),
    (r"opwheel cannot go on: (.+)", CannotCheck, "{0}"),
    (
        r"(Failed to (?:fetch|download):? `[^`]+`|Network connectivity is disabled|network was disabled)",
        CannotCheck,
        "a requirement could not be downloaded: {0}",
    ),
    (r"does not look like a platform wheel|a pure Python wheel was generated", WheelFault, NO_BINARY),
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
_ERROR_LINE = re.compile(r"(?m)^.*(?:\berror: |: error \w+: |^\w+Error: |: cannot find -l|: undefined reference to ).*")


def explain_failure(finished: Finished, tool: str) -> OpwheelError:
    if finished.timed_out:
        return CannotCheck("the time budget ran out; the compiler cache keeps what was done, so a rerun continues")
    for pattern, kind, message in _CAUSES:
        if match := re.search(pattern, finished.output):
            return kind(message.format(*match.groups()))
    first_error = _ERROR_LINE.search(finished.output)
    detail = f": {first_error[0].strip()[:300]}" if first_error else ""
    return WheelFault(f"{tool} failed with exit code {finished.returncode}{detail}")
