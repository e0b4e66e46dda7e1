"""What the interpreter needs of an extension module: a name that it looks for, and a function to call."""

from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename

from opwheel.portable.libraries import is_extension_name, is_library_name
from opwheel.portable.modules import module_name
from opwheel.verify.findings import Finding, Severity
from opwheel.verify.python import interpreter
from opwheel.verify.python.package import Package
from opwheel.verify.rules.python_abi import is_tied_elsewhere


def check(package: Package) -> Iterator[Finding]:
    files: dict[str, list[str]] = defaultdict(list)
    for path in package.binaries:
        module = module_name(path)
        if module and is_library_name(path):
            files[module].append(path)
    target = package.target
    is_musl = any(tag.platform.startswith("musllinux") for tag in package.contents.tags)
    suffixes = interpreter.suffixes(target.platform, target.python, is_musl)
    for module, paths in files.items():
        base = paths[0].removesuffix(basename(paths[0])) + basename(paths[0]).partition(".")[0]
        found = next((base + suffix for suffix in suffixes if base + suffix in paths), None)
        if f"{base}/__init__.py" in package.files:
            yield from _hidden_by_package(package, module, found, f"{base}/__init__.py")
        elif found:
            yield from _missing_entry(package, module, found)
        elif f"{base}.py" not in package.files:
            yield from _wrong_suffix(package, module, paths[0], suffixes)


def _severity_if_imported(package: Package, module: str) -> Severity | None:
    """Return None if nothing imports it: op libraries are often named like modules, and opened by path."""
    statements = package.contents.source.graph.of_module(module)
    if not statements:
        return None
    return "warning" if all(statement.is_guarded for statement in statements) else "error"


def _is_loaded_by_path(package: Package, path: str) -> bool:
    source = package.contents.source
    return source.imports_by_path or source.may_load_sibling(path) or source.has_our_loader or path in package.bundled


def _hidden_by_package(package: Package, module: str, path: str | None, by: str) -> Iterator[Finding]:
    if path and _has_entry(package, module, path) and not _is_loaded_by_path(package, path):
        message = f"is never imported, since {by} has the same module name and comes first"
        yield Finding("not-importable", "warning", path, message, "Rename one of the two.")


def _has_entry(package: Package, module: str, path: str) -> bool:
    exports = package.binaries[path].exports
    return any(name in exports for name in interpreter.entry_points(module, package.target.python))


def _missing_entry(package: Package, module: str, path: str) -> Iterator[Finding]:
    if path not in package.loadable:
        severity = _severity_if_imported(package, module)
        if severity or is_extension_name(path):
            message = "is a program, which the loader does not open as a library"
            yield Finding("not-loadable", severity or "warning", path, message, "Link it with -shared.")
        return
    # dlsym also searches the libraries that the module needs.
    searched = package.brought_in([path]) if package.target.platform.system != "windows" else [path]
    if any(_has_entry(package, module, each) for each in searched):
        return
    severity, others = _severity_if_imported(package, module), package.binaries[path].module_entries
    if not severity and not (others and is_extension_name(path) and not _is_loaded_by_path(package, path)):
        return
    wanted = interpreter.entry_points(module, package.target.python)[0]
    message = f"does not export {wanted}, so `import {module}` fails"
    remedy = f"Define {wanted} with PyMODINIT_FUNC, or load the file by its path instead of importing it."
    if others:
        message += f"; it has {', '.join(others[:3])}"
        remedy = "Give the file and the module in its source (as in PYBIND11_MODULE) the same name."
    yield Finding("not-importable", severity or "warning", path, message, remedy)


def _wrong_suffix(package: Package, module: str, path: str, suffixes: list[str]) -> Iterator[Finding]:
    python = package.target.python
    if is_tied_elsewhere(package, path):
        return  # which is a finding of its own
    severity = _severity_if_imported(package, module)
    if not severity and is_extension_name(path) and _has_entry(package, module, path):
        severity = None if _is_loaded_by_path(package, path) else "error"
    if severity:
        message = f"has a name that `import {module}` does not look for on Python {python}"
        remedy = f"End its name in {suffixes[0]} or {suffixes[-1]}."
        yield Finding("not-importable", severity, path, message, remedy)
