"""The `build`, `overrides`, `smoke` and `verify` sections: how a wheel is made and checked."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt, model_validator

from opwheel.finding_codes import codes_of
from opwheel.matrix.placeholders import VARIABLE_PLACEHOLDERS, template
from opwheel.matrix.runners import Labels
from opwheel.matrix.selector import Selector
from opwheel.matrix.values import (
    Archs,
    CudaLibraries,
    CudaVersion,
    Distinct,
    FrameworkName,
    Listed,
    Lowercase,
    RelativePath,
    RelativePaths,
    Requirements,
    Section,
    Strings,
    Words,
    cleaned,
    matching,
    unknown,
)
from opwheel.model.evidence import Device


def _module_name(text: str) -> str:
    if not all(part.isidentifier() for part in text.strip().split(".")):
        raise ValueError(f"{text!r} is not the name of a module, as it would follow `import`")
    return text.strip()


def _unquoted_placeholder(value: Any) -> Any:
    # YAML reads a bare {archs} as a mapping with one empty key.
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    return "" if value is None else value


_NO_VARIABLE = "is not the name of an environment variable"
_Name = Annotated[str, matching(r"[A-Za-z_]\w*", _NO_VARIABLE)]
_NameOrPrefix = Annotated[str, matching(r"[A-Za-z_]\w*\*?", f"{_NO_VARIABLE}, nor the start of one followed by *")]
_Package = Annotated[str, matching(r"\w\S*", "is not the name of one package; list them like [fftw-devel, zlib-devel]")]
Variables = dict[_Name, Annotated[str, template(VARIABLE_PLACEHOLDERS), BeforeValidator(_unquoted_placeholder)]]
VariableNames = Annotated[tuple[_NameOrPrefix, ...], Words, Distinct]
Modules = Annotated[tuple[Annotated[str, cleaned(_module_name)], ...], Words, Distinct]
SystemPackages = Annotated[tuple[_Package, ...], Words]


class BuildSettings(Section):
    builder: Annotated[Literal["auto", "cibuildwheel", "sysroot", "host"], Lowercase] = "auto"
    """The default of `--builder`. Only with `host` does a release take the host builder's wheels, and do the workflows
    leave cibuildwheel."""
    requires: Requirements = ()
    """Build requirements beyond those in pyproject.toml."""
    environment: Variables = {}  # noqa: RUF012 (pydantic copies defaults)
    """Variables for the build. Their values may hold placeholders, and replace opwheel's own."""
    environment_pass: VariableNames = ()
    """Variables that the build takes from the shell, like `CXX` or `VCPKG_*`. It gets only a few others."""
    trim_archs: bool = False
    """Hold nvcc to `gpu_archs`: drop the targets that the script asks for beyond them, except special ones such as
    `90a`. Otherwise they are compiled too, with a warning."""
    patches: RelativePaths = ()
    """Diffs to apply, in order, to the staged copy of the package."""
    before: Strings = ()
    """Shell commands to run in the staged package's folder, once it is patched and its build requirements are in."""
    before_all: Annotated[Literal["auto", "always", "never"], Lowercase] = "auto"
    """Whether the package's own cibuildwheel `before-all` runs. With `auto` it does, except on Linux outside a
    container, where it would change the machine."""
    system_packages: SystemPackages = ()
    """Packages to install in a Linux build's container, with its dnf, yum or apt-get."""
    strip: bool = False
    """Remove the symbols and debug information that loading does not need, before repair."""
    toolkit_path: RelativePath | None = None
    """The folder of a CUDA toolkit of your own, in place of a provisioned one. It is inside the container if the
    matrix names an `image`, or if the machine has no such folder. It may hold `{toolkit}`, for its version."""
    framework: Annotated[Literal["auto", "headers", "installed"], Lowercase] = "auto"
    """`headers` unpacks the framework's wheel alone, which cannot be imported. `installed` adds its dependencies.
    `auto` installs it if a build script imports it."""
    cuda_libraries: CudaLibraries = ()
    """CUDA libraries to add to the toolkit, such as `curand` or `cufft_static`. A torch op off the stable ABI gets the
    headers of cuBLAS, cuSPARSE, cuSOLVER and NVRTC without asking. Windows goes without `nccl` and `cufile`, and gets
    the shared library where NVIDIA makes no static one."""
    bundle: Strings = ()
    """Globs of library names to bundle even though a wheel that the framework requires has them."""
    library_paths: RelativePaths = ()
    """Further folders where repair looks for libraries to bundle; a relative one is inside the package's folder."""
    sources: RelativePaths = ()
    """Files and folders outside the package's own folder that the build reads."""
    image: str | None = None
    """The container image of Linux builds. The default is cibuildwheel's setting, by default manylinux_2_28."""
    share_kernels: bool = True
    """On Linux, reuse device code that another Python or framework version has compiled, where it is the same."""
    audit: bool = False
    """Audit the reused CUDA files of every build, and not only those that `release.audit` picks."""
    memory_per_job: ByteSize = ByteSize(2 * 2**30)
    """What one compiler, or one thread of nvcc, may need, like `6GiB`. It limits the jobs, as cores do."""


