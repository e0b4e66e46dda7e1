"""Sets a job up so that it sees the provisioned compiler and its sysroot, and not this machine's."""

import os
from pathlib import Path

from opwheel.build.job import Job
from opwheel.build.toolchain.sysroot import Sysroot
from opwheel.build.wrapper.hooks.hide_cuda import CMAKE_FILE
from opwheel.build.wrapper.instructions import Instructions
from opwheel.files import write_text

_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")


def add_sysroot(job: Job, sysroot: Sysroot, instructions: Instructions) -> Instructions:
    """Every build system finds the compiler on PATH, under the names that it tries first."""
    recipe, arch = job.recipe, job.recipe.build.platform.arch
    job.prepend("PATH", sysroot.tools)
    job.prepend("CMAKE_INCLUDE_PATH", sysroot.system / "usr/include")
    job.prepend("CMAKE_LIBRARY_PATH", sysroot.system / "usr/lib64")
    job.library_paths.append(str(sysroot.bundled))

    toolchain = job.state / "sysroot.cmake"
    write_text(toolchain, _cmake_toolchain(job))
    job.defaults |= {"CMAKE_TOOLCHAIN_FILE": str(toolchain), "PKG_CONFIG_LIBDIR": str(sysroot.system / "usr/lib64")}
    if recipe.uses_scikit_build_core and not recipe.chooses_build_folder:
        job.defaults["SKBUILD_BUILD_DIR"] = str(job.folder / "cmake")  # from where the sources have a fixed path

    links = {"framework": job.dependencies.framework_site, "python-headers": sysroot.python_headers}
    for name, folder in links.items():
        (job.folder / name).symlink_to(folder)
    return instructions._replace(
        sysroot_compiler=str(sysroot.tools / "g++"),
        links={str(folder): name for name, folder in links.items()},
        cross_arch=arch if recipe.is_cross else None,
    )


def _cmake_toolchain(job: Job) -> str:
    ignored = " ".join(f"[=[{prefix}]=]" for prefix in [*_SYSTEM_PREFIXES, *_prefixes_on_path(job)])
    lines = [
        "set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)",  # for a CMake before 3.23, which cannot ignore a prefix
        "set(CMAKE_FIND_USE_PACKAGE_REGISTRY OFF)",
        f"set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH {ignored})",
        f'include("${{CMAKE_CURRENT_LIST_DIR}}/{CMAKE_FILE}" OPTIONAL)',
    ]
    if job.recipe.is_cross:
        lines += ["set(CMAKE_SYSTEM_NAME Linux)", f"set(CMAKE_SYSTEM_PROCESSOR {job.recipe.build.platform.arch})"]
    return "\n".join([*lines, ""])


def _prefixes_on_path(job: Job) -> list[str]:
    """Lists where `find_package` would look because of PATH, as in a conda environment, unless the project asks to."""
    recipe = job.recipe
    folders = [Path(entry) for entry in os.get_exec_path() if entry.isprintable()]
    prefixes = {str(folder.parent if folder.name in ("bin", "sbin") else folder) for folder in folders}
    passed = [recipe.shell.get(name, "") for name in recipe.passed]
    settings = [*recipe.build.environment.values(), *passed, recipe.settings.environment, recipe.own_toolkit]
    named = " ".join(map(str, [*settings, recipe.settings.config_settings]))
    return sorted(prefix for prefix in prefixes if prefix.startswith("/") and prefix not in named)
