"""What the op package's pyproject.toml says."""

import re
import tomllib
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opwheel.errors import UsageError
from opwheel.frameworks import framework_of


def read_pyproject(package: Path) -> dict[str, Any]:
    """Empty if the package has none."""
    file = package / "pyproject.toml"
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from error


def framework_in_build_requirements(package: Path) -> str | None:
    for requirement in read_pyproject(package).get("build-system", {}).get("requires", []):
        project = re.split(r"[^\w.-]", str(requirement).strip())[0]
        if framework := framework_of(project):
            return framework.name
    return None


def requires_python(package: Path) -> SpecifierSet:
    try:
        return SpecifierSet(str(read_pyproject(package).get("project", {}).get("requires-python", "")))
    except InvalidSpecifier as error:
        raise UsageError(f"{package / 'pyproject.toml'}: requires-python: {error}") from error
