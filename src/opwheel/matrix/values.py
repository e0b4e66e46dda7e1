"""Parses the values of a matrix as people type them, each into one normal form."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from opwheel.cuda import LIBRARIES, GpuArch, parse_cuda
from opwheel.frameworks import FRAMEWORKS, framework_of
from opwheel.model.platform import PLATFORMS, Python

AUTO = "auto"  # cpu, and every CUDA that a release is published for
GPU = "gpu"  # the same without cpu

_SYSTEM_WORDS = {
    "linux": "(?:many)?linux|ubuntu",
    "windows": "win(?:dows)?",
    "macos": "mac(?:osx?|[ _-]os)?|osx|darwin",
}
_ARCH_WORDS = "(x86[-_]64|amd64|x64|64|intel)|(aarch64|arm(?:64)?)"
_DEFAULT_ARCHS = {"linux": "x86_64", "windows": "amd64", "macos": "arm64"}


class Section(BaseModel):
    """A part of the matrix. The docstring under each key is its text in the schema and the reference page."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)
    empty_keys_are_defaults: ClassVar[bool] = True
    shorthand: ClassVar[tuple[type, ...]] = ()  # a value of these types, in place of keys, stands for the first key

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, value: Any) -> Any:
        if isinstance(value, cls.shorthand):
            return {next(iter(cls.model_fields)): value}
        if not isinstance(value, dict) or not cls.empty_keys_are_defaults:
            return value
        # A key whose entries are all commented out means its default.
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {key: entry for key, entry in value.items() if entry is not None or key not in optional}


def closest(text: str, choices: Iterable[str]) -> str | None:
    """Return the choice that a misspelt word probably meant."""
    matches = difflib.get_close_matches(text.lower().replace("-", "_"), choices, n=1)
    return matches[0] if matches else None


def unknown(kind: str, text: str, known: Iterable[str]) -> str:
    """Return a message about an unknown word, with what was probably meant, or else what there is."""
    choices = list(known)
    meant = closest(text, choices)
    advice = f"did you mean {meant!r}?" if meant else f"use one of {', '.join(choices)}"
    return f"unknown {kind} {text!r}; {advice}"


def parse_os(text: str, bare_arch: str | None = None) -> str:
    """Read our own names, wheel platform tags and runner labels. `bare_arch` replaces the default architecture."""
    for system, spellings in _SYSTEM_WORDS.items():
        pattern = rf"(?:{spellings})([-_ ]?(?:latest|\d[\d._]*))??(?:[-_/ ]?(?:{_ARCH_WORDS}))?"
        match = re.fullmatch(pattern, text.strip().lower())
        if not match:
            continue
        os_version, intel, arm = match.groups()
        if not intel and not arm:
            # A runner's label, like ubuntu-24.04, is one architecture wherever it stands.
            arch = bare_arch if bare_arch and not os_version else _DEFAULT_ARCHS[system]
            return f"{system}-{arch}"
        for arch in ("x86_64", "amd64") if intel else ("aarch64", "arm64"):
            if f"{system}-{arch}" in PLATFORMS:
                return f"{system}-{arch}"
        raise ValueError(f"{text!r} is not a platform that opwheel builds for; use one of {', '.join(PLATFORMS)}")
    raise ValueError(unknown("OS", text, PLATFORMS))


def parse_python(text: str) -> str:
    python = Python.parse(text)
    if python.minor == 1:
        raise ValueError("3.1 is probably 3.10 with its zero lost by another program; write 3.10")
    return str(python)


def parse_framework(text: str) -> str:
    framework = framework_of(text)
    if framework is None:
        raise ValueError(unknown("framework", text, FRAMEWORKS))
    return framework.name


def parse_versions(text: str) -> str:
    """Read a minor, a whole version, or a range."""
    word = text.strip()
    try:
        if is_range(word):
            return str(SpecifierSet(re.sub(r"(?<=[\d*])\s+(?=[<>=!~])", ",", word)))  # `>=2.10 <2.13` too
        version = Version(re.sub(r"\.[x*]$", "", word))
    except (InvalidSpecifier, InvalidVersion):
        raise ValueError(f'{text!r} is not a version or a range; write it like 2.14, 2.14.1 or ">=2.10"') from None
    if version.local:
        raise ValueError(f"{text!r} names one build; write {version.public}, and choose the build with `cuda`")
    if len(version.release) < 2:
        raise ValueError(f'{text!r} names no minor version; write it like {version}.0, or as a range: ">={version}"')
    return str(version)


