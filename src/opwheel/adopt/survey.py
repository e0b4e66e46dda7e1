"""Reads an existing package, without running any of it, for what its matrix should say."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from opwheel.build.sources import Sources, find_sources
from opwheel.errors import UsageError
from opwheel.frameworks import FRAMEWORKS, Framework, framework_of
from opwheel.plan import read_pyproject
from opwheel.plan.package import requires_python

_CODE = (".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_NOT_ITS_OWN = {"third_party", "3rdparty", "external", "vendor", "test", "tests", "examples", "benchmarks", "docs"}
_MOST_FILES = 3000
# Linked or included by name; cuBLAS, cuSPARSE and cuSOLVER come with torch's headers.
_LIBRARY_HEADERS = ("cudnn", "cufft", "curand", "nccl", "nvjpeg", "nvrtc")


@dataclass(frozen=True)
class Survey:
    frameworks: dict[str, SpecifierSet]  # with the versions that the package admits
    stable: frozenset[str]  # the frameworks whose stable interface is all that it uses
    requires_python: SpecifierSet
    limited_api: bool
    has_kernels: bool
    cuda_libraries: tuple[str, ...]
    environment: dict[str, str]  # variables that make it compile rather than download or skip
    other_variables: tuple[str, ...]  # the rest of those that its build reads


def survey_package(package: Path, named: list[str]) -> Survey:
    sources = find_sources(package)
    code = "\n".join(_own_code(sources))
    frameworks = _named(named) if named else _used(package, sources.scripts + code)
    declared = list(_declared_requirements(package))
    has_kernels = any(file.suffix == ".cu" or ".cu." in file.name for file in sources.files)
    read = re.findall(r"""(?:getenv\(|environ(?:\.get\(|\[))\s*["'](\w+)["']|\$ENV\{(\w+)\}""", sources.scripts)
    variables = sorted({python or cmake for python, cmake in read})
    environment = {name: value for name in variables if (value := _value_for(name, sources.scripts))}
    ours = {name for framework in frameworks for name in (*framework.build_variables([]), "TORCH_CUDA_ARCH_LIST")}
    return Survey(
        frameworks={framework.name: _admitted(framework, declared) for framework in frameworks},
        stable=frozenset(framework.name for framework in frameworks if framework.is_used_stably(code)),
        requires_python=requires_python(package),
        limited_api=bool(
            re.search(r"""py_limited_api['"]?\s*[=:]\s*(True|['"]cp3)|py-api\s*=\s*"cp3""", sources.scripts)
        ),
        has_kernels=has_kernels,
        cuda_libraries=tuple(name for name in _LIBRARY_HEADERS if re.search(rf"#\s*include\s*[<\"]{name}", code)),
        environment=environment,
        other_variables=tuple(name for name in variables if name not in {*environment, *ours, "MAX_JOBS", "CUDA_HOME"}),
    )


def _own_code(sources: Sources) -> Iterator[str]:
    inside = [file for file in sources.files if sources.package in file.parents and file.suffix in _CODE]
    for file in [file for file in inside if _NOT_ITS_OWN.isdisjoint(file.parts)][:_MOST_FILES]:
        if (path := sources.top / file).is_file():
            yield path.read_text(encoding="utf-8", errors="replace")


def _named(names: list[str]) -> list[Framework]:
    if unknown := [name for name in names if framework_of(name) is None]:
        raise UsageError(f"--framework: unknown framework {unknown[0]!r}; use one of {', '.join(FRAMEWORKS)}")
    return [framework for framework in FRAMEWORKS.values() if framework in map(framework_of, names)]


def _used(package: Path, text: str) -> list[Framework]:
    if used := [framework for framework in FRAMEWORKS.values() if re.search(framework.usage_pattern, text)]:
        # One tree may hold the bindings of several packages; what this one's own description names is this one's.
        files = [package / "setup.py", package / "setup.cfg", package / "pyproject.toml"]
        described = " ".join(file.read_text(encoding="utf-8", errors="replace") for file in files if file.is_file())
        return [framework for framework in used if framework.name in described.lower()] or used
    if required := [each.name for each in _declared_requirements(package) if framework_of(each.name)]:
        return _named(required)
    raise UsageError(f"{package} shows no sign of {', '.join(FRAMEWORKS)}; name its framework with --framework")


def _declared_requirements(package: Path) -> Iterator[Requirement]:
    pyproject = read_pyproject(package)
    listed = [
        *pyproject.get("project", {}).get("dependencies", []),
        *pyproject.get("build-system", {}).get("requires", []),
    ]
    for text in listed:
        try:
            yield Requirement(text)
        except InvalidRequirement as error:
            raise UsageError(f"{package / 'pyproject.toml'}: {error}") from error


def _admitted(framework: Framework, declared: list[Requirement]) -> SpecifierSet:
    """The first requirement on it, which is the one for run time if there is one."""
    return next((each.specifier for each in declared if framework_of(each.name) is framework), SpecifierSet())


def _value_for(name: str, scripts: str) -> str | None:
    """For a switch against downloading a prebuilt wheel, or the package's own switch for CUDA."""
    spelt_out = re.search(rf"""{name}["'][^\n]*==\s*["']TRUE["']""", scripts)
    if re.search(r"FORCE_BUILD$", name):
        return "TRUE" if spelt_out else "1"
    if re.search(r".(FORCE|WITH|USE|BUILD|ENABLE)_CUDA$|^(WITH|USE|BUILD|ENABLE)_CUDA$", name):
        return "{cuda_true}" if spelt_out else "{cuda_on}"
    return None
