"""Reads the requirements that a package declares in pyproject.toml, setup.cfg or setup.py."""

import ast
import configparser
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opwheel.build.scripts.discovery import BuildScripts, parse_python
from opwheel.errors import UsageError
from opwheel.plan import read_pyproject
from opwheel.plan.pyproject import requires_python


@dataclass(frozen=True)
class Declared:
    required: tuple[Requirement, ...]  # those for run time first, then those for the build
    extras: tuple[Requirement, ...]
    python: SpecifierSet


def declared_requirements(package: Path, scripts: BuildScripts) -> Declared:
    pyproject = read_pyproject(package)
    project = pyproject.get("project", {})
    try:
        at_run_time = list(map(Requirement, project.get("dependencies", [])))
        for_the_build = list(map(Requirement, pyproject.get("build-system", {}).get("requires", [])))
    except InvalidRequirement as error:
        raise UsageError(f"{package / 'pyproject.toml'}: {error}") from error
    at_run_time += _requirements(_setup_option(scripts, "install_requires"))
    extras = [*_texts(project.get("optional-dependencies")), *_setup_option(scripts, "extras_require")]
    python = requires_python(package)
    for text in _setup_option(scripts, "python_requires"):
        with suppress(InvalidSpecifier):
            python = python or SpecifierSet(text)
    return Declared((*at_run_time, *for_the_build), tuple(_requirements(extras)), python)


def _requirements(texts: Iterable[str]) -> Iterator[Requirement]:
    for text in texts:
        with suppress(InvalidRequirement):
            yield Requirement(text)


def _setup_option(scripts: BuildScripts, option: str) -> Iterator[str]:
    """Yield the texts in one of setuptools' options, as far as they are written out."""
    settings = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        settings.read_string(scripts.others.get("setup.cfg", ""))
    table = f"options.{option}"
    values = settings[table].values() if table in settings else [settings.get("options", option, fallback="")]
    yield from (line for value in values for line in value.splitlines() if line)

    nodes = list(ast.walk(parse_python(scripts.python.get("setup.py", ""))))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == option:
            with suppress(ValueError, TypeError):
                yield from _texts(ast.literal_eval(assigned.get(ast.unparse(node.value), node.value)))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
