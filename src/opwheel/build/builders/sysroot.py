"""Sets a job up so that it sees the provisioned compiler and its sysroot, and not this machine's."""

from opwheel.build.job import Job
from opwheel.build.toolchain.sysroot import Sysroot
from opwheel.build.wrapper.hooks.hide_cuda import CMAKE_FILE
from opwheel.build.wrapper.instructions import Instructions
from opwheel.files import write_text

# The first line is for a CMake before 3.23, which does not know the second.
_TOOLCHAIN = f"""\
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH / /usr /usr/local)
include("${{CMAKE_CURRENT_LIST_DIR}}/{CMAKE_FILE}" OPTIONAL)
"""
_CROSS_TOOLCHAIN = "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR {})\n"


def add_sysroot(job: Job, sysroot: Sysroot, instructions: Instructions) -> Instructions:
    """Every build system finds the compiler on PATH, under the names that it tries first."""
    recipe, arch = job.recipe, job.recipe.build.platform.arch
    job.prepend("PATH", sysroot.tools)
    job.prepend("CMAKE_INCLUDE_PATH", sysroot.system / "usr/include")
    job.prepend("CMAKE_LIBRARY_PATH", sysroot.system / "usr/lib64")
    job.library_paths.append(str(sysroot.bundled))

    toolchain = job.state / "sysroot.cmake"
    write_text(toolchain, _TOOLCHAIN + (_CROSS_TOOLCHAIN.format(arch) if recipe.is_cross else ""))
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
