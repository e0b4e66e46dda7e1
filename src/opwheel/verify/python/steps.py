"""What a Python file does that bears on loading libraries, in the order in which it does it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from opwheel.parsing import PastLimit, source_text, syntax_tree
from opwheel.verify.python.imports import BRANCHES, IMPORTERS, absolute_name

_OPENS = re.compile(r"cdll|pydll|windll|dlopen|add_dll_directory|_*load_?\w*lib\w*", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"%[sd]|\{\w*\}")
_FILE_NAME = re.compile(r"[\w.+*?\[\]-]{1,100}")
_RUN_WITH_THEIR_CLASS = ("__new__", "__init__", "__call__", "__enter__")


class Action(Enum):
    IMPORT = auto()  # of a module, by its whole name
    USE = auto()  # of a dotted name, which may be a function; it is guarded unless that is called there
    MENTION = auto()  # of a word that may be a file's name; `*` stands for what is formatted in
    OPEN = auto()  # of a library, by a call such as `ctypes.CDLL`


class Step(NamedTuple):
    action: Action
    name: str
    is_guarded: bool = False  # by a condition or a `try`
    words: tuple[str, ...] = ()  # those in the arguments of the call that opens


@dataclass(frozen=True)
class Code:
    steps: list[Step]  # those that importing it takes
    functions: dict[str, list[Step]]  # with its methods and classes, by their plain names


def read_code(source: bytes, module: str, is_package: bool) -> Code:
    reader = _Reader(module, module if is_package else module.rpartition(".")[0])
    steps = reader.read(_statements(source))
    for name, body in reader.bodies:  # which grows as functions turn up inside functions
        reader.functions[name] += reader.read(body)
    return Code(steps, dict(reader.functions))


def _statements(source: bytes) -> list[ast.stmt]:
    """Of a file that is for a newer Python or is too large, return the lines that can be read on their own."""
    if tree := _parse(source):
        return tree.body
    lines = (_parse(line.strip()) for line in source_text(source).splitlines())
    return [ast.If(ast.Constant(True), tree.body, []) for tree in lines if tree]


def _parse(source: str | bytes) -> ast.Module | None:
    with suppress(PastLimit):
        return syntax_tree(source)
    return None


class _Reader:
    def __init__(self, module: str, package: str) -> None:
        self._module, self._package = module, package
        self.bodies: list[tuple[str, list[ast.stmt]]] = []
        self.functions: dict[str, list[Step]] = defaultdict(list)
        self._imported: dict[str, str] = {}  # what each name that an import binds stands for
        self._assigned: dict[str, set[str]] = {}  # the words that went into each variable or function

    def read(self, body: list[ast.stmt]) -> list[Step]:
        return [step for statement in body for step in self._steps(statement, False)]

    def _steps(self, node: ast.AST, is_guarded: bool) -> Iterator[Step]:
        match node:
            case ast.Import() | ast.ImportFrom():
                yield from (Step(Action.IMPORT, module, is_guarded) for module in self._bind(node))
            case ast.If(test=test, orelse=otherwise) if _is_false_on_import(test):
                yield from (step for statement in otherwise for step in self._steps(statement, is_guarded))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._assigned[node.name] = self._words_in(node)
                self.bodies.append((node.name, [*map(ast.Expr, node.args.defaults), *node.body]))
                yield from (step for each in node.decorator_list for step in self._steps(each, is_guarded))
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name() | ast.Attribute() as original):
                self._assigned[alias] = self._words_in(original)
                self.functions[alias] += self._steps(original, is_guarded)
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if _root(node):
                yield Step(Action.USE, self._whole_name(node), is_guarded=True)
            case ast.Call(func=function) if _root(function):
                for argument in (*node.args, *node.keywords):
                    yield from self._steps(argument, is_guarded)
                yield Step(Action.USE, self._whole_name(function), is_guarded)
                yield from self._last_steps(node, is_guarded)
            case ast.Constant() | ast.JoinedStr():
                yield from (Step(Action.MENTION, word, is_guarded) for word in _words_of(node))
                yield from self._steps_inside(node, is_guarded, ast.FormattedValue)
            case _:
                self._note_definition(node)
                yield from self._steps_inside(node, is_guarded or isinstance(node, (*BRANCHES, ast.Lambda)))
                yield from self._last_steps(node, is_guarded)

    def _steps_inside(self, node: ast.AST, is_guarded: bool, kind: type[ast.AST] = ast.AST) -> Iterator[Step]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, kind):
                yield from self._steps(child, is_guarded)

    def _last_steps(self, node: ast.AST, is_guarded: bool) -> Iterator[Step]:
        """Yield what an expression does once its parts have been evaluated."""
        match node:
            case ast.Attribute(attr=name):
                yield Step(Action.USE, f"{self._module}.{name}", is_guarded=True)
            case ast.Call(func=ast.Name() | ast.Attribute() as function, args=[first, *_]):
                called = self._whole_name(function).rpartition(".")[2]
                if called in IMPORTERS and isinstance(first, ast.Constant) and isinstance(first.value, str):
                    yield Step(Action.IMPORT, absolute_name(first.value, self._package), is_guarded)
                elif _OPENS.fullmatch(called):
                    words = {word for argument in node.args for word in self._words_in(argument)}
                    yield Step(Action.OPEN, called, is_guarded, tuple(words))

    def _note_definition(self, node: ast.AST) -> None:
        match node:
            case ast.ClassDef(name=name, body=body):
                methods = [each for each in body if isinstance(each, ast.FunctionDef)]
                self.bodies += [(name, each.body) for each in methods if each.name in _RUN_WITH_THEIR_CLASS]
            case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.For(target=ast.Name(id=name), iter=value):
                self._assigned[name] = self._words_in(value)

    def _bind(self, statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
        """Note the names that the statement binds, and yield what it imports, including names that may be modules."""
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                whole, top = alias.name, alias.name.partition(".")[0]
                self._imported[alias.asname or top] = whole if alias.asname else top
            else:
                source = absolute_name("." * statement.level + (statement.module or ""), self._package)
                whole = self._imported[alias.asname or alias.name] = f"{source}.{alias.name}"
                if alias.asname and alias.asname != alias.name:
                    self.functions[alias.asname].append(Step(Action.USE, whole, is_guarded=True))
            yield whole

    def _whole_name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._whole_name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name):
            return self._imported.get(node.id, f"{self._module}.{node.id}")
        return self._module

    def _words_in(self, expression: ast.AST) -> set[str]:
        words: set[str] = set()
        for node in ast.walk(expression):
            words.update(self._assigned.get(node.id, ()) if isinstance(node, ast.Name) else _words_of(node))
        return words


def _root(node: ast.expr) -> str | None:
    """Return `a` for `a.b.c`, and None for the attribute of anything but a name."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _is_false_on_import(test: ast.expr) -> bool:
    match test:
        case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return True
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[ast.Constant("__main__")]):
            return True
    return False


def _words_of(node: ast.AST) -> list[str]:
    """Return the parts of a string that is a file's name or a path, in lower case."""
    match node:
        case ast.Constant(str(text)):
            text = _PLACEHOLDER.sub("*", text)
        case ast.JoinedStr(values=parts):
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)
        case _:
            return []
    words = list(filter(None, re.split(r"[/\\]", text.lower())))
    return words if all(map(_FILE_NAME.fullmatch, words)) else []
