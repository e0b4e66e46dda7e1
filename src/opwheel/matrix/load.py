"""Loads a matrix file, reporting every mistake at once with its line and a suggestion."""

import os
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from opwheel import limits
from opwheel.errors import UsageError
from opwheel.files import read_limited
from opwheel.matrix.model import Matrix
from opwheel.matrix.values import closest, unknown
from opwheel.matrix.yaml_reader import Place, read_document
from opwheel.parsing import read_source

DEFAULT_MATRIX = Path("build_matrix.yaml")

_EXPECTED = {
    "string_type": "one value",
    "tuple_type": "a list",
    "dict_type": "keys with values",
    "model_type": "keys with values",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def load_matrix(path: Path) -> Matrix:
    if not path.is_file():
        raise UsageError(f"{path}: no such file; write one with `opwheel init`, or name one with --matrix")
    document = read_document(read_limited(path, limits.MATRIX))
    problems = set(document.problems)
    if document.readable:
        try:
            matrix = Matrix.model_validate(_without_anchor_keys(document.data))
        except ValidationError as invalid:
            for error in _root_causes(invalid.errors()):
                problems.add((document.line_of(error["loc"]), _describe(error)))
    lines = [f"{path}:{line}: {text}" for line, text in sorted(problems)]
    if len(lines) > 1:
        lines.insert(0, f"{path} has {len(lines)} mistakes:")
    if lines:
        raise UsageError("\n".join(lines))
    return _without_blank_script(matrix, path.parent)


def _without_blank_script(matrix: Matrix, root: Path) -> Matrix:
    """A smoke script that holds only comments, as the one from `init` does, would pass and prove nothing."""
    script = root / (matrix.smoke.script or "")
    exists = os.path.isfile(script)  # noqa: PTH113 (a Path raises on a long name)
    if not exists or re.search(r"(?m)^[ \t]*[^#\s]", read_source(script)):
        return matrix
    return matrix.model_copy(update={"smoke": matrix.smoke.model_copy(update={"script": None, "gpu_only": False})})


def _without_anchor_keys(data: Any) -> Any:
    """`x-` keys are a place to put anchors."""
    return {key: value for key, value in data.items() if not key.startswith("x-")} if isinstance(data, dict) else data


def _root_causes(errors: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Leave out what only follows from another mistake: a misspelt key is also missing, a bad list also empty."""
    unknown_keys = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    misspelt = {(*key[:-1], closest(str(key[-1]), _keys_at(key[:-1]))) for key in unknown_keys}
    with_bad_items = {error["loc"][:-1] for error in errors}
    for error in errors:
        is_misspelt = error["type"] == "missing" and error["loc"] in misspelt
        is_emptied = error["type"] == "too_short" and error["loc"] in with_bad_items
        if not is_misspelt and not is_emptied:
            yield error


def _describe(error: ErrorDetails) -> str:
    place = tuple(part for part in error["loc"] if part != "[key]")
    names = [part for part in place if isinstance(part, str)]
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        names, text = names[:-1], unknown("key", names[-1], _keys_at(place[:-1]))
    elif kind == "missing":
        names, text = names[:-1], f"the key {names[-1]!r} is missing"
    elif kind == "value_error":
        text = str(error["ctx"]["error"])
    elif kind == "too_short":
        text = "list at least one value"
    elif kind == "literal_error" and isinstance(value, str):
        choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])  # pydantic gives them only as text
        text = unknown("value", value, choices)
    elif kind in _EXPECTED:
        found = {list: "a list", dict: "keys with values", type(None): "nothing"}.get(type(value), repr(value))
        text = f"expected {_EXPECTED[kind]}, but found {found}"
    else:
        text = f"{value!r}: {error['msg'][0].lower()}{error['msg'][1:]}"
    return f"{'.'.join(names)}: {text}" if names else text


def _keys_at(place: Place) -> list[str]:
    section: type[BaseModel] = Matrix
    for part in place:
        if isinstance(part, str) and part in section.model_fields:
            section = section_in(section.model_fields[part].annotation) or section
    return list(section.model_fields)


def section_in(annotation: Any) -> type[BaseModel] | None:
    """Return the section that a key holds, alone or as the items of a list or mapping."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, typing.get_args(annotation))), None)
