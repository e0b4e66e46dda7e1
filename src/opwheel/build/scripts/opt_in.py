"""Finds the variables that a setup.py wants set before it makes its CUDA extension, by what they guard."""

import ast
import re
from collections.abc import Iterator

from opwheel.build.scripts.discovery import BuildScripts, parse_python

# A test like `os.getenv("NAME") == "1"`, as `ast.unparse` writes it.
_TEST = re.compile(
    r"(?P<not>not )?(?:int\(|bool\()?(?:os\.)?(?:getenv|environ\.get)\('(?P<name>\w+)'(?:, '\w*')?\)\)?(?:\.\w+\(\))*"
    r"(?: (?P<operator>==|!=) '(?i:1|true|on|yes)')?"
)


def opt_in_switches(scripts: BuildScripts) -> Iterator[tuple[str, bool]]:
    """Yields the name of each, and whether it also guards an extension for the CPU."""
    for tree in map(parse_python, scripts.python.values()):
        extensions = _calls("CUDAExtension", [tree])
        for name, guarded in _guards(tree):
            if extensions and _calls("CUDAExtension", guarded) == extensions:
                yield name, bool(_calls("CppExtension", guarded))


def _guards(tree: ast.Module) -> Iterator[tuple[str, list[ast.stmt]]]:
    """Yields a variable's name with the statements that run only if it is on."""
    assigned = {ast.unparse(node.targets[0]): node.value for node in ast.walk(tree) if isinstance(node, ast.Assign)}
    for block in [node.body for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef | ast.If)]:
        for position, statement in enumerate(block):
            if not isinstance(statement, ast.If):
                continue
            test = _TEST.fullmatch(ast.unparse(assigned.get(ast.unparse(statement.test), statement.test)))
            if test is None:
                continue
            passes_when_on = bool(test["not"]) == (test["operator"] == "!=")
            if passes_when_on:
                yield test["name"], statement.body
            elif isinstance(statement.body[-1], ast.Return):
                yield test["name"], block[position + 1 :]


def _calls(function: str, parts: list[ast.Module] | list[ast.stmt]) -> set[ast.Call]:
    calls = [node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call)]
    return {call for call in calls if ast.unparse(call.func).endswith(function)}
