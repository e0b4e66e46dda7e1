"""Reads the op package's pyproject.toml."""

import re
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from opwheel.errors import UsageError
from opwheel.frameworks import framework_of
from opwheel.parsing import read_toml

# What opwheel looks into.
_TABLES = ("project", "build-system", "tool", "tool.setuptools", "tool.setuptools.cmdclass", "tool.cibuildwheel")
_LISTS = ("project.dependencies", "build-system.requires", "build-system.backend-path")


def read_pyproject(package: Path) -> dict[str, Any]:
    """Return the checked content of the package's pyproject.toml, or nothing if it has none."""
    file = package / "pyproject.toml"
    pyproject = read_toml(file) if file.is_file() else {}
    for name in _TABLES:
        if not isinstance(_value_at(pyproject, name, {}), dict):
            raise UsageError(f"{file}: {name} must be a table")
    for name in _LISTS:
        value = _value_at(pyproject, name, [])
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise UsageError(f"{file}: {name} must be a list of strings")
    return pyproject


def _value_at(table: dict[str, Any], name: str, default: Any) -> Any:
    *parents, last = name.split(".")
    for parent in parents:
        table = table.get(parent, {})
    return table.get(last, default)


def project_name(package: Path) -> str | None:
    """Return the normalized name that the pyproject.toml gives, if it gives one."""
    name = _value_at(read_pyproject(package), "project.name", None)
    return canonicalize_name(name) if isinstance(name, str) else None


def framework_in_build_requirements(package: Path) -> str | None:
    for requirement in _value_at(read_pyproject(package), "build-system.requires", []):
        project = re.split(r"[^\w.-]", requirement.strip())[0]
        framework = framework_of(project)
        if framework:
            return framework.name
    return None


def requires_python(package: Path) -> SpecifierSet:
    declared = _value_at(read_pyproject(package), "project.requires-python", "")
    try:
        return SpecifierSet(str(declared))
    except InvalidSpecifier as error:
        raise UsageError(f"{package / 'pyproject.toml'}: requires-python: {error}") from error
