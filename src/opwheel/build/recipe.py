"""Everything that decides what a build produces, gathered before anything is downloaded or compiled."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from opwheel.build.builders.choice import Builder, choose_builder
from opwheel.build.builders.cibuildwheel_settings import UserSettings, has_host_settings, read_user_settings
from opwheel.build.builders.container_engine import Container
from opwheel.build.environment import build_variables, input_variables, withheld_switches
from opwheel.build.sources.declared import NOT_AFFECTING_THE_WHEEL
from opwheel.build.sources.files import Sources
from opwheel.build.toolchain import host_compiler, sysroot
from opwheel.cache import key_of
from opwheel.cuda import ToolkitFacts, toolkit_facts
from opwheel.cuda.components import CULIBOS, STATIC
from opwheel.errors import CannotCheck, UsageError
from opwheel.formats import Build, Cell
from opwheel.frameworks import FRAMEWORKS, Framework
from opwheel.model.platform import Platform
from opwheel.own_code import code_digest
from opwheel.plan import Project, read_pyproject
from opwheel.portable.environment import named_variables
from opwheel.wheel import WheelRef

_LEGACY_REQUIRES = ["setuptools", "wheel"]


@dataclass(frozen=True)
class Recipe:
    project: Project
    build: Build
    cell: Cell  # the oldest, which is compiled against
    sources: Sources
    settings: UserSettings
    builder: Literal["cibuildwheel", "sysroot", "host"]
    container: Container | None
    notices: tuple[str, ...]
    sdist: Path | None = None  # an unpacked one, to compile in place of the sources

    @property
    def framework(self) -> Framework:
        return FRAMEWORKS[self.build.framework]

    @property
    def framework_file(self) -> WheelRef | None:
        return self.cell.framework_file

    @property
    def framework_identity(self) -> object:
        return self.framework_file and self.framework_file.identity

    @property
    def toolkit_facts(self) -> ToolkitFacts | None:
        return toolkit_facts(self.build.toolkit) if self.build.toolkit else None

    def gcc_max(self, framework_site: Path) -> int | None:
        """The newest gcc that both nvcc and the framework's build helpers take. A cpu build has no such bound."""
        if self.toolkit_facts is None:
            return None
        bounds = [self.toolkit_facts.gcc_max]
        if self.imports_framework:
            bounds.append(self.framework.gcc_max(framework_site, self.build.toolkit or "") or bounds[0])
        return min(bounds)

    @property
    def is_cross(self) -> bool:
        return self.builder == "sysroot" and self.build.platform != Platform.host()

    @cached_property
    def imports_framework(self) -> bool:
        mode = self.project.matrix.build.framework
        if mode == "auto":
            return bool(re.search(self.framework.import_pattern, self.sources.scripts.text))
        return mode == "installed"

    @cached_property
    def build_system(self) -> dict[str, Any]:
        table: dict[str, Any] = read_pyproject(self.sources.package_dir).get("build-system", {})
        return table

    @property
    def uses_setuptools(self) -> bool:
        return str(self.build_system.get("build-backend", "setuptools")).startswith("setuptools")

    @property
    def uses_scikit_build_core(self) -> bool:
        return self.build_system.get("build-backend") == "scikit_build_core.build"

    @property
    def chooses_build_folder(self) -> bool:
        """Whether the package tells scikit-build-core where to compile."""
        settings = f"{self.sources.scripts.text} {self.settings.inputs} {self.build.environment}"
        return "build-dir" in settings or "SKBUILD_BUILD_DIR" in settings

    @property
    def strips(self) -> bool:
        """Whether binaries are stripped. MSVC keeps its debug information in files of its own."""
        return self.project.matrix.build.strip and self.build.platform.system != "windows"

    @cached_property
    def patches(self) -> list[tuple[Path, bytes]]:
        missing = [str(self.project.root / path) for path in self.build.patches if path not in self.sources.patches]
        if missing:
            raise UsageError(f"build.patches: {', '.join(missing)} does not exist")
        return [(self.project.root / path, self.sources.patches[path]) for path in self.build.patches]

    @cached_property
    def patch_digests(self) -> list[str]:
        return [hashlib.sha256(content).hexdigest() for _, content in self.patches]

    @cached_property
    def own_toolkit(self) -> Path | None:
        """The maintainer's toolkit, if it is on this machine and not in the container."""
        if self.build.toolkit_path is None:
            return None
        folder = (self.project.root / Path(self.build.toolkit_path).expanduser()).resolve()
        if self.container and (self.build.image or not folder.exists()):
            return None
        if not shutil.which("nvcc", path=folder / "bin"):
            raise CannotCheck(f"toolkit_path: {folder} has no bin/nvcc")
        return folder

    @cached_property
    def own_toolkit_identity(self) -> object:
        """A value that changes when the compilers of the maintainer's toolkit do."""
        folders = [self.own_toolkit / "bin", self.own_toolkit / "nvvm/bin"] if self.own_toolkit else []
        return _sizes_and_times(folders)

    @property
    def supplied(self) -> list[str]:
        """Projects that we provide, whatever the package's build requirements say of them."""
        return [*self.framework.distributions, *self.framework.build_only]

    @cached_property
    def requires(self) -> list[str]:
        wanted = list(self.build_system.get("requires", _LEGACY_REQUIRES))
        if self.uses_setuptools:  # without ninja, torch's helper compiles one file at a time
            wanted.append("ninja")
        if self.builder == "sysroot" and self.sources.scripts.cmake:
            wanted.append("cmake")  # an image has a recent one, and this machine may have an old one or none
        try:
            parsed = [Requirement(text) for text in [*wanted, *self.project.matrix.build.requires]]
        except InvalidRequirement as error:
            raise UsageError(f"{self.project.package_dir / 'pyproject.toml'}: build-system: {error}") from error
        return [str(each) for each in parsed if canonicalize_name(each.name) not in self.supplied]

    @property
    def passed(self) -> list[str]:
        """The names of the shell's variables that the project asks for."""
        names = set(named_variables([*self.project.matrix.build.environment_pass, *self.settings.passed]))
        if self.container:  # the engine's arguments may hold `--env NAME`
            names |= {argument.removeprefix("--env=") for argument in self.settings.create_args} & os.environ.keys()
        return sorted(names)

    @cached_property
    def shell(self) -> dict[str, str]:
        """The variables of this process that a build outside a container gets."""
        return build_variables(self.passed)

    @property
    def variables(self) -> dict[str, str]:
        return self.shell | self.build.environment

    def compiler_variables(self, toolkit: ToolkitFacts | None) -> dict[str, str]:
        return host_compiler.compiler_variables(self.build.platform, self.framework_file, toolkit, self.variables)

    @property
    def shell_inputs(self) -> dict[str, str]:
        """The shell's variables that the build gets, and that can change its wheel."""
        return named_variables(self.passed) if self.container else input_variables(self.passed)

    @cached_property
    def withheld(self) -> list[str]:
        """The build's own switches that are set in the shell, and not passed on."""
        scripts = "\n".join([*self.sources.all_scripts.values(), self.sources.commands, str(self.settings.inputs)])
        ours = self.framework.build_variables(self.build.archs)
        return withheld_switches(scripts, {*self.shell, *self.build.environment, *ours})

    @cached_property
    def digest(self) -> str:
        """A digest of all inputs. A wheel that was made for an equal digest can be used again."""
        return key_of(self.setup_digest, self.sources.digest)

    @cached_property
    def setup_digest(self) -> str:
        """A digest of every input except the sources that are not build scripts."""
        matrix = self.project.matrix
        compiler: object
        if self.container:
            compiler = [self.container.image_id, self.settings.create_args]
        elif self.builder == "sysroot":  # which of them it takes follows from the toolkit and the framework
            compiler = [sysroot.GCC_RELEASES, sysroot.GLIBC_MINOR, self.is_cross]
        else:
            variables = self.variables | self.compiler_variables(self.toolkit_facts)
            compiler = host_compiler.compiler_identity(self.build.platform, variables)
        library_paths = [self.project.package_dir / path for path in matrix.build.library_paths]
        return key_of(
            code_digest("build", "repair", "frameworks", "cuda", "wheel", "portable"),
            self.sources.scripts_digest,
            replace(self.build, cells=(), runner=()).to_dict(),
            [self.framework_identity, self.cell.requires, self.cell.gpu_requires],
            matrix.build.model_dump(exclude=NOT_AFFECTING_THE_WHEEL),
            [matrix.release.site_url, os.environ.get("SOURCE_DATE_EPOCH")],
            [self.builder, self.settings.inputs, compiler, self.shell_inputs],
            [_sizes_and_times(library_paths), self.patch_digests, self.own_toolkit_identity],
        )


