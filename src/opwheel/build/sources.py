"""The files that a build may read: listing them, hashing them, and staging a copy."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from opwheel.build.scripts import BuildScripts, find_scripts
from opwheel.errors import UsageError
from opwheel.files import sha256_of
from opwheel.plan import Project

_NEVER_SOURCES = {".git", ".nox", ".tox", ".venv", "__pycache__", "wheelhouse"}
_LEFTOVERS = {"build", "dist", "_skbuild"}
_BUILD_SCRIPT = re.compile(r"setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt|meson\.build|Makefile|.+\.cmake")
_OUTPUT = re.compile(r"[^/]+\.whl|manifest\.json|(records|logs)/\w+-\w+-py3[^/]+\.(json|log)")
_USES_GIT = re.compile(
    r"setuptools[-_]scm|hatch-vcs|versioneer|versioningit|dynamic.versioning|\bgit\b(?![+:])|GIT_EXEC"
)


@dataclass(frozen=True)
class Sources:
    top: Path  # the folder that the staged copy stands for
    package: Path  # relative to it, as are the files
    files: tuple[Path, ...]
    revision: str | None  # set if the build asks git, for instance for its version
    scripts: BuildScripts
    missing_submodules: tuple[Path, ...] = ()

    @cached_property
    def digest(self) -> str:
        return self._digest_of(self.files, self.revision)

    @cached_property
    def scripts_digest(self) -> str:
        """Of every build script, however deep."""
        helpers = {self.package / path for path in self.scripts.paths}
        return self._digest_of(
            [file for file in self.files if file in helpers or _BUILD_SCRIPT.fullmatch(file.name)], None
        )

    def _digest_of(self, files: Sequence[Path], revision: str | None) -> str:
        digest = hashlib.sha256(repr((self.package.as_posix(), revision)).encode())
        for file in files:
            path = self.top / file
            content = sha256_of(path) if path.is_file() else ""
            link = path.readlink() if path.is_symlink() else ""
            digest.update(repr((file.as_posix(), content, str(link), os.access(path, os.X_OK))).encode())
        return digest.hexdigest()

    def stage(self, folder: Path) -> None:
        for file in self.files:
            source, copy = self.top / file, folder / file
            copy.parent.mkdir(parents=True, exist_ok=True)
            # A link to a file that is not staged would dangle, so its content is taken instead.
            shutil.copy2(source, copy, follow_symlinks=source.is_file() and not self._is_staged(source.resolve()))
        if self.revision and (self.top / ".git").is_dir():
            shutil.copytree(self.top / ".git", folder / ".git", symlinks=True, ignore=shutil.ignore_patterns("*.ipc"))
        elif self.revision:  # a worktree or a submodule, whose history lies elsewhere
            _git(folder, "clone", "--quiet", "--bare", str(self.top), ".git")
            _git(folder, "config", "core.bare", "false")
            _git(folder, "reset", "--quiet", self.revision.split()[0])

    @cached_property
    def _staged(self) -> frozenset[Path]:
        return frozenset(self.top / file for file in self.files)

    def _is_staged(self, path: Path) -> bool:
        return path in self._staged


def project_sources(project: Project, skip: Sequence[Path]) -> Sources:
    extra = [(project.root / path).resolve() for path in project.matrix.build.sources]
    return find_sources(project.package_dir, extra, skip)


def find_sources(package: Path, extra: Sequence[Path] = (), skip: Sequence[Path] = ()) -> Sources:
    """What git tracks or would add, submodules included; outside git, everything. `extra` is taken whole."""
    if not (package / "pyproject.toml").is_file() and not (package / "setup.py").is_file():
        raise UsageError(f"package: {package} has no pyproject.toml or setup.py")
    if missing := [str(path) for path in extra if not path.exists()]:
        raise UsageError(f"build.sources: {', '.join(missing)} does not exist")
    anchors, revision = [package, *(path if path.is_dir() else path.parent for path in extra)], None
    known = list(_known_to_git(package))
    files = known or [file for file in _walk(package) if file.relative_to(package).parts[0] not in _LEFTOVERS]
    inside = [PurePosixPath(file.relative_to(package).as_posix()) for file in files]
    scripts = find_scripts(package, [file for file in inside if _NEVER_SOURCES.isdisjoint(file.parts[:-1])])
    if known and _USES_GIT.search(scripts.text) and (head := _git(package, "rev-parse", "--verify", "HEAD")):
        # With only part of the checkout staged, git would call it dirty, and the version would change.
        anchors.append(Path(_git(package, "rev-parse", "--show-toplevel").strip()).resolve())
        files = list(_known_to_git(anchors[-1]))
        revision = " ".join([head.strip(), *_git(package, "describe", "--tags", "--always", "--dirty").split()])
    files += [file for path in extra for file in _walk(path)]
    top = Path(os.path.commonpath(anchors))
    inner = [folder for folder in skip if not any(anchor.is_relative_to(folder) for anchor in anchors)]
    kept = [file for file in files if not any(folder in file.parents for folder in inner)]
    kept = [file for file in kept if not any(_is_output(file, folder) for folder in skip if folder not in inner)]
    empty = {file.relative_to(top) for file in kept if file.is_dir() and not file.is_symlink()}
    relative = {file.relative_to(top) for file in kept} - empty
    wanted = sorted(file for file in relative if _NEVER_SOURCES.isdisjoint(file.parts[:-1]))
    return Sources(top, package.relative_to(top), tuple(wanted), revision, scripts, tuple(sorted(empty)))


def _is_output(file: Path, out: Path) -> bool:
    """With `--out .`, what a build leaves lies among the sources."""
    return file.is_relative_to(out) and bool(_OUTPUT.fullmatch(file.relative_to(out).as_posix()))


def _known_to_git(folder: Path) -> Iterator[Path]:
    """A submodule that is not checked out comes as its empty folder."""
    for name in _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        path = folder / name
        if name and not path.is_symlink() and (path / ".git").exists():
            yield from _known_to_git(path)
            if (path / ".git").is_file():
                yield path / ".git"
        elif name and os.path.lexists(path):
            yield path


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for parent, folders, names in os.walk(path):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name not in _NEVER_SOURCES and not _is_environment(parent, name)]
        yield from (Path(parent, name) for name in [*names, *links])


def _is_environment(parent: str, name: str) -> bool:
    return Path(parent, name, "pyvenv.cfg").exists()


def _git(folder: Path, *arguments: str) -> str:
    """Its output; empty outside a repository, or with no git."""
    if not shutil.which("git"):
        return ""
    finished = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    return os.fsdecode(finished.stdout) if finished.returncode == 0 else ""
