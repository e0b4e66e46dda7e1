"""The native code that a package means to have: its kernel sources, and the binaries that its Python asks for."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from packaging.utils import canonicalize_name

from opwheel.doctor.facts.fallbacks import has_fallback, is_guarded, statements_around
from opwheel.doctor.facts.import_attempt import Frames, ImportAttempt
from opwheel.doctor.facts.installed import Distributions, InstalledProvider, modules_of
from opwheel.parsing import PastLimit, source_text, syntax_tree
from opwheel.portable.libraries import is_library_name
from opwheel.portable.modules import is_stray, module_name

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

    def calls(self, expected: Expected) -> bool:
        """Whether the file that asks for the module also calls one of its functions."""
        return bool(re.search(rf"\b{re.escape(expected.name.rpartition('.')[2])}\.\w+\(", self._text(expected.path)))

    def missed_by(self, attempt: ImportAttempt) -> Iterator[Expected]:
        """Yield the binaries of its own that the import asked for, and did not find."""
        for name, frames in attempt.not_found.items():
            own = list(self._own_frames(frames)) if self._is_own_binary(name) else []
            if own:
                guarded = (each for each in own if is_guarded(self._tree(each[0]), each[1]))
                yield self._expected(name, *next(guarded, own[0]))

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
        def trees_with(pattern: re.Pattern[str]) -> Iterator[ast.Module]:
            return (self._tree(each) for each in self._python_files if pattern.search(self._text(each)))

        return Expected(name, path, line, "speedup" in name or has_fallback(self._tree(path), line, trees_with))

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
        # A module that stands alone may be that of another project, such as one of its extras.
        is_required = any(
            canonicalize_name(each.name) == canonicalize_name(name) for each in self._package.requirements
        )
        stems = [_parts(path)[-1] for path in self.kernel_sources]
        is_related = name in stems or any(name.lstrip("_").startswith(f"{top}_") for top in tops)
        return is_related and not is_required and bool(_NATIVE_NAME.fullmatch(name))

    def _find_definition(self, name: str) -> bool:
        """Whether the name is a function or a value somewhere, or comes from another package."""
        lines = [line for text in self._python if name in text for line in text.splitlines() if name in line]
        defining = re.compile(rf"\b(def|class|as) {name}\b|^{name}\b[^=]*= (?!None)|^from \w\S* import .*\b{name}\b")
        own = tuple(f"from {module}" for module in self._modules)
        return any(defining.search(line) and not line.startswith(own) for line in lines)

    def _imports_in(self, path: str) -> Iterator[tuple[str, int]]:
        package = (module_name(path) or "").split(".")[: None if basename(path) == "__init__.py" else -1]
        tree = self._tree(path)
        for node in ast.walk(tree):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                source = ".".join([*base, *filter(None, [node.module])])
                is_package = f"{source.replace('.', '/')}/__init__.py" in self._files
                names = [source, *(f"{source}.{name}" for name in names if is_package)]
            if any(_SURELY_NATIVE.search(name) for name in names):
                tests = [
                    ast.unparse(each.test) for each in statements_around(tree, node.lineno) if type(each) is ast.If
                ]
                yield from ((name, node.lineno) for name in names if "TYPE_CHECKING" not in " ".join(tests))

    def _own_frames(self, frames: Frames) -> Iterator[tuple[str, int]]:
        for file, line in frames:
            yield from ((path, line) for by, path in self._distributions.owners_of(file) if by is self._package)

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
