"""Infers from a package's build scripts which tools it needs, and whether it needs CUDA."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from opwheel.build.scripts.discovery import BuildScripts, parse_python, without_comments

# Modules that build scripts often import without saying so, with the requirement that brings each.
_BUILD_TOOLS = {
    "Cython": "cython",
    "cpuinfo": "py-cpuinfo",
    "jinja2": "jinja2",
    "nanobind": "nanobind",
    "numpy": "numpy",
    "pkg_resources": "setuptools<81",  # later ones have no such module
    "psutil": "psutil",
    "pybind11": "pybind11",
    "requests": "requests",
    "setuptools_scm": "setuptools-scm",
    "wheel": "wheel",
    "yaml": "pyyaml",
}
_DEMANDS_CUDA = re.compile(
    r"(?:project\s*\([^)]*\s|enable_language\s*\((?:[^)]*\s)?)cuda[\s)]|find_package\s*\(\s*cuda(?:toolkit)?\b[^)]*required"
)
_WITH_CUDA = "CUDAExtension"
_SEES_CUDA = r"(?:torch\.cuda\.is_available\(\)|[\w.]*CUDA_HOME)"
_CUDA_IS_ON = re.compile(r"(?i)(?:BUILD|WITH|USE|HAS|HAVE|ENABLE)_CUDA(?:_EXT\w*)?")


def requirement_for(module: str) -> str:
    return _BUILD_TOOLS.get(module, module)


def imported_build_tools(scripts: BuildScripts) -> Iterator[str]:
    """Yields a requirement for each well-known tool that the scripts import."""
    for module, requirement in _BUILD_TOOLS.items():
        if re.search(rf"(?m)^\s*(?:import|from)\s+{module}\b", scripts.text):
            yield requirement


def needs_cuda(scripts: BuildScripts) -> bool:
    """Tells whether the package has no build for the CPU alone."""
    trees = [parse_python(text) for text in scripts.python.values()]
    if any(_refuses_without_cuda(statement) for tree in trees for statement in tree.body):
        return True
    kinds = {kind for tree in trees for kind in _extension_kinds(tree)}
    if kinds and not re.search(r"(?i)cmake|skbuild", without_comments(" ".join(scripts.python.values()))):
        return kinds == {_WITH_CUDA}
    outermost = next((text for path, text in scripts.cmake.items() if path.endswith("CMakeLists.txt")), None)
    if outermost:
        return bool(_DEMANDS_CUDA.search(_unconditional(outermost)))
    return kinds == {_WITH_CUDA}


def _refuses_without_cuda(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test):
            return bool(re.fullmatch(rf"{_SEES_CUDA}( is not None)?", ast.unparse(test)))
        case ast.If(test, [*_, ast.Raise()]):
            return bool(re.fullmatch(rf"not {_SEES_CUDA}|{_SEES_CUDA} is None", ast.unparse(test)))
    return False


def _extension_kinds(tree: ast.Module) -> set[str]:
    """Returns the classes of extension that a script can use. Each one that takes CUDA counts as CUDAExtension."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    truth_of: dict[str, bool] = {}  # the tests that only an edit can change, as after `CPU_ONLY = False`
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(value)) if assigned[name] == 1:
                truth_of |= {name: bool(value), f"not {name}": not value}

    def kinds_in(part: ast.AST | list[ast.stmt]) -> set[str]:
        match part:
            case ast.Name(name) | ast.Attribute(_, name) if name.endswith("Extension") and "Build" not in name:
                return {name} - assigned.keys()
            case ast.If(test, body, orelse) | ast.IfExp(test, body, orelse) if ast.unparse(test) in truth_of:
                return kinds_in(body if truth_of[ast.unparse(test)] else orelse)
            case ast.If(ast.Name(switch), body, orelse) if _CUDA_IS_ON.fullmatch(switch):
                return {_WITH_CUDA for _ in kinds_in(body)} | kinds_in(orelse)
            case ast.Call(function) if _lists_a_kernel(part):
                return {_WITH_CUDA for _ in kinds_in(function)}
            case ast.FunctionDef(body=body):  # its annotations make nothing
                return kinds_in(body)
        children = part if isinstance(part, list) else ast.iter_child_nodes(part)
        return set().union(*map(kinds_in, children))

    return kinds_in(tree)


def _lists_a_kernel(call: ast.Call) -> bool:
    sources = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "sources")]
    listed = [item for each in sources if isinstance(each, ast.List) for item in each.elts]
    return any(isinstance(item, ast.Constant) and str(item.value).endswith(".cu") for item in listed)


def _unconditional(cmake: str) -> str:
    """Returns the CMake commands outside every if, function and macro, in lower case."""
    kept, depth = [], 0
    for command in re.finditer(r"(?m)^\s*(\w+)\s*\([^)]*", without_comments(cmake).lower()):
        if command[1] in ("if", "function", "macro"):
            depth += 1
        elif command[1] in ("endif", "endfunction", "endmacro"):
            depth -= 1
        elif depth == 0:
            kept.append(command[0] + ")")
    return "\n".join(kept)
