"""Compares and writes the files that are generated from a matrix: the workflows, and the package's loader."""

import difflib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opwheel.build.sources import git
from opwheel.ci.github.workflows.pins import with_newer_pins
from opwheel.ci.github.workflows.render import HEADER, WORKFLOWS, render_workflows
from opwheel.errors import UsageError
from opwheel.files import NotOurs, write_text
from opwheel.frameworks import FRAMEWORKS
from opwheel.matrix import load_matrix
from opwheel.parsing import read_source
from opwheel.single_file import class_names, join_modules, own_source

_MARK = HEADER.removeprefix("# ")  # the loader has it too
_ENDINGS = ("-pr.yml", "-release.yml", "-watch.yml", "-requirements.txt")  # after ci.name
_COMMON_MODULES = ("portable/versions.py", "portable/load_failures.py", "loader/core.py", "loader/causes.py")
_LOADER_HEADER = '''\
"""Loads this package's native libraries, or says why it cannot and what to run.

Written by `opwheel generate`: do not edit. It needs only the standard library.
"""
'''
_EMPTY_REGISTRY = "_FRAMEWORKS: list[Any] = []\n"


@dataclass(frozen=True)
class Drift:
    path: Path
    found: str | None  # None: there is no such file
    wanted: str | None  # None: there should be none

    def diff(self) -> str:
        found, wanted = ((text or "").splitlines(keepends=True) for text in (self.found, self.wanted))
        return "".join(difflib.unified_diff(found, wanted, str(self.path), "generated"))


def generated_files(matrix_file: Path) -> dict[Path, str]:
    """Return each file's text, by its absolute path."""
    matrix, root = load_matrix(matrix_file), repository_root(matrix_file)
    rendered = render_workflows(matrix, _path_in(root, matrix_file), _has_lfs(root))
    files = {root / path: with_newer_pins(text, _read(root / path) or "") for path, text in rendered.items()}
    if matrix.loader:
        files[matrix_file.parent.resolve() / matrix.loader] = render_loader(list(matrix.frameworks))
    return files


def find_drift(matrix_file: Path) -> list[Drift]:
    root, wanted = repository_root(matrix_file), generated_files(matrix_file)
    header = f"{HEADER} from {_path_in(root, matrix_file)}. "
    # Under another kind of name, a file with the header is a copy that somebody made.
    named = [path for path in sorted((root / WORKFLOWS).glob("*")) if path.name.endswith(_ENDINGS)]
    stale = [path for path in named if not path.is_symlink() and (_read(path) or "").startswith(header)]
    drifts = []
    for path in dict.fromkeys([*wanted, *stale]):
        found = _read(path)
        if not _may_change(path, found):
            advice = "set ci.name" if path.suffix in (".yml", ".txt") else "give `loader` another path"
            raise NotOurs(path, f"move it, or {advice}")
        if found != wanted.get(path):
            drifts.append(Drift(path, found, wanted.get(path)))
    return drifts


def _may_change(path: Path, content: str | None) -> bool:
    if content is None:
        return not os.path.lexists(path)
    return not content or _MARK in content[:500]


def update_file(drift: Drift) -> None:
    if drift.wanted is None:
        drift.path.unlink()
    else:
        write_text(drift.path.resolve(), drift.wanted)  # a link to it stays a link


def repository_root(matrix_file: Path) -> Path:
    """GitHub reads workflows only at the top of a repository. Outside one, that is taken to be the matrix's folder."""
    folder = matrix_file.parent.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def is_in_git(matrix_file: Path) -> bool:
    return (repository_root(matrix_file) / ".git").exists()


def _has_lfs(root: Path) -> bool:
    tracked = git.look_up(root, "ls-files", "-z") if shutil.which("git") and root.is_dir() else None
    names = [name for name in os.fsdecode(tracked or b"").split("\0") if name.endswith(".gitattributes")]
    return any(re.search(r"(?m)^[^#\n]*\sfilter=lfs", _read(root / name) or "") for name in [".gitattributes", *names])


def _path_in(root: Path, matrix_file: Path) -> str:
    return (matrix_file.parent.resolve() / matrix_file.name).relative_to(root).as_posix()


def _read(path: Path) -> str | None:
    # Reading as text makes the line ends of a checkout on Windows no difference.
    return read_source(path) if path.is_file() else None


def render_loader(frameworks: Sequence[str]) -> str:
    """Join ordinary modules into the loader's source, which is the same whatever the order of `frameworks`."""
    sources = [own_source(module).replace(_EMPTY_REGISTRY, "") for module in _COMMON_MODULES]
    instances = []
    for name in sorted(set(frameworks)):
        if name not in FRAMEWORKS:
            raise UsageError(f"there is no loader for the framework {name!r}")
        part = FRAMEWORKS[name].part("loader_part").read_text(encoding="utf-8")
        sources.append(part)
        instances += [f"{class_name}()" for class_name in class_names(part)]
    # The registry moves to the end, below the classes that it names.
    return join_modules(_LOADER_HEADER, sources, _EMPTY_REGISTRY.replace("= []", f"= [{', '.join(instances)}]"))
