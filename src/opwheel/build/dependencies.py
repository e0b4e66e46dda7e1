"""Fetches what a build needs into the cache, and notices a new release of one of its requirements."""

import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from opwheel import process
from opwheel.build.recipe import Recipe
from opwheel.build.toolchain.arm_toolkit import provision_arm_toolkit
from opwheel.build.toolchain.sysroot import Sysroot, provision_sysroot
from opwheel.build.wrapper.call_log import BuildTools
from opwheel.cache import Store, key_of
from opwheel.cache.conda import conda_prefix
from opwheel.cache.uv import find_python, run_uv, uv_install
from opwheel.cuda import Toolkit, provision_toolkit
from opwheel.files import write_text
from opwheel.formats.compilation import BuildRequirements
from opwheel.model.platform import Platform
from opwheel.net.http import Unreachable
from opwheel.redact import without_credentials
from opwheel.repair.providers import Providers, find_providers
from opwheel.tool_errors import tool_error

NVCC_LAUNCHER = Path(__file__).parent / "toolchain" / "nvcc_launcher.sh"


@dataclass(frozen=True)
class Dependencies:
    framework_site: Path  # laid out like site-packages
    cxx11_abi: bool | None
    cxx_standard: int
    toolkit: Toolkit | None  # None in a cpu build, and if the toolkit is inside the container
    ccache: Path | None  # its prefix
    providers: Providers
    sysroot: Sysroot | None


def fetch_dependencies(recipe: Recipe, store: Store, log: Path) -> Dependencies:
    """Fetches them side by side, since each mostly waits for the network."""
    cell, framework = recipe.cell, recipe.framework
    settings = recipe.project.matrix.build
    may_require = list(cell.gpu_requires)
    if recipe.build.toolkit:
        may_require += framework.cuda_requirements(cell.target, recipe.build.toolkit, settings.cuda_libraries)
    with ThreadPoolExecutor(3) as pool:
        toolkit = pool.submit(_toolkit, recipe, store)
        ccache = pool.submit(_ccache, recipe, store, log)
        providers = pool.submit(
            find_providers, store, framework, recipe.framework_file, cell.target, may_require, settings.bundle
        )
        site = _framework_site(recipe, store, log)
        abi, standard = framework.cxx11_abi(site), framework.cxx_standard(site)
        sysroot = provision_sysroot(store, cell.target, recipe.gcc_max(site)) if recipe.builder == "sysroot" else None
        cuda = toolkit.result()
        if cuda and sysroot and recipe.is_cross:
            cuda = provision_arm_toolkit(store, cuda, cell.target, sysroot.tools)
        return Dependencies(site, abi, standard, cuda, ccache.result(), providers.result(), sysroot)


def _framework_site(recipe: Recipe, store: Store, log: Path) -> Path:
    """Installs the framework as hard links into uv's cache, so that builds and smoke environments share one copy."""
    target, framework = recipe.build.target, recipe.framework_file
    if framework is None:
        return store.cache.folder("unpacked", "nothing", lambda folder: None)
    if recipe.imports_framework:
        kind, options, glibc = "installed", list(recipe.cell.requires), 28
    else:
        kind, options, glibc = "unpacked", ["--no-deps"], 40
    if recipe.container or recipe.is_cross:  # then this machine's glibc does not count; any does only for an import
        options.append(f"--python-platform={target.platform.arch}-manylinux_2_{glibc}")

    def install(folder: Path) -> None:
        place: process.Command = ["--python", find_python(store, target.python), "--target", folder]
        companions = recipe.cell.companions if kind == "installed" else ()
        finished = uv_install(store, *place, *map(store.fetch, [framework, *companions]), *options, log=log)
        if not finished.ok:
            raise tool_error(finished, f"installing {framework.filename}")

    key = key_of(framework.identity, target, options)
    existing = store.cache.existing_folder(kind, key)
    if existing:
        return existing
    if store.cache.is_damaged(kind, key):  # so are uv's files, which it would hand out again
        run_uv(store, "cache", "clean", log=log)
    return store.cache.folder(kind, key, install)


