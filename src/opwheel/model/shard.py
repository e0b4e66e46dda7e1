"""One of the parts that a build's files are dealt into."""

import re
from typing import NamedTuple

from opwheel.errors import UsageError


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"{text!r} is not a shard; write which of how many, counting from 1, like 2/4")
        return cls(int(found[1]), int(found[2]))
