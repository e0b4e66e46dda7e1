"""Which of this process's variables can change a build."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from opwheel.build.scripts import parse_python, without_comments

_READ_BY_TOOLS = re.compile(
    r"CC|CXX|CPP|AR|AS|LD|FC|RANLIB|(C|CXX|CPP|LD|AR|AS|F|CUDA|ARCH|RUST|MAKE)FLAGS|LDLIBS|LDSHARED|LDCXXSHARED|MAKEFILES"
    r"|C_?(PLUS_)?(INCLUDE_)?PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|PKG_CONFIG_PATH|CUDAHOSTCXX|PYTHON(PATH|OPTIMIZE)"
    r"|_?CL_?|_?LINK_?|SDKROOT|MACOSX_DEPLOYMENT_TARGET|\w*NVCC\w*|COMPILER_PATH|GCC_EXEC_PREFIX|DIST_EXTRA_CONFIG"
    r"|(CMAKE|SKBUILD|SETUPTOOLS|MESON|HATCH_BUILD|PDM_BUILD|CARGO_(BUILD|PROFILE))_\w+"
)
# A build has its own values of these. The compiler that PATH leads to is an input by itself.
_REPLACED = {"PATH", "PWD", "OLDPWD", "SHLVL", "_"}
# These differ between two terminals or two runs, and count only for a script that names them.
_OF_THE_SESSION = re.compile(
    r"(SSH|XDG|TERM|TMUX|ITERM|VSCODE|WT|GNOME|KONSOLE|DBUS|SYSTEMD|GITHUB|RUNNER|ACTIONS|OPWHEEL|PYTEST)(_\w+)?"
    r"|DISPLAY|WINDOWID|STY|COLUMNS|LINES|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM|GH_TOKEN"
)
# These say where a machine has its things, or how many cores, and not how to build.
_OF_THE_MACHINE = re.compile(
    r"\w*(PATH|HOME|ROOT|DIR|PREFIX)|CI|OS|USER(NAME)?|SHELL|HOSTNAME|LANG|LC_\w+|TZ|TE?MP|VIRTUAL_ENV"
    r"|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|SOURCE_DATE_EPOCH"
)
_COMPUTED_NAME = re.compile(
    r"(?<!set\()\bENV\{\w*[$@]|-E\s+environment"  # CMake
    r"|\$[({]\w*\$[({]|\$\(value\s|\.VARIABLES"  # make
    r"|\$\{!|\beval\s|\bprintenv\b|\benv\s*\|"  # a shell
)
_LOOKUPS = {"get", "pop", "setdefault"}


@dataclass(frozen=True)
class Inherited:
    values: dict[str, str]  # all that may count
    named: frozenset[str]  # those that the build is known to read

    @property
    def switches(self) -> set[str]:
        """Those that a person would have set for the sake of this build."""
        return {
            name for name in self.named if not _OF_THE_SESSION.fullmatch(name) and not _OF_THE_MACHINE.fullmatch(name)
        }


def inherited_by_container(passed: Iterable[str], engine_arguments: Iterable[str]) -> Inherited:
    """It gets only what `environment-pass` names, or an argument such as `--env NAME`."""
    names = {*passed, *(argument.removeprefix("--env=") for argument in engine_arguments)} & os.environ.keys()
    return Inherited({name: os.environ[name] for name in sorted(names)}, frozenset(names))


def inherited_on_host(scripts: Mapping[PurePosixPath, str], settings: str) -> Inherited:
    """`settings` is the text of the commands and values that the build is given."""
    words = set(re.findall(r"\w+", "\n".join([*scripts.values(), settings])))
    capitals = {word.upper() for word in words}

    def is_read(name: str) -> bool:
        package = re.fullmatch(r"(\w+?)_?(ROOT|DIR)", name)  # find_package(Foo) reads Foo_ROOT and Foo_DIR
        is_implied = _READ_BY_TOOLS.fullmatch(name) or (package and package[1].upper() in capitals)
        return name in (capitals if os.name == "nt" else words) or bool(is_implied)

    present = os.environ.keys() - _REPLACED
    named = counted = frozenset(filter(is_read, present))
    if any(_computes_names(path, text) for path, text in scripts.items()):
        counted |= {name for name in present if not _OF_THE_SESSION.fullmatch(name)}
    return Inherited({name: os.environ[name] for name in sorted(counted)}, named)


def _computes_names(path: PurePosixPath, text: str) -> bool:
    """Whether the script reads a variable whose name it does not spell out."""
    if path.suffix == ".py":
        tree = parse_python(text) if re.search("environ|getenv|expandvars", text) else None
        return tree is not None and (not tree.body or any(_unspelled_reads(tree)))
    matches = _COMPUTED_NAME.findall(without_comments(text))
    is_cmake = path.suffix == ".cmake" or path.name == "CMakeLists.txt"
    # In CMake, ${${name}} reads a variable of its own, and not the environment.
    return any(not (is_cmake and match.startswith("$")) for match in matches)


def _unspelled_reads(tree: ast.Module) -> Iterator[ast.AST]:
    mappings, functions = _aliases(tree, "environ"), _aliases(tree, "getenv")
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for node in ast.walk(tree):
        name, user = _last_name(node), parents.get(node)
        if (
            name == "expandvars"
            or (name in functions and not _is_call_with_literal(user))
            or (name in mappings and not _is_plain_use(node, parents))
        ):
            yield node


def _aliases(tree: ast.Module, original: str) -> set[str]:
    """Its names in this script, and those of its copies, as after `env = os.environ.copy()`."""
    names = {original}
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and node.name == original and node.asname:
            names.add(node.asname)
        elif isinstance(node, ast.Assign) and re.search(
            rf"\b{original}(\.copy\(\))?($|[,)}} ])", ast.unparse(node.value)
        ):
            names.update(filter(None, map(_stored_name, node.targets)))
    return names


def _stored_name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _last_name(node: ast.AST) -> str | None:
    return _stored_name(node) if isinstance(getattr(node, "ctx", None), ast.Load) else None


def _is_call_with_literal(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and bool(node.args) and isinstance(node.args[0], ast.Constant)


def _is_plain_use(mapping: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """It is read by a literal name, written, copied, or handed to a child process."""
    user = parents[mapping]
    if isinstance(user, ast.Subscript):
        return isinstance(user.slice, ast.Constant) or not isinstance(user.ctx, ast.Load)
    if isinstance(user, ast.Compare):
        return isinstance(user.left, ast.Constant)
    if isinstance(user, ast.Attribute) and user.attr in _LOOKUPS:
        return _is_call_with_literal(parents[user])
    if isinstance(user, ast.Attribute) and user.attr == "copy":
        return _is_plain_use(parents[user], parents)
    if isinstance(user, ast.Attribute):
        return user.attr == "update"
    if isinstance(user, ast.Dict | ast.BinOp) or (isinstance(user, ast.Call) and _last_name(user.func) == "dict"):
        return _is_plain_use(user, parents)
    return isinstance(user, ast.Assign) or (isinstance(user, ast.keyword) and user.arg == "env")