def _toolkit(recipe: Recipe, store: Store) -> Toolkit | None:
    if recipe.build.toolkit is None:
        return None
    if recipe.build.toolkit_path:
        home = recipe.own_toolkit
        return Toolkit(recipe.build.toolkit, home, home / "bin" / "nvcc") if home else None
    framework = recipe.framework
    uses_cmake_package = framework.cmake_pattern and re.search(framework.cmake_pattern, recipe.sources.scripts.text)
    uses_only_stable_abi = recipe.build.abi == "stable" and not recipe.imports_framework and not uses_cmake_package
    headers = () if uses_only_stable_abi else framework.cuda_headers
    settings = recipe.project.matrix.build
    # A library that comes by its headers alone is a stub, which must never be what repair bundles.
    libraries = list(settings.cuda_libraries)
    if settings.bundle:
        libraries += headers
    return provision_toolkit(store, recipe.build.toolkit, Platform.host(), libraries, headers)


def _ccache(recipe: Recipe, store: Store, log: Path) -> Path | None:
    try:
        return provide_ccache(store, Platform.host())
    except Unreachable as error:
        process.note(log, f"building without a compiler cache: {error}")
        return None


def provide_ccache(store: Store, platform: Platform) -> Path:
    """Returns the prefix of an installed ccache, with opwheel's launcher for nvcc added."""
    launcher = NVCC_LAUNCHER.read_text(encoding="utf-8")

    def add_launcher(prefix: Path) -> None:
        if platform.system == "windows":
            return
        write_text(prefix / "bin" / NVCC_LAUNCHER.name, launcher)
        (prefix / "bin" / NVCC_LAUNCHER.name).chmod(0o755)

    return conda_prefix(store, "tools", ["ccache >=4.10"], platform, finish=add_launcher, version=launcher)


def resolve_now(recipe: Recipe, store: Store, requirements: Sequence[str]) -> tuple[str, ...] | None:
    """Resolves requirements to exact versions. Returns None if the index cannot, without running a package's code."""
    from_index = [text for text in requirements if not Requirement(text).url]
    if not from_index:
        return ()
    if store.offline:
        return None
    with store.cache.scratch() as folder:
        write_text(folder / "asked.txt", "\n".join(from_index))
        write_text(folder / "supplied.txt", "\n".join(recipe.supplied))
        options = ["--quiet", "--no-build", "--no-header", "--no-annotate", f"--directory={folder}"]
        options += [f"--python={sys.executable}", f"--python-version={recipe.build.target.python.version}"]
        files = ["--excludes=supplied.txt", "--output-file=offered.txt", "asked.txt"]
        if not run_uv(store, "pip", "compile", *options, *files).ok:
            return None
        return tuple((folder / "offered.txt").read_text(encoding="utf-8").split())


def describe_requirements(
    recipe: Recipe, store: Store, tools: BuildTools | None, offered_before: tuple[str, ...] | None
) -> BuildRequirements:
    """Records what the build used. `offered_before` is how the recipe's own requirements resolved as it began."""
    if tools is None:
        return BuildRequirements()
    offered = offered_before
    if set(tools.asked) != set(recipe.requires) and offered_before is not None:
        has_moved = resolve_now(recipe, store, recipe.requires) not in (None, offered_before)
        offered = offered_before if has_moved else resolve_now(recipe, store, tools.asked)
    return BuildRequirements(
        asked=tuple(map(without_credentials, tools.asked)), used=dict(sorted(tools.versions.items())), offered=offered
    )


def new_releases(recipe: Recipe, store: Store, earlier: BuildRequirements) -> list[str]:
    if earlier.offered is None:
        return []
    now = resolve_now(recipe, store, earlier.asked) or ()
    return sorted(set(now) - set(earlier.offered))
