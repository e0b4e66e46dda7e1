"""Explains why a tool failed, from its output: by a known cause, or else by the first real error."""

import re
from dataclasses import dataclass

from opwheel.errors import CannotCheck, OpwheelError, WheelFault
from opwheel.process import Finished

_MAX_LINES = 12
_LONGEST_LINE = 300
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")

_COMPILER_ERROR = re.compile(
    r"^\s*\S.{0,400}?(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: (?:fatal |catastrophic )?error\b"
    r"|^\s*(?:nvcc|ptxas|nvlink|fatbinary)\b.{0,200}?\b(?:fatal|error) *:"
    r"|^\s*\S*(?:cc|\+\+|cc1|cc1plus|clang|ld|lld)(?:-\d+)?: (?:fatal )?error: "
    r"|^\s*\S.{0,400}?: (?:cannot find -l|undefined reference to |multiple definition of |(?:fatal )?error LNK\d)"
    r"|^\s*(?:CMake Error\b|Undefined symbols for architecture|ld: library .* not found|ninja: error: )"
    r"|^\S*meson\.build:\d+:\d+: ERROR: "
)
_PYTHON_ERROR = re.compile(r"^\s*(?:\w+\.)*\w*(?:Error|Exception|NotFound)(?:: |$)")
_OTHER_ERROR = re.compile(
    r"(?i)^\s*(?:[\w./+-]+: ){0,3}(?:error|fatal|E): |^\s*× |: (?:command )?not found$|\*\*\* .*Stop\.$"
)
_SECONDARY_ERROR = re.compile(
    r"CalledProcessError|Error compiling objects|(?i:error: command .* failed)|returned non-zero exit status"
)

_MISSING_LIBRARY = re.compile(r'required library "([^"]+)" could not be located|Error: Unable to find library: (.+)')
# Each has a pattern, the class of the error, and its message, in which {0} is the pattern's group.
_KNOWN_CAUSES: list[tuple[str, type[OpwheelError], str]] = [
    (r"No space left on device|Disk quota exceeded", CannotCheck, "the disk is full; see `opwheel cache`"),
    (
        r"([^/\n]+ has a minimum target of [\d.]+)",
        WheelFault,
        "the bundled library {0}, a newer macOS than the wheel's; rebuild it, or raise MACOSX_DEPLOYMENT_TARGET",
    ),
    (
        r"too-recent versioned symbols",
        WheelFault,
        "the wheel needs a newer glibc or libstdc++ than its manylinux tag allows; use the image's own compiler",
    ),
    (
        r"(Failed to (?:fetch|download):? `[^`]+`|Network connectivity is disabled|network was disabled)",
        CannotCheck,
        "a requirement could not be downloaded: {0}",
    ),
    (
        r"Framework (CPython \S+) not detected as installed",
        CannotCheck,
        "outside CI, cibuildwheel needs {0} from python.org's installer; install it, or pass --builder host",
    ),
]


class MissingLibrary(WheelFault):
    def __init__(self, library: str, advice: str = "add the folder that holds it to build.library_paths") -> None:
        super().__init__(f"the wheel needs {library}, which no provider supplies and repair cannot find; {advice}")
        self.library = library


@dataclass(frozen=True)
class FirstError:
    headline: str
    excerpt: str  # the headline with the lines around it


def known_cause(output: str) -> OpwheelError | None:
    missing = _MISSING_LIBRARY.search(output)
    if missing:
        return MissingLibrary(missing[1] or missing[2])
    for pattern, error_class, message in _KNOWN_CAUSES:
        match = re.search(pattern, output)
        if match:
            return error_class(message.format(*match.groups()))
    return None


def tool_error(finished: Finished, tool: str) -> OpwheelError:
    message = f"{tool} failed with exit code {finished.returncode}"
    first = find_first_error(finished.output)
    if first:
        message += f": {first.headline}"
    return known_cause(finished.output) or WheelFault(message)


def find_first_error(output: str) -> FirstError | None:
    """Finds the first real error. After it, each tool mostly says that the last one failed."""
    lines = [line[: _LONGEST_LINE * 2].rstrip() for line in _COLOUR.sub("", output).splitlines()]
    # A script may print an exception that it then deals with, so a compiler's error counts for more.
    for pattern in (_COMPILER_ERROR, _PYTHON_ERROR, _OTHER_ERROR):
        for number, line in enumerate(lines):
            if pattern.search(line) and not _SECONDARY_ERROR.search(line):
                return _with_context(lines, number, is_python=pattern is _PYTHON_ERROR)
    return None


def _with_context(lines: list[str], number: int, is_python: bool) -> FirstError:
    headline = lines[number].strip()
    is_cmake = headline.startswith("CMake Error")
    first, last = number, number + 1
    while first > max(number - 4, 0) and _is_context_before(lines[first - 1], is_python):
        first -= 1
    while last < min(first + _MAX_LINES, len(lines)) and _is_context_after(lines[last], is_cmake, is_python):
        last += 1
    if is_cmake and headline.endswith(":"):  # its message is the paragraph below
        paragraph = "\n".join(lines[number + 1 : last]).strip().partition("\n\n")[0].partition("Call Stack")[0]
        headline = " ".join([headline, *paragraph.split()])
    excerpt = "\n".join(line[:_LONGEST_LINE] for line in lines[first:last]).rstrip()
    return FirstError(headline[:_LONGEST_LINE], excerpt)


def _is_context_before(line: str, is_python: bool) -> bool:
    if is_python:
        return line.startswith(" ")
    return bool(re.match(r"In file included from |\s+from \S+:\d+|\S+: In \w+", line))


def _is_context_after(line: str, is_cmake: bool, is_python: bool) -> bool:
    if is_cmake:
        return not line or line.startswith((" ", "Call Stack"))
    return not is_python and (line.startswith(" ") or ": note: " in line)
