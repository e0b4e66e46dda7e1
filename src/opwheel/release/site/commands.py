"""The commands that the front page gives. Each is one line, which bash, PowerShell and cmd all read alike."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.frameworks import Framework
from opwheel.release.site.client_script import client_command

SITE = "{site}/"  # stands for the site's address, which only the visitor's browser may know
UV_ADD_NAME = "uv-add.py"
# pip ignores a site on plain http, unless that is on this machine or it is told to trust the host.
UNTRUSTED_HOST = r"^http://(?!(?:localhost|127\.[\d.]+|\[::1\])[:/])([^/]+)"

# How the user of each tool reaches the environment's Python. uv's environments are seldom activated.
_RUNNERS = {"pip": "", "uv": "uv run --no-project ", "pyproject": "uv run --no-sync "}

Command = tuple[str, ...]  # a line may break between these parts


class Commands(NamedTuple):
    pip: Command
    uv: Command
    pyproject: Command


class Recipe(NamedTuple):
    """What to install, and from where. Each part holds only characters that are safe between double quotes."""

    package: str  # a requirement
    framework: tuple[str, ...]  # requirements
    framework_index: str | None = None
    own_index: str | None = None  # a --find-links page if it ends in .html
    companions: tuple[str, ...] = ()  # the framework's dependencies that only its index has
    cuda_major: str | None = None  # that the wheel needs of a framework which has a build for each CUDA

    def commands(self) -> Commands:
        return Commands(self._for_pip(), self._for_uv(), self._for_uv_project())

    def _for_pip(self) -> Command:
        options = _options(self._own_option("--extra-index-url"), ("--extra-index-url", self.framework_index))
        return "pip install", *self._requirements(), *options

    def _for_uv(self) -> Command:
        """uv would take a whole index's old copies of common packages, so it gets only the framework's pages of it."""
        pages = []
        if self.framework_index:
            pinned = [Requirement(each).name for each in self.framework if "==" in each]
            pages = [f"{self.framework_index.rstrip('/')}/{name}/" for name in (*pinned, *self.companions)]
        options = _options(self._own_option("--index"), *(("--find-links", page) for page in pages))
        return "uv pip install", *self._requirements(), *options

    def _for_uv_project(self) -> Command:
        """`uv add` can neither make an index explicit, nor undo an earlier pick's. The script does both."""
        options = _options(
            ("--index", self.own_index),
            ("--framework-index", self.framework_index),
            *(("--companion", name) for name in self.companions),
            ("--cuda", self.cuda_major),
        )
        return "uv run", f'"{SITE}{UV_ADD_NAME}"', *self._requirements(), *options

    def _own_option(self, index_option: str) -> tuple[str, str | None]:
        is_page = self.own_index and self.own_index.endswith(".html")
        return "--find-links" if is_page else index_option, self.own_index

    def _requirements(self) -> list[str]:
        return [f'"{requirement}"' for requirement in (self.package, *self.framework)]


def _options(*options: tuple[str, str | None]) -> list[str]:
    return [f'{name} "{value}"' for name, value in options if value]


@cache
def framework_pins(requires: tuple[str, ...], specifier: str) -> tuple[str, ...]:
    """Return a cell's requirements with this specifier on each of the framework's own projects."""
    extras: dict[str, set[str]] = {}
    bounds = []  # on the framework's dependencies, which have versions of their own
    for requirement in map(Requirement, filter(None, requires)):
        name = canonicalize_name(requirement.name)
        if upper := [each for each in requirement.specifier if each.operator == "<"]:
            bounds.append(f"{name}{upper[0]}")
        else:
            extras.setdefault(name, set()).update(requirement.extras)
    pins = [name + (f"[{','.join(sorted(wanted))}]" if wanted else "") + specifier for name, wanted in extras.items()]
    return (*pins, *bounds)


def version_queries(framework: Framework | None) -> dict[str, str]:
    """Return, for each tool, the command that shows which Python and which build of the framework one has."""
    statements = ["import sys", "print('Python', sys.version)", framework.query if framework else ""]
    code = "; ".join(filter(None, statements))
    return {tool: f'{runner}python -c "{code}"' for tool, runner in _RUNNERS.items()}


def client_commands(package: str) -> dict[str, dict[str, str]]:
    """Return the client script's commands for each tool. A uv project has no `install`, which `uv sync` would undo."""
    scripts = {tool: runner + client_command(SITE) for tool, runner in _RUNNERS.items()}
    return {
        "install": {tool: f'{scripts[tool]} install {package} --index "{SITE}"' for tool in ("pip", "uv")},
        "doctor": {tool: f"{script} doctor {package}" for tool, script in scripts.items()},
    }


def as_text(command: Sequence[str], site: str) -> str:
    """Return a command as the page's script shows it, for a site at this address."""
    text = " ".join(command)
    untrusted = re.match(UNTRUSTED_HOST, site) if text.startswith("pip") and SITE in text else None
    return text.replace(SITE, site) + (f' --trusted-host "{untrusted[1]}"' if untrusted else "")
