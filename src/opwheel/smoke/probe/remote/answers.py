"""How answers travel back through a command's output, among banners, log prefixes and whatever else is printed."""

from __future__ import annotations

import base64
import json
import os
import re
import zlib
from typing import Any

PIECE = 400  # characters; a pipe keeps so short a line whole, whoever else writes to it


def send(call: str, **answer: Any) -> None:
    """Print an answer. `call` is new for each bundle, so the output of another run is never taken for this one's."""
    text = base64.b64encode(zlib.compress(json.dumps(answer).encode())).decode()
    for start in range(0, len(text), PIECE):
        end = "end" if start + PIECE >= len(text) else "more"
        os.write(1, f"\n<opwheel {call} {start} {text[start : start + PIECE]} {end}>\n".encode())


class AnswerReader:
    def __init__(self, call: str) -> None:
        self._pattern = re.compile(rf"<opwheel {call} (\d+) ([A-Za-z0-9+/=]+) (more|end)>")
        self._text = ""

    def is_noise(self, line: str) -> bool:
        return not self._pattern.search(line)

    def read(self, line: str) -> dict[str, Any] | None:
        """Return the answer that this line completes. One that has lost or changed a piece fails zlib's checksum."""
        match = self._pattern.search(line)
        if match is None:
            return None
        self._text = self._text[: int(match[1])] + match[2]
        if match[3] == "more":
            return None
        try:
            answer: dict[str, Any] = json.loads(zlib.decompress(base64.b64decode(self._text)))
        except (ValueError, zlib.error):
            return None
        return answer
