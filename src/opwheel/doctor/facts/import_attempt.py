"""One try at the imports, in a child process."""

import os
import re
import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from opwheel import process
from opwheel.doctor.facts.import_watch import Hang, ImportWatch, dumped_stacks
from opwheel.redact import redact

_TRIAL = Path(__file__).parents[1] / "trial_import.py"
_MOST_LINES, _LONGEST_LINE = 10, 700
_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
# Stacks, of Python or of native code, would push out the words before them.
_OF_A_STACK = re.compile(
    r"""Fatal\ Python\ error:\ (Abort|Segm|Bus|Illegal|Floating) | Windows\ fatal\ exception | Python\ runtime\ state
    | (Current\ t|T)hread(\ 0x|'s\ C\ stack) | Stack\ \(most | Extension\ modules: | \ \ (File|Binary\ file)\ "
    | \ *<[\w\ ]+>$ | \ \ Garbage.collecting | \s*(frame\ )?\#\d+[:\ ] | \s*@\ +0x | .*\[0x[0-9a-f]+\]$
    | (\[\S+\]\ )?[\[\ ]*\d+\]?[:.]?\ .*\b0x[0-9a-f]{8}""",
    re.VERBOSE,
)

Frames = tuple[tuple[Path, int], ...]  # the innermost first


class Bound(NamedTuple):
    """What an extension module shows of pybind11 or nanobind."""

    classes: frozenset[str]
    types: frozenset[str]  # in its signatures, where one that has no class stands under its name in C++


@dataclass(frozen=True)
class ImportAttempt:
    modules: tuple[str, ...]
    failed: str | None = None  # the module whose import did not end well
    error: str = ""  # Python's last line, or how the process ended
    text: str = ""  # of that error and of those behind it
    crash: str | None = None  # a signal's name, or an exit code
    hang: Hang | None = None
    absent: str | None = None  # the module that was not found
    frames: Frames = ()
    top_modules: tuple[str, ...] = ()  # those in sys.modules that came from a file
    opened: tuple[Path, ...] = ()  # the libraries that Python was asked for, in order
    loaded: frozenset[Path] = frozenset()  # resolved
    unfinished: frozenset[Path] = frozenset()  # the extension modules that did not get to the end of their start
    traced: tuple[Path, ...] = ()  # after a crash, every library that glibc had loaded, in order
    load_errors: tuple[tuple[Path, str], ...] = ()  # libraries that did not load, also if the error was caught
    # Each extension module that did not import, with what this attempt would be had nothing caught the error.
    caught: Mapping[Path, "ImportAttempt"] = field(default_factory=dict)
    not_found: Mapping[str, Frames] = field(default_factory=dict)  # modules and libraries, with who asked for them
    bound: Mapping[Path, Bound] = field(default_factory=dict)
    output: str = ""
    last_words: tuple[str, ...] = ()  # the end of the output, if no exception tells what happened

    @property
    def ok(self) -> bool:
        return self.failed is None

    def to_json(self) -> dict[str, Any]:
        return {
            "modules": self.modules,
            "ok": self.ok,
            "failed": self.failed,
            "error": self.error or None,
            "output": self.last_words,
            "stacks": [list(map(str, stack)) for stack in self.hang.stacks] if self.hang else [],
        }


def attempt_imports(
    python: Path,
    modules: Sequence[str],
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    say: Callable[[str], None] | None = None,
) -> ImportAttempt:
    """Import the modules, by default with the user's variables and working folder, and write no bytecode."""
    folder = folder or Path.cwd()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        watch = ImportWatch(scratch, folder, say)
        code = _TRIAL.read_text(encoding="utf-8")
        # Without -u, a crash loses what is still in the buffers of Python and of C.
        command: process.Command = [python, "-Bu", "-X", "faulthandler", "-c", code, scratch, str(watch.tick), *modules]
        tracing = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(scratch / "loader")}
        variables = {**(os.environ if variables is None else variables), **tracing}
        finished = process.run(command, env=variables, cwd=folder, timeout=watch.tick, keep_waiting=watch.keep_waiting)
        if not watch.hang:  # what it does once it is told to end does not count
            watch.read()
        attempt = _read(tuple(modules), watch, finished, folder)
        logs = [scratch / f"loader.{pid}" for pid in watch.events["pid"] if attempt.crash]
        traced = [path for log in logs if log.exists() for path in _traced(log)]
    return replace(attempt, traced=tuple(folder / path for path in traced))


