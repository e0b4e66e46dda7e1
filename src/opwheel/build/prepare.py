"""Prepares a job's folder: stages and patches the sources, sets the variables, and copies in the wrapper."""

import codecs
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path, PurePath

from opwheel.build.dependencies import Dependencies
from opwheel.build.job import CONTAINER_MOUNTS, BuildContext, Job
from opwheel.build.recipe import Recipe
from opwheel.build.sources import git
from opwheel.build.sources.file_access import host_mounts
from opwheel.build.toolchain import compilers
from opwheel.build.wrapper import call_log, launchers
from opwheel.build.wrapper.hooks.prepare import SUPPLIED
from opwheel.build.wrapper.hooks.startup import FRAMEWORK_PART
from opwheel.build.wrapper.instructions import Instructions
from opwheel.cache import key_of
from opwheel.cache.uv import index_variables, uv_program
from opwheel.cuda import GpuArch, archs
from opwheel.errors import CannotCheck, UsageError
from opwheel.files import with_unix_lines
from opwheel.formats import Build
from opwheel.matrix import fill_variable, name_values

_AUDITED_SHARE = 0.1
_SOURCE = Path(__file__).parents[1]
_RUNTIME_PACKAGE = "opwheel_runtime"
_CONTAINER_PYTHON = "/opt/python/cp39-cp39/bin/python"  # cibuildwheel needs it in every image


def prepare_job(
    recipe: Recipe, context: BuildContext, dependencies: Dependencies, folder: Path, is_check: bool = False
) -> Job:
    store, jobs = context.store, context.jobs
    job = Job(recipe, context, dependencies, folder, is_check)
    recipe.sources.stage(job.staged)
    apply_patches(recipe.patches, job.staged, recipe.sources.package)
    pyproject = job.staged / recipe.sources.package / "pyproject.toml"
    if pyproject.is_file() and pyproject.read_bytes().startswith(codecs.BOM_UTF8):  # no build tool reads past one
        pyproject.write_bytes(pyproject.read_bytes().removeprefix(codecs.BOM_UTF8))
    # Unbuffered, so that a script's lines come as it prints them, and in order with its compilers'.
    job.defaults |= {"MAX_JOBS": str(jobs), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs), "PYTHONUNBUFFERED": "1"}
    job.variables |= index_variables(store)
    site = _add_framework(job)
    instructions = _instructions(job, site)
    instructions = compilers.add_compilers(job, instructions)
    if recipe.build.platform.system != "windows":
        # So that the libraries which CMake links are on record too.
        launcher = job.defaults["CMAKE_CXX_COMPILER_LAUNCHER"]
        job.defaults |= {"CMAKE_C_LINKER_LAUNCHER": launcher, "CMAKE_CXX_LINKER_LAUNCHER": launcher}
    _add_runtime(job, instructions)
    for key, setting in recipe.settings.config_settings.items():
        listed = [setting] if isinstance(setting, str) else setting
        job.config_settings += [f"{key}={value}" for value in listed]
    if recipe.uses_setuptools:
        # A package that ships its library as data gets an `any` wheel, which cibuildwheel refuses before repair.
        job.config_settings.append(f"--build-option=--plat-name={recipe.build.platform.plain_tag}")
    package = job.project / recipe.sources.package
    job.library_paths += [str(package / path) for path in recipe.project.matrix.build.library_paths]
    values = placeholders(recipe.build, jobs, dependencies.cxx11_abi, dependencies.cxx_standard)
    job.variables |= {name: fill_variable(text, values) for name, text in recipe.build.environment.items()}
    _wrap_named_compiler(job)
    return job