def _sizes_and_times(folders: list[Path]) -> object:
    files = [file for folder in folders for file in sorted(folder.glob("*")) if file.is_file()]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def make_recipe(project: Project, build: Build, sources: Sources, builder: Builder, offline: bool) -> Recipe:
    cell = project.plan.cells_of(build)[0]
    if not cell.resolved:
        raise CannotCheck(f"{cell.variant} is unresolved: {cell.note}")
    settings = UserSettings()
    if builder != "host" or has_host_settings(sources.package_dir):
        shell = build_variables(project.matrix.build.environment_pass)
        settings = read_user_settings(sources.package_dir, build.target, shell, project.package_dir)
    notices = list(settings.notices)
    notices += [f"the submodule {path} is not checked out" for path in sources.missing_submodules]

    is_linux = build.platform.system == "linux"
    choice = choose_builder(builder, build, settings, offline)
    container = choice.container
    notices += choice.notices

    # On Linux `before-all` is written for a container, and may install packages as root.
    is_unsafe = project.matrix.build.before_all == "auto" and is_linux and not container
    if settings.before_all and is_unsafe:
        notices.append(
            "the cibuildwheel setting `before-all` is for a container, so it does not run on this machine; "
            "`build: {before_all: always}` runs it"
        )
    if is_unsafe or project.matrix.build.before_all not in ("auto", "always"):
        settings = replace(settings, before_all="")
    if build.system_packages and not container:
        notices.append(f"this machine must have its own {', '.join(build.system_packages)}: only a container gets them")
    recipe = Recipe(project, build, cell, sources, settings, choice.builder, container, tuple(notices))
    obstacle = _obstacle_to_cross_building(recipe) if recipe.is_cross else None
    if obstacle:
        raise CannotCheck(f"this package cannot be cross-built, since {obstacle}; build it on {build.os}")
    return recipe


def _obstacle_to_cross_building(recipe: Recipe) -> str | None:
    if recipe.imports_framework:
        return f"its build imports {recipe.framework.name}, whose wheel for {recipe.build.os} does not run here"
    if recipe.build.toolkit_path:
        return "`toolkit_path` names a toolkit, whose libraries are for one CPU"
    static = [name for name in recipe.project.matrix.build.cuda_libraries if name.endswith((STATIC, CULIBOS))]
    if static and recipe.build.toolkit:
        return f"{static[0]} is provisioned only for this machine's CPU"
    backend = recipe.build_system.get("build-backend")
    if backend in ("mesonpy", "maturin"):
        return f"its backend {backend} needs a description of the target, which opwheel gives only to CMake"
    return None
