"""Gives a job its compilers: the host's, the CUDA toolkit, ccache, and our launchers in front of them all."""

import subprocess
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath

from opwheel.build.builders.sysroot import add_sysroot
from opwheel.build.dependencies import NVCC_LAUNCHER
from opwheel.build.job import Job
from opwheel.build.toolchain.windows import END_OF_PATH
from opwheel.build.wrapper import launchers
from opwheel.build.wrapper.instructions import Instructions
from opwheel.cache import key_of
from opwheel.cache.ownership import KERNELS, OBJECTS
from opwheel.cuda import archs
from opwheel.own_code import code_digest
from opwheel.plan import PULL_REQUEST
from opwheel.plan.kernel_groups import compiles_kernels_on_linux, group_key, version_key

# Shorter than any real one, since gcc records a system header by the shorter of its paths.
_PYTHON_INCLUDE = "/tmp/pyinc"
_CCCL = "include/cccl"
_MIRROR_IN_IMAGE = PurePosixPath("/tmp/opwheel-cuda")
_AUDITED_IN_A_RELEASE = 0.05


def add_compilers(job: Job, instructions: Instructions) -> Instructions:
    """Returns the instructions with the compilers filled in."""
    build = job.recipe.build
    instructions = instructions._replace(
        framework_version=f"{build.framework} {build.framework_version} {build.cuda}",
        cache_version=code_digest("build/wrapper/kernel_cache"),
    )
    instructions = _add_ccache(job, instructions)
    instructions = _add_toolkit(job, instructions)
    if _shares_kernels(job):
        folder = job.share(job.context.store.cache.root / KERNELS, "kernels", writable=True)
        instructions = _add_release_audit(job, instructions._replace(kernel_store=str(folder)))
    if _is_windows(job):
        _add_windows_launchers(job, instructions)
    else:
        _add_launchers(job, instructions)
    sysroot = job.dependencies.sysroot
    if sysroot:
        instructions = add_sysroot(job, sysroot, instructions)
    if instructions.cuda_home:  # after the sysroot's, since a toolkit in a conda environment has a gcc beside it
        job.prepend("PATH", PurePath(instructions.cuda_home, "bin"))
    return instructions if sysroot else _add_host_compiler(job, instructions)


def _is_windows(job: Job) -> bool:
    return job.recipe.build.platform.system == "windows"


def _shares_kernels(job: Job) -> bool:
    is_wanted = job.recipe.project.matrix.build.share_kernels and not job.is_check
    return is_wanted and compiles_kernels_on_linux(job.recipe.build)


def _add_release_audit(job: Job, instructions: Instructions) -> Instructions:
    """One build of each framework version audits, so that the cost does not grow with the Pythons."""
    project, build = job.recipe.project, job.recipe.build
    is_release = project.matrix.release.audit and project.plan.profile != PULL_REQUEST
    # The link audits what its shards reused.
    if job.context.audit or not is_release or job.context.shard or job.recipe.sdist:
        return instructions
    group = [
        each for each in project.plan.builds if compiles_kernels_on_linux(each) and group_key(each) == group_key(build)
    ]
    pythons = [each.id for each in group if version_key(each) == version_key(build)]
    if build.id == pythons[0]:
        return instructions._replace(audit=_AUDITED_IN_A_RELEASE)
    # A group's first build may have had nothing to reuse, so the next Python audits the kernels that it takes.
    if pythons[:2] == [group[0].id, build.id]:
        return instructions._replace(audit=_AUDITED_IN_A_RELEASE, audits_objects=False)
    return instructions


def _add_ccache(job: Job, instructions: Instructions) -> Instructions:
    if job.has_empty_objects:  # which must not reach the cache of pip, or of a package's own launcher
        job.variables["PIP_NO_CACHE_DIR"] = "1"
    if job.is_check:
        job.variables["CCACHE_DISABLE"] = "1"
    # Also for a ccache that the package starts itself. These modes go by the files that were read last time.
    job.variables |= {"CCACHE_NODIRECT": "1", "CCACHE_NODEPEND": "1"}
    if job.dependencies.ccache is None:
        return instructions
    prefix = job.share(job.dependencies.ccache, "ccache")
    if _is_windows(job):
        program, for_nvcc = prefix / "Library/bin/ccache.exe", None  # nvcc's steps are only read on Linux
    else:
        program, for_nvcc = prefix / "bin/ccache", str(prefix / "bin" / NVCC_LAUNCHER.name)
    container, build = job.recipe.container, job.recipe.build
    compilers = [build.toolkit, job.recipe.own_toolkit_identity, container and container.image_id]
    if container:
        # Docker writes as root, and the user must still be able to prune.
        job.defaults |= {"OPWHEEL_PYTHON_INCLUDE": _PYTHON_INCLUDE, "CCACHE_UMASK": "000"}
    job.defaults |= {
        "CCACHE_DIR": str(job.share(job.context.store.cache.root / OBJECTS, "ccache-data", writable=True)),
        # Staging gives every file a new time, and build tools compile in folders with random names.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_IGNOREOPTIONS": "--threads=*",  # they vary with the free slots
        # nvcc is a small driver, which need not change when the compilers behind it do.
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_NAMESPACE": key_of(compilers, build.framework_version if _is_windows(job) else None),
    }
    return instructions._replace(ccache=str(program), nvcc_ccache=for_nvcc)


