"""What a build needs from the cache: the framework, the toolkit, ccache and the providers' listings."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from opwheel import process
from opwheel.build.diagnosis import explain_failure
from opwheel.build.providers import Providers, find_providers
from opwheel.build.recipe import Recipe
from opwheel.cuda import Toolkit, provision_toolkit
from opwheel.store import Store, Unreachable, key_of
from opwheel.store.conda import conda_prefix
from opwheel.store.uv import find_python, run_uv

_MASQUERADES = ("cc", "c++", "gcc", "g++", "clang", "clang++")


@dataclass(frozen=True)
class Supplies:
    framework_site: Path  # laid out like site-packages
    cxx11_abi: bool | None
    cxx_standard: int
    toolkit: Toolkit | None
    ccache: Path | None  # its prefix
    providers: Providers


def gather_supplies(recipe: Recipe, store: Store, log: Path) -> Supplies:
    """All at once, since each mostly waits for the network."""
    cell, framework = recipe.cell, recipe.framework
    bundle = recipe.project.matrix.build.bundle
    with ThreadPoolExecutor(3) as pool:
        toolkit = pool.submit(_toolkit, recipe, store)
        ccache = pool.submit(_ccache, recipe, store, log)
        providers = pool.submit(
            find_providers, store, framework, recipe.framework_file, cell.target, cell.gpu_requires, bundle
        )
        site = _installed(recipe, store, log) if recipe.imports_framework else store.unpack(recipe.framework_file)
        abi, standard = framework.cxx11_abi(site), framework.cxx_standard(site)
        return Supplies(site, abi, standard, toolkit.result(), ccache.result(), providers.result())


def _installed(recipe: Recipe, store: Store, log: Path) -> Path:
    target = recipe.build.target
    platform = [f"--python-platform={target.platform.arch}-manylinux_2_28"] if recipe.container else []

    def install(folder: Path) -> None:
        wanted = [str(store.fetch(recipe.framework_file)), *recipe.cell.requires]
        python = find_python(store, target.python)
        finished = run_uv(store, "pip", "install", "--python", python, "--target", folder, *platform, *wanted, log=log)
        if not finished.ok:
            raise explain_failure(finished, f"installing {recipe.framework_file.filename}")

    return store.cache.folder("installed", key_of(recipe.framework_file.identity, target, platform), install)


def _toolkit(recipe: Recipe, store: Store) -> Toolkit | None:
    if recipe.build.toolkit is None:
        return None
    headers = () if recipe.build.abi == "stable" and not recipe.imports_framework else recipe.framework.cuda_headers
    settings = recipe.project.matrix.build
    # A library that comes by its headers alone is a stub, which must never be what repair bundles.
    libraries = [*settings.cuda_libraries, *(headers if settings.bundle else ())]
    return provision_toolkit(store, recipe.build.toolkit, recipe.build.platform, libraries, headers)


def _ccache(recipe: Recipe, store: Store, log: Path) -> Path | None:
    def add_masquerades(prefix: Path) -> None:
        """setuptools has no launcher setting, so ccache stands first on PATH under the compilers' names."""
        if sys.platform != "win32":
            (prefix / "masquerade").mkdir()
            for name in _MASQUERADES:
                (prefix / "masquerade" / name).symlink_to("../bin/ccache")

    try:
        return conda_prefix(store, "tools", ["ccache >=4.10"], recipe.build.platform, finish=add_masquerades)
    except Unreachable as error:
        process.note(log, f"building without a compiler cache: {error}")
        return None
