"""The import statements of a package's Python code, and the order in which they run. The code is never run."""

import ast
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from opwheel.parsing import PastLimit, syntax_tree
from opwheel.portable.modules import module_name, modules_to_import

BRANCHES = (ast.If, ast.IfExp, ast.Try, ast.TryStar, ast.With, ast.Match, ast.For, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
IMPORTERS = ("import_module", "__import__")
# With these, code can load what its import statements do not show.
_DYNAMIC = ("ctypes", "cffi", "importlib", "pkgutil", "runpy")


class Statement(NamedTuple):
    module: str  # its whole name
    is_guarded: bool  # by a condition or a `try`
    is_deferred: bool  # in a function


@dataclass(frozen=True)
class EarlierImports:
    """What has been imported by the time that importing a package reaches one of its modules."""

    modules: frozenset[str]  # by their first name, and without the package's own
    own: frozenset[str]  # by their whole name

    @property
    def is_all_known(self) -> bool:
        return all(name in sys.stdlib_module_names and name not in _DYNAMIC for name in self.modules)


class ImportGraph:
    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources
        self._statements_in = cache(self._read_statements)
        self._attributes = cache(self._read_attributes)
        self._public_modules = cache(lambda: modules_to_import(sources))

    def of_module(self, module: str) -> list[Statement]:
        """Return every statement that imports the module."""
        word = module.rpartition(".")[2].encode()
        whole_word = re.compile(rb"%s(?!\w)" % re.escape(word))  # `_C` is the start of many a constant
        mentioning = (name for name, path in self._paths.items() if whole_word.search(self._sources[path]))
        return [each for name in mentioning for each in self._statements_in(name) if each.module == module]

    def starts(self, top: str) -> list[str]:
        """Return the modules that users import to get at what lies under this top-level name."""
        return [top] if top in self._paths and not top.startswith("_") else self._public_modules()

    def always_imports_first(self, others: Collection[str], module: str) -> bool:
        """Whether one of these others comes before the module from every start. It reads no further than to there."""
        starts = self.starts(module.partition(".")[0])
        for start in starts:
            order = (name for name, _ in self._in_order(start))
            if next((name for name in order if name == module or name in others), module) == module:
                return False
        return bool(starts)

    def before(self, module: str) -> EarlierImports | None:
        """Return what any way to the module imports first, or None if no user's import is sure to get there."""
        starts = self.starts(module.partition(".")[0])
        ways = [way for start in starts if (way := self._way(start, module)) is not None]
        if not ways:
            return None
        own_tops = {name.partition(".")[0] for name in (*self._paths, module)}
        names = frozenset(name for way in ways for name in way)
        own = frozenset(name for name in names if name.partition(".")[0] in own_tops)
        return EarlierImports(frozenset(name.partition(".")[0] for name in names - own), own)

    def _way(self, start: str, module: str) -> list[str] | None:
        """Return what is imported before the module, unless its first import may be skipped or caught."""
        earlier: list[str] = []
        for name, is_sure in self._in_order(start):
            if name == module:
                return earlier if is_sure else None
            earlier.append(name)
        return None

    def _in_order(self, start: str) -> Iterator[tuple[str, bool]]:
        """Yield each module that may be imported, and whether its first import is sure to run."""
        seen: set[str] = set()
        pending = [(start, True)]
        while pending:
            name, is_sure = pending.pop()
            if name not in seen:
                seen.add(name)
                yield name, is_sure
                for each in reversed(self._statements_in(name) if name in self._paths else []):
                    pending.append((each.module, is_sure and not each.is_guarded and not each.is_deferred))

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {name: path for path in self._sources if (name := module_name(path))}

    def _read_statements(self, module: str) -> list[Statement]:
        is_package = self._paths[module].endswith("/__init__.py")
        package = module if is_package else module.rpartition(".")[0]
        statements = []
        # Only a call can import from inside an expression, and expressions are most of a tree.
        has_calls = any(name.encode() in self._sources[self._paths[module]] for name in IMPORTERS)
        pending = [(self._tree(module), False, False)]
        while pending:
            node, is_guarded, is_deferred = pending.pop()
            for name in self._imported_by(node, package):
                parts = name.split(".")
                for length in range(1, len(parts) + 1):
                    statements.append(Statement(".".join(parts[:length]), is_guarded, is_deferred))
            is_guarded |= isinstance(node, BRANCHES)
            is_deferred |= isinstance(node, _FUNCTIONS)
            children = [each for each in ast.iter_child_nodes(node) if has_calls or not isinstance(each, ast.expr)]
            pending += [(child, is_guarded, is_deferred) for child in reversed(children)]
        return statements

    def _imported_by(self, node: ast.AST, package: str) -> list[str]:
        match node:
            case ast.Import(names=names):
                return [alias.name for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                source = absolute_name("." * level + (module or ""), package)
                if "*" in self._attributes(source):  # any name may be one that it has taken over
                    return [source]
                submodules = (alias.name for alias in names if alias.name not in self._attributes(source))
                return [source, *(f"{source}.{name}" for name in submodules)]
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(str(name)), *_]):
                return [absolute_name(name, package)] if called in IMPORTERS else []
        return []

    def _read_attributes(self, package: str) -> set[str]:
        """Return what a package's `__init__.py` defines itself, and `from package import name` thus does not import."""
        names: set[str] = set()
        if not self._paths.get(package, "").endswith("/__init__.py"):
            return names
        for node in ast.walk(self._tree(package)):
            match node:
                case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    names.add(name)
                case ast.ImportFrom(module=module, names=aliases) if module not in (None, package):
                    names.update(alias.asname or alias.name for alias in aliases)
                case ast.alias(name=original, asname=str(name)) if original.rpartition(".")[2] != name:
                    names.add(name)
        return names

    def _tree(self, module: str) -> ast.AST:
        with suppress(PastLimit):
            tree = syntax_tree(self._sources[self._paths[module]])
            if tree:
                return tree
        # It may be for a newer Python, and so counts as code that could load anything.
        return ast.parse(f"import {_DYNAMIC[0]}")


def absolute_name(name: str, package: str) -> str:
    """Return the whole name of a module that code in this package imports, with or without leading dots."""
    rest = name.lstrip(".")
    level = len(name) - len(rest)
    base = package.rsplit(".", level - 1)[0] if level else ""
    return ".".join(filter(None, [base, rest]))
