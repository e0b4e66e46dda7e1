"""Finds the scripts that a package's build runs: its entry points, their helpers and its CMake files."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path, PurePosixPath

from opwheel import limits
from opwheel.errors import UsageError
from opwheel.files import read_limited
from opwheel.parsing import PastLimit, refuse_utf16, source_text, syntax_tree
from opwheel.plan import read_pyproject

TESTS_AND_DOCS = {"test", "tests", "example", "examples", "benchmarks", "doc", "docs"}
_VENDORED = {"third_party", "thirdparty", "3rdparty", "external", "extern", "vendor", "deps"}
# A folder with one of these is another distribution, or another project's tree.
_PROJECT_FILES = {"setup.py", "pyproject.toml", ".git", "LICENSE", "LICENSE.txt", "LICENSE.md"}
_ENTRY_POINTS = ("setup.py", "setup.cfg", "pyproject.toml", "meson.build", "Makefile")
_HOOKS = ("hatch_build.py", "pdm_build.py", "build.py")
_MAX_HELPERS = 60
_SUFFIXES = {".py", ".cmake", ".mk", ".mak", ".make", ".sh", ".bash", ".bat", ".cmd", ".ps1", ".pl", ".bzl", ".bazel"}
# A tool finds these by itself, so a script need only mention the tool.
_FILES_OF_TOOLS = {
    r"(?i)cmake|scikit.build|skbuild": r"CMakeLists\.txt|CMakePresets\.json|.+\.cmake(\.in)?",
    r"\b[gn]?make\b|\bMAKE\b": r"(GNUm|M|m)akefile(\..+)?|.+\.(mk|mak|make)",
    r"meson": r"meson\.build",
    r"cargo|maturin|setuptools.rust": r"build\.rs",
    r"bazel": r"\.bazelrc|BUILD|WORKSPACE|.+\.(bzl|bazel)",
}
# A tree has many files of these names, so the name alone means none of them.
_COMMON_NAMES = {"__init__.py", "setup.py", "CMakeLists.txt", "Makefile"}
_MODULE_BY_NAME = re.compile(r"""(?:(?<![\w-])-m["',\s]+|(?:import_module|__import__|run_module)\(\s*["'])([\w.]+)""")


@dataclass(frozen=True)
class BuildScripts:
    """The texts of a package's build scripts, by their paths in the package."""

    python: dict[str, str]
    cmake: dict[str, str]  # outermost first
    vendored_cmake: dict[str, str]  # of other projects that those add to the build
    others: dict[str, str]

    @cached_property
    def text(self) -> str:
        """The package's own scripts without comments, so that prose about a framework is not taken for a use of it."""
        return without_comments("\n".join([*self.others.values(), *self.python.values(), *self.cmake.values()]))

    @property
    def all_texts(self) -> list[str]:
        return [self.text, *self.vendored_cmake.values()]

    @property
    def paths(self) -> set[str]:
        return {*self.python, *self.cmake, *self.vendored_cmake, *self.others}


def without_comments(text: str) -> str:
    return re.sub(r"(?m)(^|\s)#.*", "", text)


def parse_python(text: str) -> ast.Module:
    """Returns an empty module if this Python cannot parse the text; the build's own Python may still."""
    with suppress(PastLimit):
        return syntax_tree(text) or ast.Module([], [])
    return ast.Module([], [])


def own_files(files: Collection[PurePosixPath]) -> list[PurePosixPath]:
    """Leaves out tests, examples and other projects' trees. Paths are relative to the package."""
    other_projects = {file.parent for file in files if file.name in _PROJECT_FILES} - {PurePosixPath()}
    left_out = TESTS_AND_DOCS | _VENDORED
    own_folders = set()
    for folder in {file.parent for file in files}:
        if left_out.isdisjoint(folder.parts) and other_projects.isdisjoint([folder, *folder.parents]):
            own_folders.add(folder)
    return [file for file in files if file.parent in own_folders]


def find_scripts(package: Path, files: Collection[PurePosixPath]) -> BuildScripts:
    """Finds the build scripts among `files`, which are all the package's sources, relative to it."""

    def read(paths: Collection[PurePosixPath]) -> dict[str, str]:
        ordered = sorted(paths, key=lambda path: (len(path.parts), path))
        return {str(path): read_script(package / path) for path in ordered if (package / path).is_file()}

    own = own_files(files)
    python = read(_python_scripts(package, set(files)))
    makefiles = [file for file in own if len(file.parts) == 2 and file.name in ("Makefile", "meson.build")]
    others = read([*(PurePosixPath(name) for name in _ENTRY_POINTS[1:]), *makefiles])
    cmake_files = [file for file in files if file.name == "CMakeLists.txt" or file.suffix == ".cmake"]
    runs_cmake = re.search(r"(?i)cmake|scikit.build|skbuild", without_comments(" ".join((python | others).values())))
    if not runs_cmake and PurePosixPath("CMakeLists.txt") not in cmake_files:
        return BuildScripts(python, {}, {}, others)
    cmake = read(set(cmake_files) & set(own))
    added = set(_added_folders(cmake))
    foreign = [file for file in cmake_files if str(file) not in cmake and TESTS_AND_DOCS.isdisjoint(file.parts)]
    vendored = [file for file in foreign if added.intersection(file.parents)]
    return BuildScripts(python, cmake, read(vendored), others)


def read_script(path: Path) -> str:
    """Reads a script as text. Errors give only the file's name, as the path may be that of a copy."""
    content = read_limited(path, limits.SOURCE)
    if path.suffix in (".py", ".cfg"):
        refuse_utf16(content, path.name)
    return source_text(content)


def _refuse_past_limits(script: Path) -> None:
    """Refuses an entry point that is too large or deep. A module that it imports may well be generated data."""
    limits.PYTHON_SOURCE.enforce(script.stat().st_size, script.name)
    try:
        syntax_tree(read_script(script))
    except PastLimit:
        raise UsageError(f"{script.name} is nested past the limit of {limits.PYTHON_NESTING} levels") from None


def _python_scripts(package: Path, files: set[PurePosixPath]) -> list[PurePosixPath]:
    """Finds setup.py, a backend or a hook in the tree, and the modules of the tree that these import or name."""
    pyproject = read_pyproject(package)
    build_system = pyproject.get("build-system", {})
    backend = str(build_system.get("build-backend", "")).partition(":")[0]
    backend_path = [PurePosixPath(folder) for folder in build_system.get("backend-path", ())]
    found = [PurePosixPath("setup.py"), *_module_files(backend_path, [backend])]
    if backend and not backend.startswith(("setuptools", "scikit_build_core")):
        found += map(PurePosixPath, _HOOKS)
    commands = pyproject.get("tool", {}).get("setuptools", {}).get("cmdclass", {}).values()
    found += _module_files([PurePosixPath()], [str(command).rpartition(".")[0] for command in commands])
    found = [file for file in dict.fromkeys(found) if file in files]
    for script in found:
        _refuse_past_limits(package / script)
    for script in found:  # which grows
        tree = parse_python(read_script(package / script))
        for file in _referred_to(script, tree, [PurePosixPath(), *backend_path]):
            if file in files and file not in found and len(found) < _MAX_HELPERS:
                found.append(file)
    return found


def _module_files(roots: Sequence[PurePosixPath], modules: Sequence[str]) -> Iterator[PurePosixPath]:
    for root, module in product(roots, modules):
        path = root.joinpath(*module.split("."))
        yield from (path.parent / f"{path.name}.py", path / "__init__.py")


def imported_modules(node: ast.AST) -> list[str]:
    """Returns each name that an import statement may load as a module, and nothing for any other node."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = node.module or ""
        return [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return []


def _referred_to(script: PurePosixPath, tree: ast.Module, roots: list[PurePosixPath]) -> Iterator[PurePosixPath]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from _module_files(roots, imported_modules(node))
        elif isinstance(node, ast.ImportFrom):
            starts = script.parents[node.level - 1 : node.level] if node.level else [*roots, script.parent]
            yield from _module_files(starts, imported_modules(node))
        elif isinstance(node, ast.Call) and re.search(r"exec$|run_path|from_file|load_module", ast.unparse(node.func)):
            constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
            texts = [value for value in constants if isinstance(value, str)]
            # A path may be given in parts, as in os.path.join(ROOT, "tools", "envs.py").
            for last, text in enumerate(texts):
                if text.endswith(".py"):
                    yield from (PurePosixPath(*texts[first : last + 1]) for first in range(last + 1))


def _added_folders(cmake: dict[str, str]) -> Iterator[PurePosixPath]:
    for path, text in cmake.items():
        for folder in re.findall(r'(?i)add_subdirectory\s*\(\s*"?(?:\$\{\w+\}/)?([\w./-]+)', without_comments(text)):
            yield from (PurePosixPath(path).parent / folder, PurePosixPath(folder))


def referenced_scripts(
    top: Path,
    files: Collection[PurePosixPath],
    starts: Iterable[PurePosixPath],
    commands: str,
    left_to_tools: Collection[PurePosixPath],
) -> dict[PurePosixPath, str]:
    """Reads `starts` and all that they or `commands` refer to, erring on the side of too many.

    Tools find only the files in `left_to_tools`.
    """
    by_name: dict[str, list[PurePosixPath]] = {}
    for file in files:
        by_name.setdefault(file.name, []).append(file)
    unused_tools = dict(_FILES_OF_TOOLS)
    for_tools = [file for file in left_to_tools if TESTS_AND_DOCS.isdisjoint(file.parts)]

    def references(text: str, is_python: bool) -> Iterator[PurePosixPath]:
        for mention in _mentions(text, is_python):
            for file in by_name.get(mention.name, ()):
                if file.parts[-len(mention.parts) :] == mention.parts and _is_script(top / file):
                    yield file
        for tool in [tool for tool in unused_tools if re.search(tool, without_comments(text))]:
            names = re.compile(unused_tools.pop(tool))
            yield from (file for file in for_tools if names.fullmatch(file.name))

    texts: dict[PurePosixPath, str] = {}
    pending = [*starts, *references(commands, is_python=False)]
    while pending:
        file = pending.pop()
        if file not in texts and (top / file).is_file():
            texts[file] = read_script(top / file)
            pending += references(texts[file], file.suffix == ".py")
    return texts


def _mentions(text: str, is_python: bool) -> set[PurePosixPath]:
    """Returns the ends of the paths that this text may refer to."""
    code = without_comments(text)
    paths = {f"{name}.cmake" for name in re.findall(r"(?i)\binclude\s*\(\s*(\w+)\s*[ )]", code)}
    for word in set(re.findall(r"[\w.+/-]+", code)):
        parts = word.rstrip("./").split("/")
        kept = 2 if parts[-1] in _COMMON_NAMES else 1  # the first parts may be the name of a variable
        paths.add("/".join(parts[-kept:]))
    modules = _MODULE_BY_NAME.findall(code)
    if is_python:
        for node in ast.walk(parse_python(text)):
            modules += imported_modules(node)
    for module in modules:
        path = module.strip(".").replace(".", "/")
        paths |= {f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"}
    return {PurePosixPath(path) for path in paths - _COMMON_NAMES if path}


def _is_script(path: Path) -> bool:
    if path.suffix in _SUFFIXES or any(re.fullmatch(names, path.name) for names in _FILES_OF_TOOLS.values()):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"#!"
