"""Records the files of the user's machine that a build reads, besides its staged sources and its toolchain."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import call_log, command_line
from .instructions import Instructions

# What came with the system, a compiler or Python.
_TOOLCHAIN = re.compile(
    r"(/usr)?/(bin|include|lib|lib64|libexec|share)/|/(etc|proc|sys|private/etc|Applications|Library|System|opt/homebrew)/"
    r"|\w:/(Windows|Program Files[^/]*)/"
    r"|.*/(lib/gcc|lib/clang|include/c\+\+|sysroot|\w+\.sdk)/"
    r"|.*/(include|lib)/python3\.\d+t?/(?!site-packages/)"
)
# What the installers and HTTP clients in a build's Python read for themselves.
_USER_SETTINGS = re.compile(r"[/\\](\.cache|\.config|\.pip|Roaming|Caches)[/\\]|\.(pem|crt|netrc|gitconfig)$")
_COMPILER = re.compile(r"(.+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_LIBRARY_NAMES = ("lib{}.so", "lib{}.dylib", "lib{}.a")


def is_toolchain(real: Path) -> bool:
    return bool(_TOOLCHAIN.match(real.as_posix()))


def is_user_setting(name: str) -> bool:
    return bool(_USER_SETTINGS.search(name))


def record_named_files(job: Instructions, arguments: list[str], environment: dict[str, str]) -> None:
    """Before the call runs, so that an edit during the build cannot pass for what was compiled."""
    if _is_watched(job, arguments):
        _record(job, _named_files(_with_response_files(arguments), environment))


def record_includes(
    job: Instructions, command: list[str], environment: dict[str, str], known: list[str] | None = None
) -> None:
    """Runs the preprocessor for the list, unless the caller has done so and gives the files as `known`."""
    if _is_watched(job, command) and command_line.sources_of(command):
        _record(job, known or _included_files(command, environment))


def _is_watched(job: Instructions, arguments: list[str]) -> bool:
    # A container sees the user's files only through a mount, which the call then names.
    sees_the_machine = not job.in_container or any(mount in word for mount in job.host_mounts for word in arguments)
    return sees_the_machine and not job.is_check


def record_opened_files(job: Instructions) -> None:
    """From now on, in this Python: what a script reads or imports, and what a compiler that it names by path reads."""
    python_folders = (sys.prefix, sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"))  # noqa: PTH118
    skipped = tuple(folder + os.sep for folder in (*python_folders, *job.own_folders))
    staged = job.project + os.sep
    seen: set[str] = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and os.name != "nt":
            _record_unwatched_call(job, *arguments[1:])
        # What pip reads are its settings and its downloads, also from a folder.
        if event != "open" or isinstance(arguments[0], int) or "pip._internal.cli.main" in sys.modules:
            return
        name = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (this runs for every file)
        if name.startswith(staged):
            name = os.path.realpath(name)  # a link to a folder may lead out
        if name.startswith(skipped) or is_user_setting(name):
            return
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            call_log.append(Path(job.state), call_log.OutsideFile(name, None))
        elif name not in seen:
            seen.add(name)  # first, since hashing opens it again
            source = _source_of(name)
            if not is_toolchain(Path(os.path.realpath(source))):
                _record(job, [source])

    sys.addaudithook(on_event)


def _record_unwatched_call(job: Instructions, command: Any, folder: Any, environment: dict[str, str] | None) -> None:
    """A compiler that is named by its path passes no launcher on PATH."""
    program, *arguments = map(os.fsdecode, command)
    is_ours = program.startswith(job.state)
    if is_ours or not Path(program).is_absolute() or not _COMPILER.fullmatch(Path(program).name):
        return
    # Our own `-M` comes here too.
    if folder is None and "-M" not in arguments and os.access(program, os.X_OK):
        environment = environment or dict(os.environ)
        record_named_files(job, arguments, environment)
        record_includes(job, [program, *arguments], environment)


def _source_of(name: str) -> str:
    with suppress(ValueError):
        return importlib.util.source_from_cache(name)
    return name


def _with_response_files(arguments: list[str]) -> list[str]:
    files = [word[1:] for word in arguments if word.startswith("@") and os.path.isfile(word[1:])]  # noqa: PTH113
    words = [word for file in files for word in re.findall(r'"[^"]*"|\S+', os.fsdecode(Path(file).read_bytes()))]
    return [*arguments, *(word.strip('"') for word in words)]


def _named_files(arguments: list[str], environment: dict[str, str]) -> Iterator[str]:
    """Whatever may be an input on the command line: sources, objects, libraries and linker scripts."""
    _, inputs = command_line.take(arguments, (*command_line.OUTPUT, *command_line.DEPENDENCY_FILE))
    for word in inputs:
        yield from re.split(r"[,=@]", word)
    text = "\0".join(["", *inputs])
    folders = re.findall(r"\0-L\0?([^\0]+)", text)
    folders += [*filter(None, environment.get("LIBRARY_PATH", "").split(os.pathsep)), "/usr/local/lib"]
    for library in re.findall(r"\0-l\0?([^\0]+)", text):
        names = [library[1:]] if library.startswith(":") else [name.format(library) for name in _LIBRARY_NAMES]
        yield from (str(Path(folder, name)) for folder in folders for name in names)


def _included_files(command: list[str], environment: dict[str, str]) -> list[str]:
    """If this fails, so will the compile, and that says why."""
    listing = [*command_line.without_outputs(command), "-M"]
    rule = subprocess.run(listing, env=environment, stdin=subprocess.DEVNULL, capture_output=True).stdout
    # A rule for make: its words are parted by blanks that no backslash precedes.
    words = re.findall(r"(?:\\ |\S)+", os.fsdecode(rule))
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def _record(job: Instructions, names: Iterable[str]) -> None:
    own = tuple(os.path.realpath(folder) + os.sep for folder in job.own_folders)
    for name in dict.fromkeys(names):
        path = Path(name).absolute()
        if not os.path.isfile(path):  # noqa: PTH113 (a Path raises on a long word)
            continue
        real = path.resolve()
        if job.in_container and not str(real).startswith(tuple(mount + "/" for mount in job.host_mounts)):
            continue
        # A sysroot's toolchain is all in our own folders, so there the machine's files count as any others do.
        if str(real).startswith(own) or (is_toolchain(real) and not job.sysroot_compiler):
            continue
        # A link may later lead elsewhere, so it keeps its name, unless that goes with the build's folder.
        lasting = real if str(path).startswith((*own, *job.own_folders)) else path
        with suppress(OSError):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            call_log.append(Path(job.state), call_log.OutsideFile(str(lasting), digest))
