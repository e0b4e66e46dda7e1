"""Reads an existing package, without running any of it, for what its matrix should say."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from opwheel import limits
from opwheel.adopt.declared import Declared, declared_requirements
from opwheel.adopt.native_code import host_code_needs_cuda, oldest_gpu
from opwheel.build.scripts.archs import StatedArchs, find_archs
from opwheel.build.scripts.discovery import BuildScripts, own_files, without_comments
from opwheel.build.scripts.guessed_name import guessed_name, guesses_an_address
from opwheel.build.scripts.requirements import imported_build_tools, needs_cuda
from opwheel.build.scripts.switches import Switches, find_switches
from opwheel.build.sources.files import Sources, find_sources
from opwheel.cuda.components import STATIC, library_with
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, Framework, framework_of, framework_option
from opwheel.frameworks.protocol import Removal
from opwheel.parsing import read_source
from opwheel.plan import read_pyproject

_COMPILED = (".c", ".cc", ".cpp", ".cu")
_CODE = (".py", *_COMPILED, ".cuh", ".h", ".hpp")
_MOST_FILES = 3000


@dataclass(frozen=True)
class PackageInfo:
    frameworks: dict[str, SpecifierSet]  # with the versions that the package admits
    removals: dict[str, Removal]  # by framework, what it uses that later releases lack
    stable: frozenset[str]  # the frameworks whose stable interface is all that it uses
    requires_python: SpecifierSet
    python_abi: str
    oldest_limited_api: str | None  # the Python that an abi3 package names, like 3.9
    has_kernels: bool
    needs_cuda: bool
    archs: StatedArchs
    cuda_libraries: tuple[str, ...]
    requires: tuple[str, ...]  # what its build imports or runs without declaring it
    switches: Switches
    guesses_an_address: bool  # its script downloads a released wheel instead of compiling
    download_name: str | None  # of that wheel, if it can be read


def inspect_package(package: Path, named: list[str]) -> PackageInfo:
    sources = find_sources(package)
    scripts, pyproject = sources.scripts, read_pyproject(package)
    files = dict(_own_code(sources))
    native = {file: text for file, text in files.items() if file.suffix != ".py"}
    code = "\n".join(files.values())
    declared = declared_requirements(package, scripts)
    frameworks = _named(named) if named else _used(sources, files, declared)
    removals = {
        each.name: removal for each in frameworks for removal in each.removals if re.search(removal.pattern, code)
    }
    switches = find_switches(scripts)
    archs = find_archs(scripts, switches)
    has_kernel_files = any(".cu" in file.suffixes for file in sources.files)
    is_cuda_only = needs_cuda(scripts) or (has_kernel_files and host_code_needs_cuda(native))
    python_abi, oldest_limited_api = _python_abi(scripts, code)
    return PackageInfo(
        frameworks={each.name: _admitted(each, declared, removals.get(each.name)) for each in frameworks},
        removals=removals,
        stable=frozenset(framework.name for framework in frameworks if framework.is_used_stably(code)),
        requires_python=declared.python,
        python_abi=python_abi,
        oldest_limited_api=oldest_limited_api,
        has_kernels=is_cuda_only or has_kernel_files,
        needs_cuda=is_cuda_only,
        archs=archs if archs.listed else replace(archs, floor=max(archs.floor, oldest_gpu(native))),
        cuda_libraries=_cuda_libraries(scripts, code, frameworks),
        requires=_undeclared_build_tools(scripts, pyproject),
        switches=switches,
        guesses_an_address=guesses_an_address(scripts),
        download_name=guessed_name(scripts),
    )


def _own_code(sources: Sources) -> Iterator[tuple[PurePosixPath, str]]:
    for file in [file for file in own_files(sources.package_files) if file.suffix in _CODE][:_MOST_FILES]:
        path = sources.package_dir / file
        if path.is_file() and path.stat().st_size <= limits.SOURCE.size:  # a larger one is generated data
            yield file, read_source(path)


def _python_abi(scripts: BuildScripts, code: str) -> tuple[str, str | None]:
    if re.search(r"(?m)^\s*PYBIND11_MODULE\b", code):  # which cannot keep to the limited API
        return "versioned", None
    if re.search(r"""py-api\s*=\s*["']py[23]""", scripts.text):
        return "none", None
    tag = re.search(r"""(?:py_limited_api['"]?|py-api)\s*[=:]\s*['"]?cp3(\d+)""", scripts.text)
    if tag:
        return "abi3", f"3.{tag[1]}"
    is_limited = re.search(r"""py_limited_api['"]?\s*[=:]\s*True""", scripts.text)
    return "abi3" if is_limited else "versioned", None


