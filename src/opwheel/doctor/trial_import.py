"""Imports modules as a user would with `python -c`, and writes down what happens, a line at a time.

Beforehand it imports only what is built in or already there: more could hide a file of the user's that shadows a
standard module.
"""

import _imp
import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_OPENING = {"ctypes.dlopen": 0, "import": 1}  # audit events, with the place of the library among their arguments
_TOUCHING = ("open", "os.mkdir")
_LOCKING = ("fcntl.flock", "fcntl.lockf", "msvcrt.locking")
# These have no audit event.
_ASKING = ((os, "stat"), (os, "lstat"), (os, "access"), (os.path, "exists"), (os.path, "isfile"))
_BOUND_CLASSES = ("pybind11_type", "nb_type", "nb_meta")
_BOUND_FUNCTIONS = ("builtin_function_or_method", "instancemethod", "nb_func", "nb_method")


class Terminated(BaseException):
    """Unwinds the import when doctor ends it, so that a build gives back its lock."""


class Trial:
    def __init__(self, folder: str, tick: float) -> None:
        self._report = open(f"{folder}/report", "ab", buffering=0)  # noqa: PTH123, SIM115
        self._pid = os.getpid()
        self.sampler = Sampler(self.write, f"{folder}/stacks", tick)
        self._opened: list[str] = []
        self._absent: dict[str, object] = {}
        self._caught: dict[str, object] = {}

    def write(self, kind: str, value: object) -> None:
        if os.getpid() == self._pid:  # and not in a fork
            self._report.write(f"{(kind, value)!a}\n".encode())

    def run(self, modules: "list[str]") -> None:
        self.write("pid", self._pid)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)
        sys.meta_path.append(self)
        for step in ("create_dynamic", "exec_dynamic"):
            setattr(_imp, step, self._noting_errors(getattr(_imp, step)))
        self.sampler.start()
        for module in modules:
            self.write("importing", module)
            try:
                __import__(module)
            except Terminated:
                raise
            except BaseException as error:
                self.write("raised", describe_chain(error))
                break
            self.write("imported", module)
        self._write_outcome()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        """As the last finder, this hears of each module that no other has found."""
        self._absent.setdefault(name, stack_of(sys._getframe()))

    def _audit(self, event: str, arguments: "tuple[Any, ...]") -> None:
        if event in _OPENING and arguments[_OPENING[event]]:
            library = str(arguments[_OPENING[event]])
            self._opened.append(library)
            self.write("opened", library)
            if os.path.isabs(library) and not os.path.exists(library):  # noqa: PTH110, PTH117
                self._absent.setdefault(library, stack_of(sys._getframe()))
        elif event in _TOUCHING or event in _LOCKING:
            self.sampler.note(arguments[0], event in _LOCKING)

    def _noting_errors(self, step: "Callable[..., object]") -> "Callable[..., object]":
        def noting(subject: "Any", *more: object) -> object:
            spec = getattr(subject, "__spec__", None) or subject
            name, file = str(getattr(spec, "name", "")), str(getattr(spec, "origin", ""))
            self.write("starting", file)
            try:
                result = step(subject, *more)
            except Exception as error:
                self._caught[name] = (file, describe_chain(error), stack_of(sys._getframe()))
                raise
            self.write("started", file)
            return result

        return noting

    def _write_outcome(self) -> None:
        for kind, failures in (("absent", self._absent), ("caught", self._caught)):
            for name, details in list(failures.items()):
                if name not in sys.modules:
                    self.write(kind, (name, details))
        for name, loaded in list(sys.modules.items()):
            file = vars(loaded).get("__file__") if type(loaded) is type(sys) else None
            if file and "." not in name:
                self.write("module", name)
            if file in self._opened:
                try:  # noqa: SIM105
                    self.write("bound", (file, *bindings_of(loaded)))
                except Exception:  # an object that resists inspection is no fault of the import
                    pass
        mapped = mapped_files()
        for path in mapped:
            self.write("mapped", path)
        # A package may catch the error of a library that it opens. Opening that again tells what the error was.
        for library in dict.fromkeys(self._opened):
            if os.path.isfile(library) and os.path.realpath(library) not in mapped:  # noqa: PTH113
                self.write("reopening", library)
                self.write("reopened", (library, error_of_opening(library)))


