"""Markdown in which whatever came from a matrix, a wheel or a compiler stays text."""

import re
from collections.abc import Iterable, Sequence


def text(value: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#!$@:]", r"\\\g<0>", " ".join(value.split()))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(text, headings), ["---"] * len(headings), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def code(content: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}\n{content}\n{fence}"


def page(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"
