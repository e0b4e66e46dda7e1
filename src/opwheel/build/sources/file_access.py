"""The files outside its sources that a build read, and the tracked files that it changed."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from string import Template

from opwheel import process
from opwheel.build.job import Job
from opwheel.build.recipe import Recipe
from opwheel.build.scripts.discovery import read_script, without_comments
from opwheel.build.sources import git
from opwheel.build.sources.declared import versions_in
from opwheel.build.wrapper.call_log import CallLog
from opwheel.build.wrapper.dependencies import is_toolchain, is_user_setting
from opwheel.build.wrapper.hooks.prepare import changed_files
from opwheel.files import sha256_of
from opwheel.formats.origin import FileAccess, Origin
from opwheel.repair.contents import extract_binaries
from opwheel.wheel import WheelArchive

_MAX_NAMED = 3
_SYSTEM_TOOLKITS = (Path("/usr/local/cuda"), Path("/opt/cuda"), Path("/opt/rocm"))  # which scripts look for
_VOLUME = re.compile(r"\0(?:-v|--volume)[\0=](/[^:\0]*):(/[^:\0]*)")
_BUNDLED = re.compile(r"[^/]+\.libs/[^/.]+-([0-9a-f]{8})\.")  # auditwheel names a copy after its original's sha256
_LDD_PATH = re.compile(r"(?m)=> (/.*) \(0x")
_ABSOLUTE_PATH = re.compile(r"""(?<=")/[^"\n]+(?=")|(?<=')/[^'\n]+(?=')|(?<![\w./})$*-])/[^\s"'`;:,|&<>()]+""")
_HOME = re.compile(r"(?<![\w/])~(?=/)")
_CMAKE_ASSIGNMENT = re.compile(r"""(?i)\bset\s*\(\s*(\w+)\s+"?(/[^")\s]+)""")
_SHELL_ASSIGNMENT = re.compile(r"""(?m)\b(\w+)\s*[:?]?=\s*["']?(/[^"';\s]+)""")
# What stands before a copy's last word. Any other folder that is named may be as large as /tmp, and is not read whole.
_COPIED = re.compile(r"(?m)\b(?:cp|rsync|copy_directory|copytree|COPY)\b([^\n;&|]*)\s[^\s;&|]+\s*(?:$|[;&|])")


def host_mounts(recipe: Recipe) -> dict[str, Path]:
    """Maps paths in the build's container to the folders of this machine that the user's settings mount there."""
    if not recipe.container:
        return {}
    mounts = {} if recipe.settings.disable_host_mount else {"/host": Path("/")}
    for folder, seen_at in _VOLUME.findall("\0".join(["", *recipe.settings.create_args])):
        mounts[seen_at.rstrip("/")] = Path(folder)
    return mounts


def record_file_access(job: Job, calls: CallLog, origin: Origin, started: float) -> FileAccess:
    """Lists the outside files that a build read, and the tracked files that it changed since the time `started`."""
    mounts = host_mounts(job.recipe)
    written = {file.path for file in calls.outside if file.sha256 is None}
    # A step may also name a file in order to write it.
    read = {str(file): sha256_of(file) for file in _named_files(job, mounts) if file.stat().st_ctime < started}
    for file in calls.outside:
        path = _on_this_machine(file.path, mounts)
        # One that is gone by now was the build's own temporary file.
        if file.sha256 and file.path not in written and path.is_file():
            read.setdefault(str(path), file.sha256)
    changed = {*(file.path for file in calls.changed), *_changed_in_stage(job, origin)}
    return FileAccess(read_outside=read, changed=tuple(sorted(changed.difference(origin.uncommitted))))


def _named_files(job: Job, mounts: dict[str, Path]) -> Iterator[Path]:
    mounted = tuple(f"{mount}/" for mount in mounts)
    files: set[Path] = set()
    for path in set(named_paths(job.recipe)):
        if not job.recipe.container or path.startswith(mounted):
            files.update(files_at(_on_this_machine(path, mounts)))
    toolkits = [folder for folder in (job.recipe.own_toolkit, *_SYSTEM_TOOLKITS) if folder]
    for file in sorted(files):
        if not (is_toolchain(file.resolve()) or is_user_setting(str(file)) or git.is_within(file, toolkits)):
            yield file


def _changed_in_stage(job: Job, origin: Origin) -> Iterator[str]:
    """Yields the changed files that can affect the version. A container changes a copy, which is not seen here."""
    sources = job.recipe.sources
    if Path() in sources.repositories:
        yield from changed_files(job.staged)
    for path, versions in origin.versions.items():
        file = job.staged / sources.package / path
        if file.is_file() and versions_in(read_script(file)) != versions:
            yield (sources.package / path).as_posix()


def changed_since(access: FileAccess) -> list[str]:
    """Returns the outside files that are gone, or differ from what the build read."""
    files = access.read_outside
    return [path for path in sorted(files) if not Path(path).is_file() or sha256_of(Path(path)) != files[path]]


def changed_by_the_build(files: Sequence[str]) -> str:
    names = ", ".join(files[:_MAX_NAMED]) + (" and others" if len(files) > _MAX_NAMED else "")
    return (
        f"a patch or a build step changed the tracked file {names}, which changes a version that it holds, or "
        "one that comes from git, since the sources are now dirty; commit the result, or have git ignore the file"
    )


def _on_this_machine(path: str, mounts: dict[str, Path]) -> Path:
    for seen_at in sorted(mounts, key=len, reverse=True):
        if PurePosixPath(path).is_relative_to(seen_at):
            return mounts[seen_at] / PurePosixPath(path).relative_to(seen_at)
    return Path(path)


def bundled_host_libraries(job: Job, built: Path, repaired: Path) -> dict[str, str]:
    """Hashes the libraries that auditwheel copied from this machine, some of which no link command names."""
    platform = job.recipe.build.platform
    with WheelArchive(repaired) as archive:
        bundled = {match[1] for match in map(_BUNDLED.match, archive.members) if match}
    if not bundled or platform.system != "linux":
        return {}
    with WheelArchive(built) as archive:
        binaries = [path for _, path, _ in extract_binaries(archive, job.folder / "unrepaired", platform.arch)]
    environment = job.recipe.shell | {"LD_LIBRARY_PATH": os.pathsep.join(job.library_paths)}
    listed = process.run(["ldd", *binaries], env=environment).output
    ours = [folder for folder in (job.context.store.cache.root, job.recipe.own_toolkit) if folder]
    found = [file for file in map(Path, sorted(set(_LDD_PATH.findall(listed)))) if not git.is_within(file, ours)]
    if not job.dependencies.sysroot:
        found = [file for file in found if not is_toolchain(file.resolve())]
    digests = {str(file): sha256_of(file) for file in found}
    return {path: digest for path, digest in digests.items() if digest[:8] in bundled}


def named_paths(recipe: Recipe) -> Iterator[str]:
    """Yields the absolute paths that a build's commands and scripts name, since nothing watches a shell or CMake read.

    They are as the build sees them, may hold wildcards, and need not exist.
    """
    user = recipe.settings
    steps = [*recipe.build.before, user.before_build, user.before_all]
    settings = [*recipe.build.environment.values(), str(user.config_settings), user.environment]
    code = without_comments("\n".join([*steps, *settings, *recipe.sources.all_scripts.values()]))
    text = _expanded(code, recipe.variables)
    yield from (path for path in _ABSOLUTE_PATH.findall(text) if not path.startswith("//"))  # as after https:
    for sources in _COPIED.findall(text):
        yield from (f"{path}/**" for path in _ABSOLUTE_PATH.findall(sources) if Path(path).parent.name)


def files_at(pattern: Path) -> list[Path]:
    """Returns the readable files that match a pattern, unless it has a wildcard near the root."""
    if "*" in "".join(pattern.parts[:3]):
        return []
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207 (a Path takes no absolute pattern)
    files = [Path(name) for name in names if os.access(name, os.R_OK) and Path(name).is_file()]
    return [file for file in files if file.parent.name not in ("bin", "sbin")]  # those are the build's tools


def _expanded(code: str, variables: Mapping[str, str]) -> str:
    """Expands the variables that the build gets, and those that a script sets to a path."""
    text = _HOME.sub("$HOME", code.replace("$ENV{", "${"))
    text = Template(text).safe_substitute({name: value for name, value in variables.items() if name != "PATH"})
    assigned = [*_CMAKE_ASSIGNMENT.findall(text), *_SHELL_ASSIGNMENT.findall(text)]
    return Template(text).safe_substitute(dict(assigned))
