"""Reads an existing package, without running any of it, for what its matrix should say."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from opwheel import limits
from opwheel.build.scripts.discovery import BuildScripts, own_files, without_comments
from opwheel.build.scripts.guessed_name import guessed_name, guesses_an_address
from opwheel.build.scripts.requirements import imported_build_tools, needs_cuda
from opwheel.build.scripts.switches import Switches, find_switches
from opwheel.build.sources.files import Sources, find_sources
from opwheel.cuda import GpuArch, library_with
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK, Framework, framework_of, framework_option
from opwheel.matrix import Matrix
from opwheel.parsing import read_source
from opwheel.plan import read_pyproject
from opwheel.plan.pyproject import requires_python

_COMPILED = (".c", ".cc", ".cpp", ".cu")
_CODE = (".py", *_COMPILED, ".cuh", ".h", ".hpp")
_MOST_FILES = 3000


@dataclass(frozen=True)
class PackageInfo:
    frameworks: dict[str, SpecifierSet]  # with the versions that the package admits
    stable: frozenset[str]  # the frameworks whose stable interface is all that it uses
    requires_python: SpecifierSet
    python_abi: str
    oldest_limited_api: str | None  # the Python that an abi3 package names, like 3.9
    has_kernels: bool
    needs_cuda: bool
    gpu_archs: tuple[str, ...]
    cuda_libraries: tuple[str, ...]
    requires: tuple[str, ...]  # what its build imports or runs without declaring it
    switches: Switches
    guesses_an_address: bool  # its script downloads a released wheel instead of compiling
    download_name: str | None  # of that wheel, if it can be read


def inspect_package(package: Path, named: list[str]) -> PackageInfo:
    sources = find_sources(package)
    scripts, pyproject = sources.scripts, read_pyproject(package)
    code = "\n".join(_own_code(sources))
    frameworks = _named(named) if named else _used(package, scripts.text + code, sources)
    declared = list(_declared_requirements(package))
    switches = find_switches(scripts)
    is_cuda_only = needs_cuda(scripts)
    python_abi, oldest_limited_api = _python_abi(scripts, code)
    return PackageInfo(
        frameworks={framework.name: _admitted(framework, declared) for framework in frameworks},
        stable=frozenset(framework.name for framework in frameworks if framework.is_used_stably(code)),
        requires_python=requires_python(package),
        python_abi=python_abi,
        oldest_limited_api=oldest_limited_api,
        has_kernels=is_cuda_only or any(".cu" in file.suffixes for file in sources.files),
        needs_cuda=is_cuda_only,
        gpu_archs=_gpu_archs(scripts, switches),
        cuda_libraries=_cuda_libraries(scripts, code, frameworks),
        requires=_undeclared_build_tools(scripts, pyproject),
        switches=switches,
        guesses_an_address=guesses_an_address(scripts),
        download_name=guessed_name(scripts),
    )


def _own_code(sources: Sources) -> Iterator[str]:
    inside = [file.relative_to(sources.package) for file in sources.files if sources.package in file.parents]
    own = own_files([PurePosixPath(file.as_posix()) for file in inside])
    for file in [file for file in own if file.suffix in _CODE][:_MOST_FILES]:
        path = sources.top / sources.package / file
        if path.is_file() and path.stat().st_size <= limits.SOURCE.size:  # a larger one is generated data
            yield read_source(path)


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


def _gpu_archs(scripts: BuildScripts, switches: Switches) -> tuple[str, ...]:
    """Return the default archs, as far as the archs that the script itself lists allow."""
    defaults = [GpuArch.parse(arch) for arch in Matrix.model_fields["gpu_archs"].default]
    listed = _listed_archs(scripts, switches)
    usable = defaults
    if listed and switches.archs:
        # A script that takes any arch may still have no code for GPUs older than those that it names.
        usable = [arch for arch in defaults if arch.sm >= listed[0].sm]
    elif listed:
        usable = [arch for arch in defaults if any(each.runs_on(arch.sm) for each in listed)]
    newest = defaults[-1].sm
    has_plain_target = not listed or any(not each.suffix and each.sm == newest for each in listed)
    if not (has_plain_target and _can_add_ptx(scripts, switches, newest)):
        usable = [GpuArch(arch.sm) for arch in usable]
    recent = [arch for arch in listed if arch.sm >= defaults[0].sm]
    return tuple(map(str, usable or recent or defaults))


def _listed_archs(scripts: BuildScripts, switches: Switches) -> list[GpuArch]:
    if not switches.default_archs.strip() and re.search(r"""code=\W*sm_(\{|%|["'])""", scripts.text):
        return []  # it puts others together as it runs
    texts = re.findall(r"\b\d{1,2}\.?\d[af]?\b", switches.default_archs)
    texts = texts or re.findall(r"code=\W*sm_(\d+[af]?)", scripts.text)
    return sorted({GpuArch.parse(text) for text in texts if int(re.sub(r"\D", "", text)) >= 30})


def _can_add_ptx(scripts: BuildScripts, switches: Switches, sm: int) -> bool:
    if not switches.archs and re.search(r"code=\W*sm_", scripts.text):  # trimming adds no PTX to the script's own list
        return bool(re.search(rf"""code=\S*compute_({sm}\b|[{{%"'])""", scripts.text))
    return all(re.match(r"\{archs\b|\{archs_(cmake|nvcc)\}$", value) for value in switches.archs.values())


def _cuda_libraries(scripts: BuildScripts, code: str, frameworks: list[Framework]) -> tuple[str, ...]:
    cmake = without_comments(" ".join((scripts.cmake | scripts.vendored_cmake).values()))
    linked = " ".join(re.findall(r"libraries\W+\[([^\]]*)\]", scripts.text))
    names = [
        *re.findall(r"""#\s*include\s*[<"]((?:cu|nv|nccl|npp)\w*)(?:/\w+)?\.h(?:pp)?[>"]""", code),
        *re.findall(r"\bCUDA::(\w+)", cmake),
        *re.findall(r"""["'\s]-l(\w+)""", scripts.text),
        *re.findall(r"\w+", linked),
    ]
    supplied = set.intersection(*(set(framework.cuda_headers) for framework in frameworks))
    return tuple(sorted(set(filter(None, map(library_with, names))) - supplied))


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


def _used(package: Path, text: str, sources: Sources) -> list[Framework]:
    used = [framework for framework in FRAMEWORKS.values() if re.search(framework.usage_pattern, text)]
    if used:
        # One tree may hold the bindings of several packages; what this one's own description names is this one's.
        files = [package / "setup.py", package / "setup.cfg", package / "pyproject.toml"]
        described = " ".join(read_source(file) for file in files if file.is_file())
        return [framework for framework in used if framework.name in described.lower()] or used
    required = [each.name for each in _declared_requirements(package) if framework_of(each.name)]
    if required:
        return _named(required)
    if sources.scripts.cmake or any(file.suffix in _COMPILED for file in sources.files):
        return [FRAMEWORKS[NO_FRAMEWORK]]
    raise UsageError(f"{package} has no C, C++ or CUDA source and uses no framework; name one with --framework")


def _declared_requirements(package: Path) -> Iterator[Requirement]:
    pyproject = read_pyproject(package)
    at_run_time = pyproject.get("project", {}).get("dependencies", [])
    for text in at_run_time + pyproject.get("build-system", {}).get("requires", []):
        try:
            yield Requirement(text)
        except InvalidRequirement as error:
            raise UsageError(f"{package / 'pyproject.toml'}: {error}") from error


def _admitted(framework: Framework, declared: list[Requirement]) -> SpecifierSet:
    """Return the first requirement on the framework, which is the one for run time if there is one."""
    return next((each.specifier for each in declared if framework_of(each.name) is framework), SpecifierSet())