def _wrap_named_compiler(job: Job) -> None:
    """Wraps a `CXX` that is named by its path, since torch has ninja call it past every launcher."""
    compiler = Path((job.recipe.shell | job.variables).get("CXX", ""))
    wrapper = job.state / "named-compiler" / compiler.name
    is_here = compiler.is_absolute() and compiler.is_file() and not job.recipe.container
    if is_here and job.recipe.uses_setuptools and (job.state / "launch").exists() and " " not in str(wrapper):
        wrapper.parent.mkdir()
        command = shlex.join([str(job.state / "launch"), str(compiler)])
        launchers.write_script(wrapper, f'#!/bin/sh\nexec {command} "$@"\n')
        job.variables["CXX"] = str(wrapper)


def _add_framework(job: Job) -> PurePath:
    build, framework, dependencies = job.recipe.build, job.recipe.framework, job.dependencies
    site = job.share(dependencies.framework_site, "framework")
    job.variables |= {
        "OPWHEEL_FRAMEWORK": framework.name,
        "OPWHEEL_FRAMEWORK_VERSION": build.framework_version,
        "OPWHEEL_FRAMEWORK_DIR": str(site / framework.folder),
        "OPWHEEL_CUDA": build.cuda,
        "OPWHEEL_CXX_STANDARD": str(dependencies.cxx_standard),
        **framework.build_variables(build.archs),
    }
    if dependencies.cxx11_abi is not None:
        job.variables["OPWHEEL_CXX11_ABI"] = str(int(dependencies.cxx11_abi))
    prefix = framework.cmake_prefix
    if prefix:
        job.prepend("CMAKE_PREFIX_PATH", site / prefix)
    return site


def _instructions(job: Job, site: PurePath) -> Instructions:
    """Returns the wrapper's instructions without the compilers, which `add_compilers` fills in."""
    recipe, build, cache = job.recipe, job.recipe.build, job.context.store.cache.root
    # A container's uv cache is its own, because Docker writes it as root.
    uv_cache = job.share(cache / ("uv-container" if recipe.container else "uv"), "uv-cache", writable=True)
    asked = job.share(cache / "backends", "backends", writable=True)
    settings = [build.to_dict(), recipe.settings.inputs, recipe.shell_inputs]
    asked_with = key_of(recipe.sources.scripts.text, settings, recipe.patch_digests)
    facts = recipe.toolkit_facts
    return Instructions(
        project=str(job.project),
        package=str(job.project / recipe.sources.package),
        state=str(job.share(job.state, "state", writable=True)),
        python=_CONTAINER_PYTHON if recipe.container else sys.executable,
        in_container=bool(recipe.container),
        is_check=job.is_check,
        jobs=job.context.jobs,
        uv=str(job.share(uv_program(), "bin/uv")),
        uv_cache=str(uv_cache),
        requires=recipe.requires,
        backend_memo=str(asked / asked_with),
        system_packages=list(build.system_packages),
        before=list(build.before),
        matrix_variables=list(build.environment),
        framework_site=str(site),
        # The headers of a stable interface take older standards too.
        cxx_floor=recipe.framework.cxx_floor(job.dependencies.framework_site) if build.abi != "stable" else None,
        gpu_targets=build.nvcc_targets,
        trim_archs=recipe.project.matrix.build.trim_archs,
        toolkit_targets=sorted(facts.sm_targets) if facts and facts.version == build.toolkit else None,
        chooses_cmake_archs=any("CUDA_ARCHITECTURES" in text for text in recipe.sources.scripts.all_texts),
        own_folders=_own_folders(job, cache),
        host_mounts=list(host_mounts(recipe)),
        sdist=str(job.share(recipe.sdist, "sdist")) if recipe.sdist else None,
        shard=list(job.context.shard) if job.context.shard else None,
        audit=_AUDITED_SHARE if job.context.audit and not job.is_check else 0,
    )


def _own_folders(job: Job, cache: Path) -> list[str]:
    if job.recipe.container:
        return [str(job.project), str(CONTAINER_MOUNTS)]
    python = [sysconfig.get_path("stdlib"), sysconfig.get_path("include")]
    return [str(folder) for folder in (job.folder, cache, job.recipe.own_toolkit, *python) if folder]


