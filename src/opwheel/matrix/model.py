"""The typed model of build_matrix.yaml, which yields validation, the JSON Schema and the reference page."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from opwheel.formats.plan import Coordinates
from opwheel.frameworks import NO_FRAMEWORK, framework_of, none
from opwheel.matrix.build import BuildSettings, Override, SmokeSettings, VerifySettings
from opwheel.matrix.ci import CiSettings
from opwheel.matrix.placeholders import (
    DOWNLOAD_PLACEHOLDERS,
    LOCAL_VERSION_PLACEHOLDERS,
    NAME_PLACEHOLDERS,
    parse_download_name,
    parse_index_path,
    template,
)
from opwheel.matrix.release import ReleaseSettings
from opwheel.matrix.selector import Selectors
from opwheel.matrix.values import (
    Archs,
    CudaChoice,
    Distinct,
    FrameworkName,
    Listed,
    Lowercase,
    OsName,
    PythonVersion,
    RelativePath,
    Section,
    Versions,
    Words,
    cleaned,
)

_NotEmpty = Field(min_length=1)


class FrameworkSettings(Section):
    """Versions alone stand for `versions`."""

    shorthand = (str, list, type(None))

    versions: Annotated[Versions, _NotEmpty]
    """Minors, whole versions or ranges. A minor means its newest patch, and a range the newest patch of each minor.
    Pre-releases count only where one is named."""
    abi: Annotated[Literal["minor", "stable"], Lowercase] = "minor"
    """`stable`: one wheel, built on the oldest version, serves the later ones."""
    index: str | None = None
    """The framework's own index. For torch, the address under which `cpu/` and `cu130/` lie."""


_WITHOUT_FRAMEWORK = {NO_FRAMEWORK: FrameworkSettings(versions=(none.VERSION,))}


class Profile(Section):
    include: Selectors = ()
    """The cells to keep; all, if empty."""
    exclude: Selectors = ()
    """And of those, the cells to leave out."""

    def matches(self, cell: Coordinates) -> bool:
        is_included = not self.include or any(selector.matches(cell) for selector in self.include)
        return is_included and not any(selector.matches(cell) for selector in self.exclude)


class Naming(Section):
    local_version: Annotated[str, template(LOCAL_VERSION_PLACEHOLDERS)] = (
        "{framework}{framework_minor}{stable}.{cuda_tag}"
    )
    """What follows the `+` in a wheel's version."""
    index_path: Annotated[str, template(NAME_PLACEHOLDERS), cleaned(parse_index_path)] = (
        "{framework}{framework_minor}-{cuda_tag}"
    )
    """Where each variant's index lies on the site."""
    download_name: Annotated[str, template(DOWNLOAD_PLACEHOLDERS), cleaned(parse_download_name)] | None = None
    """The file that the package's own script downloads. A release has each cell's wheel under this name too, with the
    public version inside. With `cu{cuda_major}` in it, cpu cells have none. A `local_version` with capitals implies
    `NAME-{version}+LOCAL_VERSION-{python_tag}-{platform}.whl`."""

    @property
    def has_download_names(self) -> bool:
        return self.download_name is not None or self.local_version != self.local_version.lower()


class Matrix(Section):
    """The wheels to build: OS, Python, framework and CUDA. Paths are relative to this file."""

    format: Annotated[int, Field(ge=1, le=1)] = 1
    """The version of this file format."""
    package: RelativePath = "."
    """The folder with the pyproject.toml or setup.py."""
    os: Annotated[tuple[OsName, ...], Words, Distinct, _NotEmpty]
    """Any of linux-x86_64, linux-aarch64, windows-amd64 and macos-arm64."""
    python: Annotated[tuple[PythonVersion, ...], Words, Distinct, _NotEmpty]
    """CPython versions; `3.14t` is free-threaded."""
    python_abi: Annotated[Literal["none", "abi3", "versioned"], Lowercase] = "versioned"
    """How much of Python the binaries use. With `none` or `abi3`, one wheel serves every Python."""
    frameworks: Annotated[dict[FrameworkName, FrameworkSettings], _NotEmpty] = _WITHOUT_FRAMEWORK
    """Any of torch, tensorflow and jax. Leave it out for a package that needs none."""
    cuda: Annotated[tuple[CudaChoice, ...], Words, Distinct, _NotEmpty] = ("auto",)
    """`cpu` and CUDA versions. `gpu` stands for every CUDA that each framework release is published for, and `auto`
    for those and cpu."""
    cuda_abi: Annotated[Literal["minor", "major"], Lowercase] = "minor"
    """`major`: one wheel serves every CUDA minor of its major."""
    gpu_archs: Annotated[Archs, _NotEmpty] = ()
    """The GPUs to compile for. Those that a toolkit cannot compile are left out of its builds. The default is the
    framework's own for each toolkit, from 7.0 on, with PTX for later ones. `init` writes the package's own."""
    exclude: Selectors = ()
    """Cells not to build. Cells that cannot exist are dropped without being listed here."""
    required: Selectors = ()
    """Cells that must be in the plan: dropping one is an error."""
    optional: Selectors = ()
    """Cells that a release may go without."""
    overrides: Annotated[tuple[Override, ...], Listed] = ()
    """Other settings for some cells. Cells with different settings never share a build."""
    profiles: dict[str, Profile] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Named subsets for `--profile`. `release` is every cell; `pr`, unless defined here, is a small one that
    touches every OS, framework and CUDA major, and both ends of each version axis."""
    smoke: SmokeSettings = SmokeSettings()
    """How wheels are tried out."""
    loader: RelativePath | None = None
    """Where `opwheel generate` writes the package's loader."""
    build: BuildSettings = BuildSettings()
    """How the package is compiled and repaired."""
    verify: VerifySettings = VerifySettings()
    """What the static checks demand and allow."""
    naming: Naming = Naming()
    """Templates, for keeping the names and addresses that a project's users know."""
    ci: CiSettings = CiSettings()
    """The generated workflows."""
    release: ReleaseSettings = ReleaseSettings()
    """What a release demands, and where it goes."""

    @field_validator("frameworks", mode="wrap")
    @classmethod
    def _each_framework_once(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value, str) and value.strip().lower() == NO_FRAMEWORK:
            return _WITHOUT_FRAMEWORK
        if isinstance(value, str | list):
            raise ValueError('give each framework its versions, like `torch: {versions: ">=2.10"}`')
        seen: dict[str, str] = {}
        for name in value if isinstance(value, dict) else ():
            framework = framework_of(name)
            if framework and seen.setdefault(framework.name, name) != name:
                raise ValueError(f"{seen[framework.name]!r} and {name!r} are the same framework; keep one")
        return validate(value)

    @field_validator("profiles")
    @classmethod
    def _release_is_everything(cls, value: dict[str, Profile]) -> dict[str, Profile]:
        if "release" in value:
            raise ValueError("`release` is always every cell; use `exclude`, or another name")
        return value