def _cuda_libraries(scripts: BuildScripts, code: str, frameworks: list[Framework]) -> tuple[str, ...]:
    cmake = without_comments(" ".join((scripts.cmake | scripts.vendored_cmake).values()))
    in_lists = " ".join(re.findall(r"libraries\W+\[([^\]]*)\]", scripts.text))
    link_names = [
        *re.findall(r"\bCUDA::(\w+)", cmake),
        *re.findall(r"""["'\s]-l(\w+)""", scripts.text),
        *re.findall(r"\b(\w+_static|culibos)\b", scripts.text),
        *re.findall(r"\w+", in_lists),
    ]
    headers = re.findall(r"""#\s*include\s*[<"]((?:cu|nv|nccl|npp)\w*)(?:/\w+)?\.h(?:pp)?[>"]""", code)
    linked = set(filter(None, map(library_with, link_names)))
    # A static library comes with its headers.
    included = {name for name in filter(None, map(library_with, headers)) if name + STATIC not in linked}
    supplied = set.intersection(*(set(framework.cuda_headers) for framework in frameworks))
    return tuple(sorted((linked | included) - supplied))


def _undeclared_build_tools(scripts: BuildScripts, pyproject: dict[str, Any]) -> tuple[str, ...]:
    declared = pyproject.get("build-system", {}).get("requires", ["setuptools", "wheel"])
    names = {canonicalize_name(Requirement(text).name) for text in declared}
    tools = list(imported_build_tools(scripts))
    runs_cmake = scripts.cmake and re.search(r"""["']cmake["' ]""", " ".join(scripts.python.values()))
    if runs_cmake and "scikit-build-core" not in names:
        tools.append("cmake")
    return tuple(tool for tool in tools if tool not in names)


def _named(names: list[str]) -> list[Framework]:
    named = [framework_option(name) for name in names]
    return [framework for framework in FRAMEWORKS.values() if framework in named]


def _used(sources: Sources, files: dict[PurePosixPath, str], declared: Declared) -> list[Framework]:
    required = _named([each.name for each in declared.required if framework_of(each.name)])
    extras = {framework_of(each.name) for each in declared.extras} - {*required}
    compiled = sources.scripts.text + "\n".join(text for file, text in files.items() if file.suffix != ".py")
    everything = compiled + "\n".join(text for file, text in files.items() if file.suffix == ".py")
    # Python code for an extra only converts to it and from it.
    evidence = {framework: compiled if framework in extras else everything for framework in FRAMEWORKS.values()}
    used = [framework for framework, text in evidence.items() if re.search(framework.usage_pattern, text)]
    if any(framework in required for framework in used):
        used = [framework for framework in used if framework not in extras]
    if used:
        # One tree may hold the bindings of several packages; what this one's own description names is this one's.
        descriptions = [sources.package_dir / name for name in ("setup.py", "setup.cfg", "pyproject.toml")]
        described = " ".join(read_source(file) for file in descriptions if file.is_file())
        return [framework for framework in used if framework.name in described.lower()] or used
    if required:
        return required
    if sources.scripts.cmake or any(file.suffix in _COMPILED for file in sources.files):
        return [FRAMEWORKS[NO_FRAMEWORK]]
    raise UsageError(
        f"{sources.package_dir} has no C, C++ or CUDA source and uses no framework; name one with --framework"
    )


def _admitted(framework: Framework, declared: Declared, removal: Removal | None) -> SpecifierSet:
    """Take the first requirement on the framework, which is the one for run time if there is one."""
    own = (each.specifier for each in declared.required if framework_of(each.name) is framework)
    return next(own, SpecifierSet()) & (f"<{removal.since}" if removal else "")