def _add_runtime(job: Job, instructions: Instructions) -> None:
    folder = job.folder / "runtime"
    package = folder / _RUNTIME_PACKAGE
    for part in ("build/wrapper", "portable"):  # with their bytecode, which spares each build from compiling them
        shutil.copytree(_SOURCE / part, package / part, ignore=shutil.ignore_patterns("*.pyc.*"))
    for parent in (package, package / "build"):
        (parent / "__init__.py").touch()
    hooks = job.recipe.framework.part("build_part")
    if hooks.exists():
        shutil.copy(hooks, package / "build/wrapper/hooks" / f"{FRAMEWORK_PART}.py")
    main = f"from {_RUNTIME_PACKAGE}.build.wrapper.main import main\n\nmain()\n"
    (folder / "__main__.py").write_text(main, encoding="ascii")
    (folder / SUPPLIED).write_text("\n".join(job.recipe.supplied), encoding="utf-8")
    instructions.write(folder)
    call_log.create(job.state)


def placeholders(build: Build, jobs: int, cxx11_abi: bool | None = None, cxx_standard: int = 17) -> dict[str, str]:
    return name_values(build.framework, build.framework_version, build.cuda) | {
        "python": build.python,
        "os": build.os,
        "toolkit": build.toolkit or "",
        "cuda_on": "1" if build.toolkit else "0",
        "cuda_off": "0" if build.toolkit else "1",
        "cuda_true": "TRUE" if build.toolkit else "FALSE",
        "archs": ";".join(build.gpu_archs),
        "archs_dotted": ";".join(str(GpuArch(arch.sm, arch.suffix)) for arch in build.archs),
        "archs_plain": ";".join(arch.target for arch in build.archs),
        "archs_cmake": archs.for_cmake(build.archs),
        "archs_nvcc": archs.for_nvcc(build.archs),
        "cxx11_abi": "0" if cxx11_abi is False else "1",
        "cxx_standard": str(cxx_standard),
        "jobs": str(jobs),
    }


def apply_patches(patches: Sequence[tuple[Path, bytes]], staged: Path, package: Path) -> None:
    """Applies each (path, content) pair to the folder `package` inside `staged`."""
    if patches and not shutil.which("git"):
        raise CannotCheck("build.patches are applied with git, which is not installed")
    for patch, content in patches:
        changed = _apply(patch, content, staged / package)
        if any((staged / folder / ".git").is_dir() for folder in (package, *package.parents)):
            for name in changed:  # or a version from git would say that the checkout is dirty
                git.run(staged / package, "update-index", "--assume-unchanged", "--", name)


def _apply(patch: Path, content: bytes, folder: Path) -> list[str]:
    """Returns the files that it changed."""
    content = content.rstrip(b"\r\n") + b"\n"
    # A checkout on Windows may give the patch other line endings than the sources have.
    as_unix = with_unix_lines(content)
    # Inside a repository, git would read paths from its top, and pass over those outside this folder in silence.
    command = [f"--git-dir={os.devnull}", "apply", "--ignore-whitespace", "--whitespace=nowarn"]
    complaints = []
    # Paths start with a/ and b/, with nothing, or with the folders of a repository around the package.
    for strip in (1, 0, 2, 3, 4):
        for text in dict.fromkeys([as_unix, content]):
            attempt = git.run(folder, *command, f"-p{strip}", "--numstat", "-z", "--apply", given=text)
            if attempt.returncode == 0 and attempt.stdout:
                return [os.fsdecode(row.split(b"\t")[-1]) for row in attempt.stdout.split(b"\0") if row]
            complaints.append(attempt.stderr.decode(errors="replace").strip())
    cause = "; ".join(line.removeprefix("error: ") for line in complaints[0].splitlines())
    if b"\0" in content:
        cause = "it is UTF-16, as PowerShell's `>` writes; make it with `git diff --output=FILE`"
    raise UsageError(f"build.patches: {patch} does not apply: {cause}")
