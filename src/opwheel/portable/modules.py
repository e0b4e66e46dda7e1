"""Which modules a package has, and which of them its users import."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Build scripts pack these by accident.
_STRAYS = {"bench", "benchmark", "benchmarks", "build", "conftest", "csrc", "doc", "docs", "example", "examples"}
_STRAYS |= {"scripts", "setup", "test", "testing", "tests", "third_party", "tools"}


def module_name(path: str) -> str | None:
    """Return the name that a source file or a library would be imported by, if it has one."""
    *parts, file = path.split("/")
    name = file.removesuffix(".py") if file.endswith(".py") else file.partition(".")[0]
    if name != "__init__":
        parts.append(name)
    if parts and all(part.isidentifier() for part in parts):
        return ".".join(parts)
    return None


def outermost_modules(paths: Iterable[str]) -> list[str]:
    """Return the files' modules that lie inside no other. In a namespace package, their names have dots."""
    outermost: list[str] = []
    for name in sorted(set(filter(None, map(module_name, paths)))):
        if not outermost or not name.startswith(f"{outermost[-1]}."):
            outermost.append(name)
    return outermost


def modules_to_import(paths: Iterable[str], project: str = "") -> list[str]:
    """Return the Python modules that a package's users import. These import its extension modules themselves."""
    public = []
    for module in outermost_modules(path for path in paths if path.endswith(".py")):
        is_private = any(part.startswith("_") or is_stray(part) for part in module.split("."))
        if not is_private or is_named_after(module, project):
            public.append(module)
    # Beside a package, deeper ones are sources that came along, such as a vendored library's scripts.
    depth = min((module.count(".") for module in public), default=0)
    return [module for module in public if module.count(".") == depth]


def is_stray(name: str) -> bool:
    return name in _STRAYS


def is_named_after(module: str, project: str) -> bool:
    return re.split(r"[-_.]+", module.lower()) == re.split(r"[-_.]+", project.lower())
