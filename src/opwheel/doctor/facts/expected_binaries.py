"""The native code that a package means to have: its kernel sources, and the binaries that its Python asks for."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from opwheel.doctor.facts.fallbacks import has_fallback, is_guarded, statements_around
from opwheel.doctor.facts.import_attempt import Frames, ImportAttempt
from opwheel.doctor.facts.installed import Distributions, InstalledProvider, modules_of
from opwheel.parsing import PastLimit, source_text, syntax_tree
from opwheel.portable.libraries import is_library_name
from opwheel.portable.modules import is_stray
from opwheel.verify.python.imports import absolute_name

_NATIVE_WORDS = "c|cext|cpp|cxx|csrc|cuda|gpu|ext|extension|native|kernels?|ops|speedups|bindings?|pybind|backend|core"
_NATIVE_NAME = re.compile(rf"(?i)(\w*_)?({_NATIVE_WORDS})\d*(_\w*)?|_?lib\w+")
# Without an import to show it, only a name that no function would have counts.
_SURELY_NATIVE = re.compile(r"\b(_C(_\w+)?|_ext|_cuda|_kernels|_ops|_native|csrc|\w+_cuda(_ext)?)\b")
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(?:from[ \t]+\S+[ \t]+)?import[ \t].*")
_DEFINES_OPS = re.compile(r"TORCH_LIBRARY|REGISTER_OP|XLA_FFI_DEFINE|torch/extension\.h")
_TORCH_JIT = re.compile(r"cpp_extension(\.load| import (\([^)]*|.*)\b_?(load|jit_compile))")
_JIT_WORDS = ("load_inline", "nvrtc", "rawkernel", "rawmodule", "sourcemodule", "pyximport", "cppimport", "build.ninja")
_COMPILERS = ("nvcc", "hipcc", "cmake", "gcc", "g++", "c++", "clang")
# Many packages run a compiler only to report its version.
_ASKS_FOR_OUTPUT = re.compile(r"""["' ](-o|--?(shared|ptx|cubin|fatbin|build))["' ]""")


class Expected(NamedTuple):
    name: str  # a module, or a library's path
    path: str  # of the file that asks for it
    line: int
    is_optional: bool
    is_surely_own: bool = True


class NativeCode:
    def __init__(self, package: InstalledProvider, distributions: Distributions) -> None:
        self._package, self._distributions = package, distributions
        self._files = sorted(path for path in package.files if not _is_stray(path))
        self._text = cache(self._read)
        self._tree = cache(self._parse)
        self._is_defined = cache(self._find_definition)

    @cached_property
    def kernel_sources(self) -> list[str]:
        """Headers alone are for other packages to compile."""
        device = [path for path in self._files if path.endswith((".cu", ".hip"))]
        host = (path for path in self._files if path.endswith((".cpp", ".cc", ".cxx")))
        return device or [path for path in host if _DEFINES_OPS.search(self._text(path))]

    @cached_property
    def compiles_them(self) -> bool:
        return any(map(_compiles, self._python))

    @cached_property
    def calls_its_ops(self) -> bool:
        """Whether its Python calls a namespace of ops that its kernel sources define."""
        sources = (self._text(path) for path in self._files if path.endswith((".cu", ".cpp", ".cc", ".cxx")))
        names = {name for text in sources for name in re.findall(r"TORCH_LIBRARY(?:_FRAGMENT)?\(\s*(\w+)", text)}
        return any(f"ops.{name}." in text for name in names for text in self._python)

    def calls(self, module: str, path: str) -> bool:
        """Whether the file calls one of the module's functions."""
        return bool(re.search(rf"\b{re.escape(module.rpartition('.')[2])}\.\w+\(", self._text(path)))

    def missed_by(self, attempt: ImportAttempt) -> Iterator[Expected]:
        """Yield the binaries that the import asked for and did not find, and that may be the package's own."""
        for name, frames in attempt.not_found.items():
            is_own = self._is_own_binary(name)
            place = self._asking(frames) if is_own or self._is_binary_of_no_requirement(name) else None
            if place and is_own:
                yield self._expected(name, *place)
            elif place and self.calls(name, place[0]):  # it may as well be an accelerator from another project
                yield Expected(name, *place, is_optional=True, is_surely_own=False)

    def falls_back(self, frames: Frames) -> bool:
        """Whether the code that asked for a binary at these frames has another way to do its work."""
        place = self._asking(frames)
        return place is not None and self._has_fallback(*place)

    def in_its_imports(self) -> Iterator[Expected]:
        """Yield the absent native modules of its own that its import statements name, also those in functions."""
        present = {part for path in self._package.files for part in _parts(path)}
        for path in self._python_files:
            lines = "\n".join(_IMPORT_LINE.findall(self._text(path)))
            words = set(filter(_SURELY_NATIVE.fullmatch, re.findall(r"\w+", lines))) - present
            if all(map(self._is_defined, words)):
                continue
            for name, line in self._imports_in(path):
                last = name.rpartition(".")[2]
                is_absent = last in words and not self._is_defined(last)
                if is_absent and self._is_own_binary(name) and not self._distributions.owners_of_module(name):
                    yield self._expected(name, path, line)

    def _expected(self, name: str, path: str, line: int) -> Expected:
        return Expected(name, path, line, "speedup" in name or self._has_fallback(path, line))

    def _has_fallback(self, path: str, line: int) -> bool:
        def trees_with(pattern: re.Pattern[str]) -> Iterator[ast.Module]:
            return (self._tree(each) for each in self._python_files if pattern.search(self._text(each)))

        return has_fallback(self._tree(path), line, trees_with)

    def _is_own_binary(self, name: str) -> bool:
        if Path(name).is_absolute():
            folders = [self._package.folder_of(module).resolve() for module in self._modules]
            return is_library_name(name) and any(map(Path(name).resolve().is_relative_to, folders))
        parent, _, last = name.rpartition(".")
        tops = [module.partition(".")[0] for module in self._modules]
        if parent:
            is_inside = any(name.startswith(f"{module}.") for module in self._modules)
            has_source = any(f"{name.replace('.', '/')}{end}" in self._files for end in (".pyx", ".c", ".cpp", ".cu"))
            return is_inside and (has_source or bool(_NATIVE_NAME.fullmatch(last)) or last.lstrip("_") in tops)
        stems = [_parts(path)[-1] for path in self.kernel_sources]
        is_related = name in stems or any(name.lstrip("_").startswith(f"{top}_") for top in tops)
        return is_related and bool(_NATIVE_NAME.fullmatch(name)) and not self._is_required(name)

    def _is_binary_of_no_requirement(self, name: str) -> bool:
        return bool(_SURELY_NATIVE.fullmatch(name)) and not self._is_required(name)

    def _is_required(self, module: str) -> bool:
        return self._distributions.absent_supplier(self._package, module) is not None

    def _find_definition(self, name: str) -> bool:
        """Whether the name is a function or a value somewhere, or comes from another package."""
        lines = [line for text in self._python if name in text for line in text.splitlines() if name in line]
        defining = re.compile(rf"\b(def|class|as) {name}\b|^{name}\b[^=]*= (?!None)|^from \w\S* import .*\b{name}\b")
        own = tuple(f"from {module}" for module in self._modules)
        return any(defining.search(line) and not line.startswith(own) for line in lines)

    def _imports_in(self, path: str) -> Iterator[tuple[str, int]]:
        package = dirname(path).replace("/", ".")
        tree = self._tree(path)
        for node in ast.walk(tree):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                source = absolute_name("." * node.level + (node.module or ""), package)
                is_package = f"{source.replace('.', '/')}/__init__.py" in self._files
                names = [source, *(f"{source}.{name}" for name in names if is_package)]
            if any(_SURELY_NATIVE.search(name) for name in names):
                tests = [
                    ast.unparse(each.test) for each in statements_around(tree, node.lineno) if type(each) is ast.If
                ]
                yield from ((name, node.lineno) for name in names if "TYPE_CHECKING" not in " ".join(tests))

    def _asking(self, frames: Frames) -> tuple[str, int] | None:
        """Return the file and line of the package that would catch the error, or else its innermost."""
        own = []
        for file, line in frames:
            own += [(path, line) for owner, path in self._distributions.owners_of(file) if owner is self._package]
        guarded = [(path, line) for path, line in own if is_guarded(self._tree(path), line)]
        return next(iter(guarded or own), None)

    @cached_property
    def _modules(self) -> list[str]:
        return modules_of(self._package)

    @cached_property
    def _python_files(self) -> list[str]:
        return [path for path in self._files if path.endswith(".py")]

    @property
    def _python(self) -> Iterator[str]:
        return map(self._text, self._python_files)

    def _read(self, path: str) -> str:
        return source_text(self._package.source(path))

    def _parse(self, path: str) -> ast.Module:
        tree = None
        with suppress(PastLimit):
            tree = syntax_tree(self._text(path))
        return tree or ast.Module([], [])


def _compiles(code: str) -> bool:
    text = code.lower()
    if any(word in text for word in _JIT_WORDS) or _TORCH_JIT.search(text):
        return True
    return any(name in text for name in _COMPILERS) and bool(_ASKS_FOR_OUTPUT.search(code))


def _is_stray(path: str) -> bool:
    """Tests, examples and build scripts tell nothing of what the package itself needs."""
    return any(is_stray(part) and part != "csrc" for part in _parts(path))


def _parts(path: str) -> list[str]:
    return [part.partition(".")[0] for part in path.split("/")]
