"""Reads YAML as text, lists and mappings with their line numbers. Nothing becomes a number, so 3.10 stays 3.10."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from opwheel import limits

Place = tuple[str | int, ...]

_TOO_DEEP = f"it is nested past the limit of {limits.NESTING} levels"
_NO_BREAK_SPACE = "this line has a no-break space, which YAML takes for a letter; type its spaces again"
_CURLY_QUOTES = "“”‘’„"


@dataclass
class Document:
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)
    readable: bool = True
    values: int = 0
    characters: int = 0

    def line_of(self, place: Place) -> int:
        """Return the line of this value, or of the nearest one around it."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines[place] if place else 1


class _Unreadable(Exception):
    """Its arguments are a line number, and the problem there."""


def read_document(content: bytes) -> Document:
    document = Document()
    try:
        root = _compose(content)
        if root is not None:
            _check_size(root, 0, document)
            document.data = _convert(root, (), document)
        if document.data is None:
            raise _Unreadable(1, "the file is empty; it needs at least os and python")
    except _Unreadable as error:
        return Document(problems=[error.args], readable=False)
    return document


def _compose(content: bytes) -> Any:
    yaml = YAML(typ="base", pure=True)
    yaml.composer.warn_double_anchors = False  # YAML allows them
    try:
        return yaml.compose(content)
    except MarkedYAMLError as error:
        raise _Unreadable(*_syntax_problem(error)) from None
    except ReaderError as error:
        if re.match(rb"[^\0]\0|\0[^\0]", content):
            raise _Unreadable(1, "this is UTF-16 text; save it as UTF-8") from None
        line = content[: error.position].count(b"\n") + 1
        raise _Unreadable(line, f"this is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except RecursionError:
        raise _Unreadable(1, _TOO_DEEP) from None
    except (AssertionError, OverflowError, ValueError):  # ruamel's own, for `%YAML 1.9` and "\U99999999"
        raise _Unreadable(1, "this is not valid YAML: it has a bad %YAML line or a bad \\U escape") from None


def _check_size(node: Node, depth: int, document: Document) -> None:
    """Aliases of aliases can stand for billions of values, so each use counts."""
    line = node.start_mark.line + 1
    document.values += 1
    document.characters += len(node.value) if isinstance(node, ScalarNode) else 0
    if depth > limits.NESTING:
        raise _Unreadable(line, _TOO_DEEP)
    if document.values > limits.MATRIX_VALUES:
        raise _Unreadable(line, f"it holds or its aliases stand for over {limits.MATRIX_VALUES:,} values")
    if document.characters > limits.MATRIX_CHARACTERS:
        raise _Unreadable(line, f"its aliases stand for over {limits.MATRIX_CHARACTERS:,} characters")
    if isinstance(node, SequenceNode | MappingNode):
        for child in node.value if isinstance(node, SequenceNode) else chain.from_iterable(node.value):
            _check_size(child, depth + 1, document)


def _convert(node: Node, place: Place, document: Document) -> Any:
    line = node.start_mark.line + 1
    document.lines.setdefault(place, line)
    if isinstance(node, SequenceNode):
        return [_convert(item, (*place, index), document) for index, item in enumerate(_items(node))]
    if isinstance(node, MappingNode):
        return _convert_mapping(node, place, document)
    assert isinstance(node, ScalarNode)
    if str(node.tag).startswith("!="):  # YAML takes it for a tag, and the value is lost
        document.problems.append((line, f'put quotes around a value that starts with !: "{node.tag}"'))
    if node.style is None and node.value in ("", "~", "null", "Null", "NULL"):
        return None
    # Word processors curl the quotes, and then YAML takes them for part of the value.
    return node.value.strip().strip(_CURLY_QUOTES) if node.style is None else _text_of(node)


def _items(node: SequenceNode) -> Iterator[Node]:
    """In a list, the alias of a list stands for its items."""
    for item in node.value:
        yield from _items(item) if isinstance(item, SequenceNode) and item.anchor else [item]


def _text_of(node: ScalarNode) -> str:
    """Join the two escapes that JSON writes for one character, and refuse an escape that stands for no text."""
    text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if "\0" in text or text.count("\ufffd") > node.value.count("\ufffd"):
        raise _Unreadable(node.start_mark.line + 1, "a \\ escape here is no character; use / or single quotes")
    return text


def _convert_mapping(node: MappingNode, place: Place, document: Document) -> dict[str, Any]:
    own: dict[str, Any] = {}
    own_lines: dict[str, int] = {}
    merged: dict[str, Any] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, ScalarNode):
            document.problems.append((line, "a key must be plain text; put quotes around text with braces"))
            continue
        key = _text_of(key_node)
        if "\xa0" in key:
            document.problems.append((line, _NO_BREAK_SPACE))
            document.readable = False
        elif key == "<<":
            for source in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                if isinstance(source, MappingNode):
                    merged = {**_convert(source, place, document), **merged}
                else:
                    document.problems.append((line, "`<<` takes the alias of a mapping"))
        elif key in own:
            document.problems.append((line, f"the key {key!r} is repeated from line {own_lines[key]}; merge the two"))
        else:
            own_lines[key] = line
            own[key] = _convert(value_node, (*place, key), document)
    document.lines.update({(*place, key): line for key, line in own_lines.items()})
    return {**merged, **own}


def _syntax_problem(error: MarkedYAMLError) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    lines = (getattr(mark, "buffer", None) or "").splitlines()[: mark.line + 1]
    # The parser only stumbles on a later line.
    for number, line in enumerate(lines, 1):
        if re.search(r"^ *\xa0|^[^#'\"]*[:-]\xa0", line):
            return number, _NO_BREAK_SPACE
    text = "".join(lines[mark.line :])
    unquoted = re.search(r"[:\[,-]\s*([>!*][^\s\]}]+)", text)
    advice = ""
    if "\t" in text:
        advice = "; indent with spaces, not tabs"
    elif text.lstrip("\ufeff ").startswith("```"):
        advice = "; remove the ``` lines that came with it from Markdown"
    elif unquoted:
        advice = f'; put quotes around a value that starts with {unquoted[1][0]}: "{unquoted[1].rstrip(",")}"'
    elif re.search(r"[\[{].*(\$\{\{|\{\w+\})", text):
        advice = "; inside [ ] or { }, put quotes around a value that has braces"
    elif error.context and error.context_mark and error.context_mark.line != mark.line:
        advice = f" ({error.context} from line {error.context_mark.line + 1})"
    return mark.line + 1, f"this is not valid YAML: {error.problem}{advice}"