def _traced(log: Path) -> list[str]:
    return re.findall(r"calling init: (.+)", os.fsdecode(log.read_bytes()))


def _read(modules: tuple[str, ...], watch: ImportWatch, finished: process.Finished, folder: Path) -> ImportAttempt:
    events = watch.events
    mapped = events["mapped"] + [path for path, error in events["reopened"] if not error]
    attempt = ImportAttempt(
        modules,
        top_modules=tuple(events["module"]),
        opened=tuple(map(Path, events["opened"])),
        loaded=frozenset(Path(os.path.realpath(path)) for path in mapped),
        unfinished=frozenset(map(Path, Counter(events["starting"]) - Counter(events["started"]))),
        load_errors=tuple((Path(path), redact(error)) for path, error in events["reopened"] if error),
        not_found={name: _frames(stack, folder) for name, stack in events["absent"]},
        bound={Path(file): Bound(frozenset(classes), frozenset(types)) for file, classes, types in events["bound"]},
        output=finished.output,
    )
    caught = {}
    for module, (file, errors, stack) in events["caught"]:
        failure = _raising(attempt, module, errors, folder)
        caught[Path(file)] = replace(failure, frames=failure.frames + _frames(stack, folder))
    attempt = replace(attempt, caught=caught)

    last, last_words = (events["importing"] or modules)[-1], _last_words(finished.output)
    if events["raised"]:
        errors = events["raised"][0]
        has_only_quit = errors[0]["kind"] == "SystemExit"
        return replace(_raising(attempt, last, errors, folder), last_words=last_words if has_only_quit else ())
    is_complete = len(events["imported"]) >= len(modules)
    if is_complete and (finished.ok or events["reopening"]):
        return attempt
    when = "as it exits, after the import" if is_complete else "during the import"
    attempt = replace(attempt, failed=last, last_words=last_words)
    if watch.hang:
        frames = _frames(watch.hang.stacks[0], folder)
        return replace(attempt, error=f"Python stands still {when}", hang=watch.hang, frames=frames)
    crash = _ending(finished.returncode)
    error = f"Python ends with {crash} {when}"
    stack = next(iter(dumped_stacks(finished.output)), ())
    return replace(attempt, error=error, text=f"{error}\n{finished.output}", crash=crash, frames=_frames(stack, folder))


def _raising(attempt: ImportAttempt, module: str, errors: list[dict[str, Any]], folder: Path) -> ImportAttempt:
    lines = [redact(f"{each['kind']}: {each['message'].strip()}".removesuffix(": ")) for each in errors]
    frames = _frames([frame for each in errors for frame in reversed(each["frames"])], folder)
    return replace(attempt, failed=module, error=lines[0], text="\n".join(lines), absent=_absent(errors), frames=frames)


def _frames(stack: Sequence[Sequence[Any]], folder: Path) -> Frames:
    return tuple((folder / file, line) for file, line, *_ in stack if not str(file).startswith("<"))


def _last_words(output: str) -> tuple[str, ...]:
    # Without its colours, a line may show a secret that they had split.
    lines = [redact(_ESCAPES.sub("", line)).rstrip() for line in output.splitlines()]
    words = [line[:_LONGEST_LINE] for line in lines if line and not _OF_A_STACK.match(line)]
    return tuple(words[-_MOST_LINES:])


def _absent(raised: list[dict[str, Any]]) -> str | None:
    """An earlier error counts only if the last is of its kind, as when a package raises again with advice."""
    for each in raised:
        if each["absent"]:
            return str(each["absent"])
        if each["kind"] not in ("ImportError", "ModuleNotFoundError") or re.search(r"\.so\b|DLL", each["message"]):
            break
    return None


def _ending(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-code).name
    return f"the exit code {code:#x}" if code > 0xFFFF else f"the exit code {code}"
