"""Printing. Results go to stdout; progress and warnings go to stderr, so that `--json` stays one object."""

import sys
from collections.abc import Iterable, Sequence

from opwheel.redact import redact


def say(message: str) -> None:
    print(redact(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns are never wrapped or cut, since people copy ids and file names from them."""
    lines = [headings, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def format_size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
