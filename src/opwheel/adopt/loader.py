"""Assembles the loader that `opwheel generate` writes into an op package, from parts that are ordinary modules."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.resources import files

from opwheel.errors import UsageError

_HEADER = '''\
"""Loads this package's native libraries, or says why it cannot and what to run.

Written by `opwheel generate`: do not edit. It needs only the standard library.
"""
'''
_REGISTRY = "_FRAMEWORKS: list[Any] = []\n"


def render_loader(frameworks: Sequence[str]) -> str:
    """The loader's source, the same whatever the order of `frameworks`."""
    common = [files("opwheel").joinpath("adopt", f"loader_{part}_part.py") for part in ("core", "causes")]
    sources = [path.read_text(encoding="utf-8") for path in common]
    framework_sources = [_framework_source(name) for name in sorted(set(frameworks))]
    instances = [
        f"{node.name}()"
        for source in framework_sources
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef)
    ]
    sources += framework_sources
    bodies = [_after_imports(source).replace(_REGISTRY, "").strip() for source in sources]
    bodies.append(_REGISTRY.replace("= []", f"= [{', '.join(instances)}]"))
    return f"{_HEADER}\n{_merged_imports(sources)}\n\n" + "\n\n\n".join(bodies)


def _framework_source(name: str) -> str:
    path = files("opwheel").joinpath("frameworks", name, "loader_part.py")
    if not path.is_file():
        raise UsageError(f"there is no loader for the framework {name!r}")
    return path.read_text(encoding="utf-8")


def _imports(source: str) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]


def _after_imports(source: str) -> str:
    return "".join(source.splitlines(keepends=True)[_imports(source)[-1].end_lineno :])


def _merged_imports(sources: Iterable[str]) -> str:
    modules: set[str] = set()
    names: dict[str, set[str]] = defaultdict(set)
    for source in sources:
        for node in _imports(source):
            imported = {alias.name for alias in node.names}
            if isinstance(node, ast.Import):
                modules |= imported
            elif node.module and node.module.partition(".")[0] not in ("__future__", "opwheel"):
                names[node.module] |= imported
    lines = ["from __future__ import annotations", "", *(f"import {module}" for module in sorted(modules))]
    lines += [f"from {module} import {', '.join(sorted(names[module]))}" for module in sorted(names)]
    return "\n".join(lines)
