"""Whether importing a package loads a library of another wheel before a binary of its own needs it.

The imports and calls are followed through the files of the package and of what it requires. No code is run, so every
branch counts as taken, and every function that running code names counts as called.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain, product, takewhile
from posixpath import basename
from typing import NamedTuple

from opwheel.portable.libraries import is_extension_name, is_library_name, stem
from opwheel.portable.modules import module_name
from opwheel.verify.python.package import Package
from opwheel.verify.python.providers import Image, Provider
from opwheel.verify.python.site import Site
from opwheel.verify.python.steps import Action, Code, Step, read_code

_SUFFIX = re.compile(r"\.(so|dll|dylib|pyd)\b")
_LISTS_FOLDER = {"glob", "iglob", "rglob", "listdir", "iterdir", "scandir", "walk"}

Closure = Callable[[list[Image], Image], bool]  # whether loading these libraries loads that one


class _Outcome(NamedTuple):
    is_loaded: bool
    too_early: set[str]  # the package's binaries that are sure to be opened before that


class LoadOrder:
    def __init__(self, package: Package, site: Site, brings_in: Closure) -> None:
        self._package, self._site, self._brings_in = package, site, brings_in
        self._code = cache(_read)
        self._followed = cache(self._choose_followed)
        self._outcome = cache(self._follow)

    def loads_before(self, library: Image, path: str) -> bool:
        """Whether the library is loaded by the time that the package opens its binary at `path`."""
        starts = self._package.contents.source.graph.starts(path.partition("/")[0].partition(".")[0])
        for others, start in product(self._followed(library.provider), starts):
            outcome = self._outcome(start, library, others)
            if outcome.is_loaded and path not in outcome.too_early:
                return True
        return False

    def _choose_followed(self, provider: Provider) -> list[tuple[Provider, ...]]:
        """Return the distributions whose code may load the provider's libraries, and then a wider choice of them.

        A wheel that the provider requires may offer it under another name. Few do, and each is a download.
        """
        if provider is self._site.core:  # what its import loads is known
            return [()]
        near = (provider, *self._site.requirers_of(provider))
        return [near, tuple(dict.fromkeys([*near, *self._site.required_by(provider)]))]

    def _follow(self, start: str, library: Image, others: tuple[Provider, ...]) -> _Outcome:
        run = _Run(self._package, others, self._code)
        libraries = [library, *(Image(other, path) for other in others for path in other.libraries)]
        too_early: set[str] = set()
        # After the import, users may import any other module of the package, and call any function.
        for paths in chain(run.import_module(start), run.run_all_of(start), [[]]):
            opened = [each for each in libraries if run.has_opened(each, by_folder=each.provider in others)]
            if self._brings_in(opened, library):
                return _Outcome(True, too_early)
            too_early.update(paths)
        return _Outcome(False, too_early)


def _read(file: Image) -> Code:
    return read_code(file.provider.source(file.path), module_name(file.path) or "", file.name == "__init__.py")


class _Trace:
    """What has run of one module so far."""

    def __init__(self, owner: Provider) -> None:
        self.owner = owner
        self._words: set[str] = set()  # in its strings
        self._names: set[str] = set()  # those of the words that are like a library's name
        self._templates: set[str] = set()  # those that fit any library, as `*.so` and `lib*.so.1` do
        self._used: set[str] = set()  # the parts of the dotted names that it uses
        self._passed: set[str] = set()  # the words that it has passed to calls that open libraries
        self.has_opened = False

    def record(self, step: Step) -> None:
        if step.action is Action.USE:
            self._used.update(step.name.split("."))
        elif step.action is Action.OPEN:
            self._passed.update(step.words)
            self.has_opened = True
        else:
            self._words.add(step.name)
            if _is_library_name(step.name):
                self._names.add(step.name)
            elif _SUFFIX.search(step.name) or step.name.startswith("lib*"):
                self._templates.add(step.name)

    def names(self, library: Image) -> bool:
        # Words such as `cublas` turn up in any op package, so a bare one must be made into a file's name.
        is_formatted = any(template.startswith("lib*") for template in self._templates)
        bare_words = self._words if is_formatted else self._passed
        return stem(library.name) in bare_words or _is_named_by(self._names, library.name)

    def takes_the_folder_of(self, library: Image) -> bool:
        takes_any_file = self._templates or (self.has_opened and not self._names)
        takes_a_folder = "add_dll_directory" in self._used or (takes_any_file and self._used & _LISTS_FOLDER)
        top = library.path.partition("/")[0]
        is_its_folder = library.provider is self.owner or top.lower() in self._words or top in self._used
        return bool(takes_a_folder) and is_its_folder


def _is_library_name(word: str) -> bool:
    is_like_one = word.startswith("lib") or _SUFFIX.search(word)
    return bool(is_like_one and re.search("[a-z]", stem(word)))


def _is_named_by(names: Iterable[str], file_name: str) -> bool:
    """A name may lack its suffix or its version, which code often appends."""
    return any(fnmatchcase(file_name.lower(), f"{name}*" if "." in name else f"{name}.*") for name in names)


class _Frame(NamedTuple):
    module: str
    steps: Iterator[Step]
    is_sure: bool  # it runs whenever the package is imported


class _Run:
    """One process, as far as the code of these distributions shows what happens in it."""

    def __init__(self, package: Package, others: Iterable[Provider], code: Callable[[Image], Code]) -> None:
        self._package, self._code = package, code
        self._files = {name: file for provider in [*others, package] for name, file in _modules_of(provider)}
        self._tops = {name.partition(".")[0] for name in self._files}
        self._traces: dict[str, _Trace] = {}
        self._functions: dict[str, dict[str, list[Step]]] = defaultdict(dict)  # by plain name, then by module
        self._called: set[tuple[str, str]] = set()
        self._extensions: set[Image] = set()

    def has_opened(self, library: Image, by_folder: bool) -> bool:
        """`by_folder` is whether code that opens all the libraries in a folder counts."""
        # One module may find the file, and another of the same distribution open it.
        opening = {trace.owner for trace in self._traces.values() if trace.has_opened}
        traces = [trace for trace in self._traces.values() if trace.owner in opening]
        if library in self._extensions or any(trace.names(library) for trace in traces):
            return True
        return by_folder and any(trace.takes_the_folder_of(library) for trace in traces)

    def import_module(self, module: str, is_sure: bool = True) -> Iterator[list[str]]:
        """Pause before each library is opened, and yield the package's binaries that are sure to be opened then."""
        return self._run(_Frame(module, iter([Step(Action.IMPORT, module)]), is_sure))

    def run_all_of(self, start: str) -> Iterator[list[str]]:
        for module, file in self._files.items():
            if file.provider is self._package and f"{module}.".startswith(f"{start}.") and file.path.endswith(".py"):
                yield from self.import_module(module, is_sure=False)
                for steps in self._code(file).functions.values():
                    yield from self._run(_Frame(module, iter(steps), is_sure=False))

    def _run(self, first: _Frame) -> Iterator[list[str]]:
        stack = [first]
        while stack:
            frame = stack[-1]
            step = next(frame.steps, None)
            if step is None:
                stack.pop()
                continue
            is_sure = frame.is_sure and not step.is_guarded
            if step.action is Action.IMPORT:
                module = self._next_module(step.name)
                if module and is_library_name((file := self._files[module]).path):
                    yield [file.path] if is_sure and file.provider is self._package else []
                if module:
                    rest = _Frame(frame.module, iter([step]), frame.is_sure)
                    stack += [rest, _Frame(module, iter(self._import(module)), is_sure)]
                continue
            trace = self._traces[frame.module]
            if step.action is Action.OPEN:
                yield self._named_in(step) if is_sure and trace.owner is self._package else []
            elif step.action is Action.USE:
                stack += self._call(step.name, is_sure)
            trace.record(step)

    def _named_in(self, opening: Step) -> list[str]:
        names = list(filter(_is_library_name, opening.words))
        if len(set(map(stem, names))) > 1:  # one may only have served to find the other's folder
            return []
        return [path for path in self._package.loadable if _is_named_by(names, basename(path))]

    def _next_module(self, name: str) -> str | None:
        """Return the outermost module on the way to this one that is yet to be imported."""
        parts = name.split(".")
        modules = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        return next((module for module in modules if module in self._files and module not in self._traces), None)

    def _import(self, module: str) -> list[Step]:
        file = self._files[module]
        self._traces[module] = _Trace(file.provider)
        if is_library_name(file.path):
            self._extensions.add(file)
            return []
        code = self._code(file)
        for function, steps in code.functions.items():
            self._functions[function][module] = steps
        return code.steps

    def _call(self, name: str, is_sure: bool) -> list[_Frame]:
        """Call the functions of this name that lie nearest, since a package may pass one on from any of its modules."""
        *path, function = name.split(".")
        if not path or path[0] not in self._tops:
            return []
        defined = self._functions.get(function, {})
        nearness = {module: _shared_length(module.split("."), path) for module in defined}
        nearest = max(nearness.values(), default=0)
        new = [module for module in defined if nearness[module] == nearest and (module, function) not in self._called]
        self._called.update((module, function) for module in new)
        return [_Frame(module, iter(defined[module]), is_sure and module == ".".join(path)) for module in new]


def _shared_length(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _modules_of(provider: Provider) -> Iterator[tuple[str, Image]]:
    """Of two files for one module, the one that Python takes comes last."""
    scripts = sorted(path for path in provider.files if path.endswith(".py"))
    packages = [path for path in scripts if path.endswith("/__init__.py")]
    extensions = list(filter(is_extension_name, provider.libraries))
    for path in [*provider.libraries, *scripts, *extensions, *packages]:
        if name := module_name(path):
            yield name, Image(provider, path)
