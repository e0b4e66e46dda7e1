"""The one copy of the sources that a run hashes and builds, and how that copy stands to the project's commit."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from opwheel.build.recipe import Recipe
from opwheel.build.sources import git
from opwheel.build.sources.declared import build_settings, declared_versions
from opwheel.build.sources.files import Sources, project_sources
from opwheel.cache import Cache, key_of
from opwheel.files import with_unix_lines
from opwheel.formats import Origin
from opwheel.plan import Project

_MAX_NAMED = 20
_LINK, _EXECUTABLE = "120000", "100755"


@dataclass(frozen=True)
class Snapshot:
    project: Project
    sources: Sources
    origin: Origin  # what all builds share
    unversioned: frozenset[Path]  # the files behind `origin.unversioned`

    def origin_of(self, recipe: Recipe) -> Origin:
        settings = build_settings(self.project.matrix, recipe.build, self.sources.patches.get)
        return replace(self.origin, settings=settings)


@dataclass(frozen=True)
class _Input:
    """One input, as the build gets it."""

    source: Path | bytes
    is_executable: bool | None = None  # None where that does not matter

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()


def project_checkout(project: Project) -> Path | None:
    """Returns the checkout whose commits are released. The package may be a submodule of it."""
    return git.tracking_checkout(project.root) or git.tracking_checkout(project.package_dir)


@contextmanager
def taking_snapshot(project: Project, cache: Cache, out: Path) -> Iterator[Snapshot]:
    live = project_sources(project, skip=[out.resolve(), cache.root])
    with cache.scratch() as folder:
        copy = live.stage(folder / "sources")
        yield _compare(project, live, copy)


def is_committed(file: Path, home: Path, commit: str) -> bool:
    """Tells whether the commit holds the file as it is on disk."""
    blob = git.committed_files(home, commit, [file]).get(file)
    return blob is not None and _has_content(_Input(file), blob, file)


def _compare(project: Project, live: Sources, copy: Sources) -> Snapshot:
    """Compares the copy with the commit. `git status` would see a later moment, and can be told to skip files."""
    inputs = _inputs(project, live, copy)
    home = project_checkout(project)
    commit, uncommitted, unversioned = None, [], set(inputs)
    if home:
        copied_home = [copy.top / each for each in copy.repositories if live.top / each == home]
        commit = git.head_of(copied_home[0] if copied_home else home)
        places = [*live.scope.places, *(path for path in inputs if not git.is_within(path, live.scope.places))]
        committed = git.committed_files(home, commit, places) if commit else {}
        added = (set(git.known_files(home, places)) & inputs.keys()) - committed.keys()
        changed = _changed(inputs, committed)
        lost = [path for path in committed.keys() - inputs.keys() if _is_source(project, live, path)]
        uncommitted = sorted(path.relative_to(home).as_posix() for path in [*added, *changed, *lost])
        unversioned -= {*committed, *added}
    # These two are compared by what they mean for each build.
    settings = {_matrix_file(project), *((project.root / path).resolve() for path in copy.patches)}
    unversioned -= settings
    origin = Origin(
        commit=commit,
        dirty=bool(uncommitted),
        uncommitted=tuple(uncommitted[:_MAX_NAMED]),
        sources=_portable_digest(project, {path: inputs[path] for path in inputs.keys() - settings}),
        unversioned=_portable_digest(project, {path: inputs[path] for path in unversioned}) if unversioned else None,
        versions=declared_versions(copy),
    )
    return Snapshot(project, copy, origin, frozenset(unversioned))


def _inputs(project: Project, live: Sources, copy: Sources) -> dict[Path, _Input]:
    """Returns the build's inputs, by their places in the checkout."""
    inputs = {}
    for file in copy.files:
        original, copied = live.top / file, copy.top / file
        if copied.is_symlink():
            inputs[original] = _target_of(copied)
        elif original.is_symlink():
            inputs[original] = _target_of(original)
            inputs.setdefault(original.resolve(), _Input(copied))
        elif file.name != ".git" and _is_source(project, live, original):
            inputs[original] = _Input(copied, bool(copied.stat().st_mode & 0o100))
    inputs |= {(project.root / path).resolve(): _Input(content) for path, content in copy.patches.items()}
    matrix_file = _matrix_file(project)
    if matrix_file and matrix_file.is_file():
        inputs.setdefault(matrix_file, _Input(matrix_file.read_bytes()))
    return inputs


def _target_of(link: Path) -> _Input:
    return _Input(os.fsencode(os.readlink(link).replace(os.sep, "/")))  # noqa: PTH115 (a Path would drop a leading ./)


def _matrix_file(project: Project) -> Path | None:
    return (project.root / project.plan.matrix_file).resolve() if project.plan.matrix_file else None


def _is_source(project: Project, live: Sources, path: Path) -> bool:
    """Tells a source from a plan or a site, which opwheel may have written into the package's folder."""
    if path == project.root / "plan.json" or git.is_within(path, live.sites):
        return False
    return git.is_within(path, live.scope.places) and live.scope.admits(path)


def _changed(inputs: Mapping[Path, _Input], committed: Mapping[Path, git.Blob]) -> Iterator[Path]:
    with_modes = set(filter(_keeps_modes, {blob.repository for blob in committed.values()}))
    for path in inputs.keys() & committed.keys():
        taken, blob = inputs[path], committed[path]
        has_other_mode = blob.mode != _LINK and taken.is_executable not in (None, blob.mode == _EXECUTABLE)
        if (has_other_mode and blob.repository in with_modes) or not _has_content(taken, blob, path):
            yield path


def _has_content(taken: _Input, blob: git.Blob, path: Path) -> bool:
    content, algorithm = taken.read(), "sha1" if len(blob.id) == 40 else "sha256"
    if blob.id == git.blob_id(content, algorithm) or blob.id == git.blob_id(with_unix_lines(content), algorithm):
        return True
    # Only git knows the filters that lie between a file and its blob, such as LFS.
    name = path.relative_to(blob.repository).as_posix()
    return git.ask(blob.repository, "hash-object", f"--path={name}", "--stdin", given=content).strip() == blob.id


def _keeps_modes(repository: Path) -> bool:
    return os.name != "nt" and git.look_up(repository, "config", "--bool", "core.fileMode") != b"false\n"


def _portable_digest(project: Project, inputs: Mapping[Path, _Input]) -> str:
    """Hashes files in a way that is the same on every system and in every folder."""
    rows = []
    for path, taken in inputs.items():
        name = path.name
        if path.drive == project.package_dir.drive:
            name = Path(os.path.relpath(path, project.package_dir)).as_posix()
        rows.append((name, hashlib.sha256(with_unix_lines(taken.read())).hexdigest()))
    return key_of(sorted(rows))