class Override(Section):
    match: Selector
    """The cells that this applies to. Later overrides win."""
    environment: Variables = {}  # noqa: RUF012 (pydantic copies defaults)
    """Added to `build.environment`."""
    patches: RelativePaths = ()
    """Added to `build.patches`."""
    before: Strings = ()
    """Added to `build.before`."""
    system_packages: SystemPackages = ()
    """Added to `build.system_packages`."""
    image: str | None = None
    """Replaces `build.image`."""
    runner: Labels = ()
    """The labels of the CI runner that builds these cells, written as in `ci.gpu_runners`."""
    gpu_archs: Archs = ()
    """Replaces `gpu_archs`."""
    toolkit: CudaVersion | None = None
    """The toolkit to compile with. It must be of the cell's CUDA major; cpu cells ignore it."""
    toolkit_path: RelativePath | None = None
    """Replaces `build.toolkit_path`."""


class SmokeSettings(Section):
    """A path alone stands for `script`."""

    shorthand = (str,)

    script: RelativePath | None = None
    """A script that calls the op and exits non-zero if it is wrong, or a file of tests. Without one, or while it
    holds only comments, the package is still imported and every binary loaded."""
    gpu_only: bool = False
    """The script needs a GPU. On a CPU the wheel is then only imported."""
    requires: Requirements = ()
    """What the script needs besides the wheel and the framework. The package itself cannot import these."""
    environment_pass: VariableNames = ()
    """Variables that the script and the imports take from the shell, like `HF_HOME` or `OMP_*`. They get
    [only a few others](checks.md#smoke)."""
    imports: Modules | None = None
    """The modules that users import; each is tried in a fresh process. The default is the wheel's top-level ones."""
    gpu_imports: Modules = ()
    """Modules that cannot be imported without a GPU, and are left to the GPU runner."""
    system_libraries: Annotated[tuple[str, ...], Words] = ()
    """Globs of library names that the package may open from the machine, since its users install them themselves."""
    cells: Annotated[Literal["axes", "ends", "all"], Lowercase] = "axes"
    """`axes` runs each wheel on each Python and each framework version that it serves, in as few cells as it can.
    `ends` runs only its oldest and its newest cell. A GPU runs those two, unless this is `all`."""
    timeout: PositiveInt = 600
    """Seconds after which a smoke process counts as hung."""

    def script_on(self, device: Device) -> str | None:
        return None if self.gpu_only and device == "cpu" else self.script

    @model_validator(mode="after")
    def _gpu_only_has_a_script(self) -> "SmokeSettings":
        if self.gpu_only and not self.script:
            raise ValueError("`gpu_only` says where the script runs, but there is no `script`")
        return self


def _parse_code(text: str) -> str:
    code = text.strip().lower().replace("_", "-")
    if code not in codes_of("verify"):
        raise ValueError(unknown("finding code", text, codes_of("verify")))
    return code


class DeclaredBinary(Section):
    """A glob alone stands for `file`."""

    shorthand = (str,)

    file: RelativePath
    """A glob for its path in the wheel, or for its name. `{framework}` stands for the build's framework."""
    framework: Annotated[tuple[FrameworkName, ...], Words] = ()
    """Only wheels for these frameworks have it. All do, if empty."""
    cuda: bool = False
    """Only CUDA wheels have it."""
    exports: Annotated[tuple[str, ...], Words] = ()
    """The names that it must export, on every OS."""


class WaiverEntry(Section):
    code: Annotated[str, cleaned(_parse_code)]
    """The finding's code."""
    file: RelativePath = "*"
    """A glob for the files that it is waived for."""
    reason: Annotated[str, Field(min_length=1)] = "waived in the matrix"
    """Shown in every report, beside the finding."""


class VerifySettings(Section):
    optional: Strings = ()
    """Globs of binaries that may fail to load, such as plugins."""
    binaries: Annotated[tuple[DeclaredBinary, ...], Listed] = ()
    """Binaries that a wheel must hold."""
    exports: Annotated[tuple[str, ...], Words] = ()
    """Names that some binary of every wheel must export."""
    waivers: Annotated[tuple[WaiverEntry, ...], Listed] = ()
    """Findings that are still reported, but fail nothing."""
    max_size: ByteSize | None = None
    """The largest wheel that its destination takes."""