def _add_toolkit(job: Job, instructions: Instructions) -> Instructions:
    build = job.recipe.build
    if build.toolkit is None:
        return instructions
    real: PurePath
    if job.dependencies.toolkit is None:  # it is the image's
        real, home = job.project / (build.toolkit_path or ""), PurePath(_MIRROR_IN_IMAGE)
    else:
        real = job.share(job.dependencies.toolkit.home, "toolkit")
        home = real if _is_windows(job) else job.share(job.folder / "cuda", "cuda")
    nvcc = home / "bin" / ("nvcc.exe" if _is_windows(job) else "nvcc")
    job.variables |= {name: str(home) for name in ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")}
    job.variables |= {"CUDACXX": str(nvcc), "CUDAARCHS": archs.for_cmake(build.archs)}
    if _is_windows(job):
        job.library_paths.append(str(real / "bin"))
    else:
        job.library_paths.append(str(real / "lib64"))
        job.prepend("LIBRARY_PATH", real / "lib64" / "stubs")  # for -lcuda, as in NVIDIA's images
        toolkit = job.dependencies.toolkit
        if job.recipe.sources.scripts.cmake and toolkit and (toolkit.home / _CCCL).is_dir():
            # CUDA 13 moved these headers, and an older CMake does not tell the host compiler where to.
            job.defaults["CPLUS_INCLUDE_PATH"] = str(real / _CCCL)
        # Or torch's helper would put any ccache that it finds in front, in a mode that gives stale kernels.
        if " " not in str(nvcc):
            job.defaults["PYTORCH_NVCC"] = str(nvcc)
    return instructions._replace(toolkit_version=build.toolkit, toolkit=str(real), cuda_home=str(home))


def _add_launchers(job: Job, instructions: Instructions) -> None:
    launchers.write_script(job.state / "launch", launchers.script(instructions, job.program, is_compiler=False))
    launch = str(PurePath(instructions.state, "launch"))
    job.defaults |= {f"CMAKE_{language}_COMPILER_LAUNCHER": launch for language in ("C", "CXX", "CUDA")}
    job.defaults["CMAKE_EXPORT_COMPILE_COMMANDS"] = "1"  # which tells how many files there are
    # CMake takes the launcher, except for assembly, which only a check needs to see.
    if job.is_check or not job.recipe.uses_scikit_build_core:
        on_path = launchers.folder_on_path(instructions)
        (job.state / on_path.name).mkdir()
        job.prepend("PATH", on_path)
    if job.dependencies.toolkit and instructions.toolkit:
        script = launchers.script(instructions, job.program, is_compiler=True)
        launchers.mirror_toolkit(job.dependencies.toolkit.home, Path(instructions.toolkit), job.folder / "cuda", script)


def _add_windows_launchers(job: Job, instructions: Instructions) -> None:
    """A script cannot take an .exe's place, so only the calls of nvcc that take a launcher come to us."""
    if instructions.ccache:
        job.defaults |= {f"CMAKE_{language}_COMPILER_LAUNCHER": instructions.ccache for language in ("C", "CXX")}
    if instructions.toolkit:
        launcher = [instructions.python, "-IS", job.program, "compile"]
        job.defaults["CMAKE_CUDA_COMPILER_LAUNCHER"] = ";".join(launcher)
        # torch's helper pastes this into a command line unquoted.
        command = [*launcher, job.variables["CUDACXX"]]
        if not any(" " in word for word in command):
            job.defaults["PYTORCH_NVCC"] = subprocess.list2cmdline(command)


def _add_host_compiler(job: Job, instructions: Instructions) -> Instructions:
    recipe, facts = job.recipe, job.recipe.toolkit_facts
    gcc_max = recipe.gcc_max(job.dependencies.framework_site)
    if facts and gcc_max:
        facts = replace(facts, gcc_max=gcc_max)
    if not recipe.container:
        variables = recipe.compiler_variables(facts)
        if path := variables.pop("PATH", None):
            job.prefixes.setdefault("PATH", []).append(path)
        job.end_of_path = variables.pop(END_OF_PATH, "")
        job.defaults |= variables
    elif facts:
        # Where an older gcc is installed, if the image's is too new.
        job.prepend("PATH", PurePosixPath(f"/opt/rh/gcc-toolset-{facts.gcc_max}/root/usr/bin"))
        return instructions._replace(gcc_max=facts.gcc_max)
    return instructions
