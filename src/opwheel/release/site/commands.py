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
        # PyTorch's index has old copies of common packages. Unlike pip, uv would look no further for those.
        like_pip = ("--index-strategy unsafe-best-match",) if self.framework_index else ()
        uv = (*self._install("uv pip", "--index"), *like_pip)
        return Commands(self._install("pip", "--extra-index-url"), uv, self._add())

    def _install(self, program: str, index_option: str) -> Command:
        own_option = "--find-links" if self.own_index and self.own_index.endswith(".html") else index_option
        options = _options((own_option, self.own_index), (index_option, self.framework_index))
        return f"{program} install", *self._requirements(), *options

    def _add(self) -> Command:
        """`uv add --index` takes every requirement from that index, and cannot make it explicit. The script can."""
        options = _options(("--index", self.own_index), ("--framework-index", self.framework_index))
        if not options:
            return "uv add", *self._requirements()
        options += _options(*(("--companion", name) for name in self.companions))
        script = f'"{SITE}{UV_ADD_NAME}"'
        return "uv run", script, *self._requirements(), *options, *_options(("--cuda", self.cuda_major))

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
