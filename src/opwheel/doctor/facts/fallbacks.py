"""Whether Python code has another way to do its work when a native module is absent. The code is never run."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_GUARDS = (ast.Try, ast.With)


def statements_around(tree: ast.AST, line: int) -> list[ast.stmt]:
    """Return the statements that span the line, the innermost first."""
    statements = [each for each in ast.walk(tree) if isinstance(each, ast.stmt)]
    return [each for each in reversed(statements) if each.lineno <= line <= (each.end_lineno or 0)]


def is_guarded(tree: ast.AST, line: int) -> bool:
    return any(isinstance(each, _GUARDS) for each in _in_the_same_function(statements_around(tree, line)))


def has_fallback(tree: ast.Module, line: int, trees_with: Callable[[re.Pattern[str]], Iterable[ast.AST]]) -> bool:
    """The line asks for the module. `trees_with` gives those of the package's files in which a pattern is found."""
    around = statements_around(tree, line)
    near = _in_the_same_function(around)
    if not near:
        return False
    if any(isinstance(each, ast.If) and _offers_a_choice(each) for each in near):
        return True
    guard = next((each for each in near if isinstance(each, _GUARDS)), near[0])
    handlers = guard.handlers if isinstance(guard, ast.Try) else []
    if any(map(_raises, handlers)):
        return False
    names = set(_bound_by(near[0]))
    if any(_gives_a_stand_in(each, names) for each in handlers) or _is_defined_before(tree, guard):
        return True
    if handlers and any(isinstance(each, ast.Return) and isinstance(each.value, ast.Call) for each in ast.walk(guard)):
        return True

    # What is left is code that notes whether the module is there, and later asks.
    signs = {*_bound_by(guard), *(each.name for each in around if isinstance(each, _FUNCTIONS))} - {"*"}
    for _ in range(2):
        signs |= set(_signs_made_of(signs, tree))
    mention = re.compile(rf"\b({'|'.join(map(re.escape, signs))})\b")
    return bool(signs) and any(_chooses_by(signs, each) for each in trees_with(mention))


def _in_the_same_function(around: list[ast.stmt]) -> list[ast.stmt]:
    ends = [number for number, each in enumerate(around) if isinstance(each, _FUNCTIONS)]
    return around[: ends[0]] if ends else around


def _bound_by(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        match each:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.alias(name=name, asname=other_name):
                yield other_name or name.rpartition(".")[2]


def _raises(node: ast.AST) -> bool:
    """Whether a handler raises, or a definition is a stub that only raises when it is used."""
    body = [each for each in getattr(node, "body", []) if not isinstance(each, ast.Expr)]
    if isinstance(node, ast.ExceptHandler):
        return any(isinstance(each, ast.Raise) or _raises(each) for each in body)
    is_stub = bool(body) and all(isinstance(each, ast.Raise) or _raises(each) for each in body)
    return isinstance(node, _DEFINITIONS) and is_stub


def _gives_a_stand_in(handler: ast.ExceptHandler, names: set[str]) -> bool:
    for each in ast.walk(handler):
        is_real = isinstance(each, ast.Assign) and not isinstance(each.value, ast.Constant)
        if is_real or isinstance(each, (*_DEFINITIONS, ast.Import, ast.ImportFrom)):
            bound = set(_bound_by(each)) - {"warnings", "logging", "sys"}
            if bound & names or (bound and "*" in names | bound):
                return True
    return False


def _is_defined_before(tree: ast.Module, guard: ast.stmt) -> bool:
    """Whether the native module would only have replaced Python's own version."""
    earlier = [each for each in tree.body if each.lineno < guard.lineno and not _raises(each)]
    defined = {each.name for each in earlier if isinstance(each, _DEFINITIONS)}
    for each in earlier:
        match each:
            case ast.ImportFrom(level=1 | 2) | ast.Assign(value=ast.Name() | ast.Attribute() | ast.Lambda()):
                defined.update(_bound_by(each))
    names = set(_bound_by(guard))
    return bool(defined & names or (defined and "*" in names))


def _signs_made_of(signs: set[str], tree: ast.Module) -> Iterator[str]:
    """Yield names such as those of `HAS_OPS = _C is not None` and `def has_ops(): return HAS_OPS`."""

    def is_sign(value: ast.expr | None) -> bool:
        match value:
            case ast.Name(id=name) | ast.Compare(left=ast.Name(id=name)) | ast.Call(func=ast.Name(id=name), args=[]):
                return name in signs
        return False

    for each in ast.walk(tree):
        if isinstance(each, ast.Assign) and is_sign(each.value):
            yield from _bound_by(each)
        elif isinstance(each, _FUNCTIONS) and isinstance(last := each.body[-1], ast.Return) and is_sign(last.value):
            yield each.name


def _chooses_by(signs: set[str], tree: ast.AST) -> bool:
    def mentions(test: ast.expr) -> bool:
        return any(getattr(each, "id", getattr(each, "attr", None)) in signs for each in ast.walk(test))

    # In `if there: return fast()`, what follows may be nothing but an error.
    ending_badly = [
        each for each in ast.walk(tree) if isinstance(each, _FUNCTIONS) and type(each.body[-1]) is ast.Raise
    ]
    in_vain = {statement for function in ending_badly for statement in function.body}
    for each in ast.walk(tree):
        match each:
            case ast.IfExp(test=test) | ast.BoolOp(op=ast.Or(), values=[ast.Name() as test, *_]) if mentions(test):
                return True
            case ast.If(test=test) if mentions(test) and each not in in_vain and _offers_a_choice(each):
                return True
    return False


def _offers_a_choice(branch: ast.If) -> bool:
    """A branch that only raises, warns or registers something is none."""
    has_result = any(isinstance(each, ast.Return | ast.Assign) for each in branch.body)
    has_other_way = any(not isinstance(each, ast.Expr | ast.Pass) for each in branch.orelse)
    return (has_result or has_other_way) and not any(type(each) is ast.Raise for each in branch.body + branch.orelse)
