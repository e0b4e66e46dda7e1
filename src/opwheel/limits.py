"""How large and how deep each input may be. docs/reference/files.md lists them."""

from collections.abc import Callable
from dataclasses import dataclass

from opwheel.errors import UsageError

_MIB, _GIB = 2**20, 2**30


@dataclass(frozen=True)
class SizeLimit:
    what: str  # as in "the limit for ..."
    size: int  # in bytes

    def __str__(self) -> str:
        for unit, scale in (("GiB", _GIB), ("MiB", _MIB)):
            if self.size % scale == 0:
                return f"{self.size // scale} {unit}"
        return f"{self.size:,} bytes"

    def refusal(self, source: object) -> str:
        return f"{source} is past the limit of {self} for {self.what}"

    def enforce(self, size: int, source: object, error: Callable[[str], Exception] = UsageError) -> None:
        if size > self.size:
            raise error(self.refusal(source))


MATRIX = SizeLimit("a matrix", 500_000)
MATRIX_VALUES = 100_000  # with its aliases written out, as is the next
MATRIX_CHARACTERS = 2_000_000
MATRIX_CELLS = 50_000
SETTINGS = SizeLimit("a file of settings", 1 * _MIB)
PYTHON_SOURCE = SizeLimit("a Python script", 1 * _MIB)  # its syntax tree can be 600 times as large
SOURCE = SizeLimit("a source file that opwheel reads", 16 * _MIB)
STORED = SizeLimit("a plan, a record or a manifest", 128 * _MIB)  # a plan with the most cells has half of this
STORED_VALUES = 5_000_000
NESTING = 50  # levels of JSON, YAML and TOML
PYTHON_NESTING = 200  # levels of a syntax tree

WHEEL = SizeLimit("a wheel", 16 * _GIB)
WHEEL_CONTENT = SizeLimit("a wheel's content", 32 * _GIB)
WHEEL_LISTING = SizeLimit("a wheel's list of members", 64 * _MIB)
WHEEL_MEMBERS = 500_000
MEMBER = SizeLimit("a member that is read whole", 64 * _MIB)  # such as METADATA or RECORD
FRAMEWORK_MEMBER = SizeLimit("a framework's library that is read whole", 256 * _MIB)
EXPANSION = 1100  # times the compressed size, for content past MEMBER; deflate itself stops at 1032

ANSWER = SizeLimit("a server's answer", 128 * _MIB)
INDEX_PAGE = SizeLimit("an index page", 64 * _MIB)
INDEX_PAGE_ITEMS = 1_000_000  # HTML tags or JSON objects


def shown_size(size: int) -> str:
    return f"{size / 2**20:.1f} MiB" if size >= 2**20 else f"{size / 2**10:.0f} KiB"