def _no_split_range(entries: tuple[str, ...]) -> tuple[str, ...]:
    """A list means any of its entries, so the two halves of a range would together mean every release."""
    bounds = [next(iter(SpecifierSet(entry))) for entry in entries if entry[0] in "<>" and "," not in entry]
    for lower, upper in itertools.permutations(bounds, 2):
        if lower.operator[0] == ">" and upper.operator[0] == "<" and Version(lower.version) <= Version(upper.version):
            raise ValueError(f'{lower} and {upper} are two ranges here; write them as one, "{lower},{upper}"')
    return entries


def is_range(text: str) -> bool:
    return text.startswith(("<", ">", "=", "!", "~"))


def _parse_cuda_choice(text: str) -> str:
    word = text.strip().lower()
    return word if word in (AUTO, GPU) else parse_cuda(text)


def _parse_requirement(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement as error:
        raise ValueError(f"{text!r} is not a requirement: {str(error).splitlines()[0]}") from None


def _parse_library(text: str) -> str:
    name = text.strip().lower().removeprefix("lib").replace("-", "_")
    if name not in LIBRARIES:
        raise ValueError(unknown("CUDA library", text, LIBRARIES))
    return name


def _parse_path(text: str) -> str:
    return text.strip().replace("\\", "/").removeprefix("./").rstrip("/") or "."


def _as_list(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return [] if value is None else [value]
    items = []
    for entry in value:
        items += entry if isinstance(entry, list) else [entry]
    return items


def _as_words(value: Any) -> Any:
    if isinstance(value, str) and not is_range(value.strip()):
        return [word for word in re.split(r"\s*[,;]\s*|(?<=[\dXxaft])\s+(?=\d+\.\d)", value.strip()) if word]
    return _as_list(value)


def _as_archs(value: Any) -> Any:
    """Whoever writes groups of archs means a wheel for each, so they must not become one list."""
    if isinstance(value, list) and any(isinstance(entry, list) for entry in value):
        raise ValueError("this has a list inside a list; write one list, and give some cells another with `overrides`")
    return _as_words(value)


def _lowercase(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def cleaned(parse: Callable[[str], object]) -> AfterValidator:
    return AfterValidator(lambda text: str(parse(text)))


def matching(pattern: str, complaint: str) -> AfterValidator:
    """Return a validator for text that, once stripped, must match the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(f"{text!r} {complaint}")
        return text.strip()

    return AfterValidator(check)


Listed = BeforeValidator(_as_list)  # a single value stands for a list of one
Words = BeforeValidator(_as_words)  # the same, and `a, b` without brackets is a list too
Distinct = AfterValidator(lambda items: tuple(dict.fromkeys(items)))
Lowercase = BeforeValidator(_lowercase)
WholeRanges = AfterValidator(_no_split_range)

OsName = Annotated[str, cleaned(parse_os)]
PythonVersion = Annotated[str, cleaned(parse_python)]
CudaChoice = Annotated[str, cleaned(_parse_cuda_choice)]
CudaVersion = Annotated[str, cleaned(parse_cuda)]
FrameworkName = Annotated[str, cleaned(parse_framework)]
RelativePath = Annotated[str, cleaned(_parse_path)]
Strings = Annotated[tuple[str, ...], Listed]
RelativePaths = Annotated[tuple[RelativePath, ...], Listed]
Requirements = Annotated[tuple[Annotated[str, cleaned(_parse_requirement)], ...], Listed]
Versions = Annotated[tuple[Annotated[str, cleaned(parse_versions)], ...], Words, Distinct, WholeRanges]
Archs = Annotated[tuple[Annotated[str, cleaned(GpuArch.parse)], ...], BeforeValidator(_as_archs), Distinct]
CudaLibraries = Annotated[tuple[Annotated[str, cleaned(_parse_library)], ...], Words, Distinct]