class Sampler:
    """Writes down where each thread is and, once they stand still, which files they keep asking for."""

    def __init__(self, write: "Callable[[str, object], None]", dump_path: str, tick: float) -> None:
        self._write, self._tick, self._sleep = write, tick, time.sleep
        self._dump = open(dump_path, "ab", buffering=0)  # noqa: PTH123, SIM115
        self._main = _thread.get_ident()
        self._touched: dict[str, bool] = {}  # whether the system was asked to lock it
        self._last: tuple[str, bool, object] = ("", False, None)

    def start(self) -> None:
        self._arm()
        if hasattr(os, "register_at_fork"):  # as it exits, a fork would wait for a timer that it does not have
            os.register_at_fork(before=faulthandler.cancel_dump_traceback_later)
        # After a crash, faulthandler gives up at a thread that is only half started.
        starting = _thread.allocate_lock()
        starting.acquire()
        _thread.start_new_thread(self._run, (starting.release,))
        starting.acquire()

    def note(self, file: object, is_locking: bool) -> None:
        if is_locking:
            link = f"/proc/self/fd/{file}"
            file = os.readlink(link) if os.path.islink(link) else self._last[0]  # noqa: PTH114, PTH115
        if isinstance(file, (str, bytes, os.PathLike)):
            path = os.fsdecode(file)
            if not path.startswith("/proc/"):
                self._touched[path] = is_locking or self._touched.get(path, False)
                self._last = (path, is_locking, position_of(sys._getframe(1).f_back))

    def _arm(self) -> None:
        """The timer runs out only if native code keeps this thread from running, and then writes the stacks."""
        faulthandler.dump_traceback_later(5 * self._tick, file=self._dump)
        self._dump.truncate(0)

    def _run(self, has_started: "Callable[[], None]") -> None:
        has_started()
        seen: set[tuple[str, str]] = set()
        idle_ticks, is_listening = 0, False
        while True:
            self._sleep(self._tick)
            self._arm()
            frames = sys._current_frames()
            del frames[_thread.get_ident()]
            main = frames.pop(self._main, None)
            stacks = [stack_of(frame) for frame in (main, *frames.values())]
            functions = {(file, function) for stack in stacks for file, _, function in stack}
            idle_ticks = idle_ticks + 1 if functions <= seen else 0
            seen |= functions
            touched, self._touched = self._touched.copy(), {}
            path, is_locking, position = self._last
            if position == position_of(main):  # that call has not returned
                touched[path] = is_locking
            del frames, main  # they would keep the import's objects alive
            if idle_ticks and not is_listening:
                is_listening = True
                # Up to Python 3.10, pathlib keeps its own reference to os.stat.
                pathlib = sys.modules.get("pathlib")
                of_pathlib = [(pathlib.Path, "stat")] if pathlib and hasattr(pathlib, "Path") else []
                for module, name in (*_ASKING, *of_pathlib):
                    setattr(module, name, self._noting_files(getattr(module, name)))
            self._write("sample", (stacks, touched if idle_ticks else {}, not idle_ticks))

    def _noting_files(self, function: "Callable[..., object]") -> "Callable[..., object]":
        def noting(*arguments: object, **options: object) -> object:
            self.note(arguments[0] if arguments else None, False)
            return function(*arguments, **options)

        return noting


def position_of(frame: "FrameType | None") -> object:
    return frame and (frame.f_code, frame.f_lasti)


def stack_of(frame: "FrameType | None") -> "list[tuple[str, int, str]]":
    """Return each file, line and function, the innermost first."""
    stack = []
    while frame:
        if not frame.f_code.co_filename.startswith("<"):
            stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return stack


def describe_chain(error: "BaseException | None") -> "list[dict[str, object]]":
    """Describe the error and those that led to it, the last first."""
    errors: list[BaseException] = []
    while error is not None and not any(error is each for each in errors):
        errors.append(error)
        error = error.__cause__ or error.__context__
    return [describe(each) for each in errors]


def describe(error: BaseException) -> "dict[str, object]":
    frames, traceback = [], error.__traceback__
    while traceback:
        frames.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno or 0))
    absent = error.name if isinstance(error, ModuleNotFoundError) else None
    return {"kind": type(error).__name__, "message": str(error), "frames": frames, "absent": absent}


def bindings_of(module: object) -> "tuple[list[str], list[str]]":
    """Return the classes that pybind11 or nanobind made in a module, and the types that its signatures name."""
    classes, scopes, seen = [], [module], {id(module)}
    types: set[str] = set()
    for scope in scopes:
        for value in list(vars(scope).values()):
            kind = type(value).__name__
            is_class = kind.startswith(_BOUND_CLASSES)
            is_submodule = kind == "module" and str(vars(value).get("__name__")).startswith(vars(module)["__name__"])
            if (is_class or is_submodule) and id(value) not in seen:
                seen.add(id(value))
                scopes.append(value)
                classes += [value.__name__] if is_class else []
            elif kind in _BOUND_FUNCTIONS:
                signatures = [line for line in str(value.__doc__).splitlines() if ") -> " in line]
                for line in signatures:
                    after_marks = line.replace(") -> ", ": ").split(": ")[1:]
                    types.update(text.partition(" ")[0].rstrip(",)") for text in after_marks)
    return classes, sorted(types)


def mapped_files() -> "list[str]":
    try:
        with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:  # noqa: PTH123
            return sorted({line[line.index("/") :].rstrip("\n") for line in maps if "/" in line})
    except OSError:
        return []


def error_of_opening(library: str) -> "str | None":
    import ctypes

    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def main(folder: str, tick: str, *modules: str) -> None:
    def terminate(*_: object) -> None:
        raise Terminated

    def restore() -> None:
        _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)

    for name in ("LD_DEBUG", "LD_DEBUG_OUTPUT"):  # they are meant for this process alone
        os.environ.pop(name, None)
    _signal.signal(_signal.SIGTERM, terminate)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restore)
    try:
        Trial(folder, float(tick)).run(list(modules))
    except Terminated:
        restore()
        _signal.raise_signal(_signal.SIGTERM)
    restore()


if __name__ == "__main__":
    given = sys.argv[1:]
    del sys.argv[1:]
    main(*given)
