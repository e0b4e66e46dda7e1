"""Reads the name of the wheel that a script downloads instead of compiling, as a template for the matrix."""

import ast
import re
from collections import defaultdict

from opwheel.build.scripts.discovery import BuildScripts, parse_python
from opwheel.matrix.placeholders import parse_download_name

_UNKNOWN = "?"  # which no file name holds
_FOR_AMD = re.compile(r"(?i)hip|rocm")
# What an expression stands for, by its text. The first that fits counts.
_MEANINGS = {
    r"(?i).*(hip|rocm).*": _UNKNOWN,
    r".*cuda.*\.(major|minor)": r"<cuda \1>",
    r".*torch.*\.(major|minor)": r"<torch \1>",
    r"sys\.version_info\.(major|minor)": r"<python \1>",
    r"str\(torch\._C\._GLIBCXX_USE_CXX11_ABI\)\.upper\(\)": "{cxx11_true}",
    r"\w*platform\w*\(\)": "{platform}",
    r"get_(package_)?version\(\)": "{version}",
}
_PLACEHOLDERS = {
    "cp<python major><python minor>-cp<python major><python minor>": "{python_tag}",
    "<torch major>.<torch minor>": "{framework_minor}",
    "<torch major><torch minor>": "{framework_digits}",
    "<cuda major>": "{cuda_major}",
}


def guesses_an_address(scripts: BuildScripts) -> bool:
    return any("/releases/download/" in text and ".whl" in text for text in scripts.python.values())


def guessed_name(scripts: BuildScripts) -> str | None:
    """Returns a value for `naming.download_name`, if every part of the script's name for CUDA is understood."""
    for text in scripts.python.values() if guesses_an_address(scripts) else ():
        nodes = list(ast.walk(parse_python(text)))
        assigned = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Assign):
                assigned[ast.unparse(node.targets[0])].append(node.value)
        for node in nodes:
            if isinstance(node, ast.JoinedStr) and ".whl" in ast.unparse(node):
                template = _template(_spelled_out(node, assigned))
                if template:
                    return template
    return None


def _spelled_out(node: ast.expr, assigned: dict[str, list[ast.expr]]) -> str:
    if isinstance(node, ast.Constant):
        return str(node.value)
    if isinstance(node, ast.JoinedStr):
        return "".join(_spelled_out(part, assigned) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return _spelled_out(node.value, assigned)
    if isinstance(node, ast.IfExp) and _FOR_AMD.search(ast.unparse(node.test)):
        return _spelled_out(node.orelse, assigned)
    if isinstance(node, ast.Name):
        # Each is taken out once it is followed, so that names which refer to each other come to an end.
        values = [_spelled_out(value, assigned) for value in assigned.pop(node.id, ())]
        text = next((value for value in values if _UNKNOWN not in value), _UNKNOWN)
        assigned[node.id] = [ast.Constant(text)]
        return text
    for pattern, meaning in _MEANINGS.items():
        if found := re.fullmatch(pattern, ast.unparse(node)):
            return found.expand(meaning)
    return _UNKNOWN


def _template(text: str) -> str | None:
    for parts, placeholder in _PLACEHOLDERS.items():
        text = text.replace(parts, placeholder)
    try:
        return parse_download_name(text)
    except ValueError:
        return None
