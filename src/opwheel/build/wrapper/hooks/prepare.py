"""Sets up a build's Python as build isolation would, except that the framework is the cell's."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from ....portable.environment import git_variables
from .. import call_log, launchers
from ..instructions import FOLDER, Instructions, give_up
from ..kernel_cache import nvcc_shim
from ..kernel_cache.inputs import PYTHON_HEADERS
from . import cmake_archs, hide_cuda, system

SUPPLIED = "supplied.txt"  # the projects that must not be installed


def run(arguments: list[str]) -> None:
    job = Instructions.read()
    if job.in_container:
        os.umask(0)  # Docker writes as root, and the user must still be able to remove it
        Path(job.state, "made-in-the-container").touch()  # whose owner tells opwheel if that is so
    _provide_compilers(job)
    supplied = (FOLDER / SUPPLIED).read_text(encoding="utf-8").split()
    strays = [name for name in supplied if _is_installed(name)]
    if strays:
        _uv(job, "uninstall", *strays)
    # `-S` keeps our launchers from running this.
    start = f"import sys; sys.path.append({str(FOLDER)!a}); from {__package__} import startup; startup.start()\n"
    Path(sysconfig.get_path("purelib"), "opwheel.pth").write_text(start, encoding="ascii")

    tools = hashlib.sha256(repr([shutil.which(tool) for tool in ("cmake", "ninja")]).encode()).hexdigest()[:8]
    memo = Path(f"{job.backend_memo}-{tools}")
    remembered = _read_memo(memo)
    _install(job, [*job.requires, *(remembered or ())])
    for command in job.before:
        _run_before(job, command)
    if job.sdist:
        _replace_sources(job, job.sdist)
    # The history is staged only for a build that asks git, and such a build may take its version from the answer.
    for name in changed_files(Path(job.project)):
        call_log.append(Path(job.state), call_log.ChangedFile(name))
    further = remembered
    if further is None:
        further = _ask_backend(job)
        if further:
            _install(job, [*job.requires, *further])
        memo.write_text(json.dumps(further), encoding="utf-8")
    installed = importlib.metadata.distributions(path=[sysconfig.get_path("purelib")])
    versions = {each.metadata["Name"]: each.version for each in installed}
    call_log.append(Path(job.state), call_log.BuildTools([*job.requires, *further], versions))
    call_log.set_recording(Path(job.state), True)


def _provide_compilers(job: Instructions) -> None:
    if job.gcc_max:
        system.provide_gcc(job.gcc_max)
    python_include = os.environ.get("OPWHEEL_PYTHON_INCLUDE")  # see nvcc_launcher.sh
    if python_include:
        Path(python_include).symlink_to(sysconfig.get_path("include"))
    if job.toolkit and os.name != "nt":
        Path(job.state, PYTHON_HEADERS).symlink_to(sysconfig.get_path("include"))
    script = launchers.script(job, str(FOLDER), is_compiler=True)
    if launchers.folder_on_path(job).is_dir():
        launchers.shadow_compilers(job, script)
    if job.toolkit and job.cuda_home:
        _check_toolkit(Path(job.toolkit), job.toolkit_version)
        cmake_archs.give_cmake_our_archs()  # for a build requirement that is compiled from its sdist
        if job.kernel_store:
            nvcc_shim.install(job, Path(job.toolkit))
        if not Path(job.cuda_home).exists():  # the toolkit is the image's, so only we can see it
            launchers.mirror_toolkit(Path(job.toolkit), Path(job.toolkit), Path(job.cuda_home), script)
    else:
        hide_cuda.hide_cuda(os.environ, Path(job.state), keep=job.matrix_variables)


def _check_toolkit(toolkit: Path, planned: str | None) -> None:
    nvcc = shutil.which("nvcc", path=toolkit / "bin")
    if nvcc is None:
        give_up(f"toolkit_path: {toolkit} has no bin/nvcc")
    said = subprocess.run([nvcc, "--version"], capture_output=True, text=True, errors="replace").stdout
    release = re.search(r"release (\d+\.\d+)", said)
    if not release:
        give_up(f"toolkit_path: {nvcc} does not tell its version")
    if release[1] != planned:
        give_up(
            f"toolkit_path: {toolkit} is CUDA {release[1]}, and this build is planned with {planned}; "
            "name another folder, or set `toolkit` in an override for these cells"
        )


def _run_before(job: Instructions, command: str) -> None:
    print(f"build.before: {command}", flush=True)
    status = subprocess.call(command, shell=True, cwd=job.package)
    if status:
        sys.exit(f"error: the command `{command}` of build.before ended with exit code {status}")


def _replace_sources(job: Instructions, sdist: str) -> None:
    """At the same path, so that the compiler cache serves it, and with nothing else of the project around it."""
    for entry in Path(job.project).iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    shutil.copytree(sdist, job.package, dirs_exist_ok=True)


def changed_files(checkout: Path) -> list[str]:
    """Lists the tracked files that differ from the commit, if this folder is a checkout."""
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return []
    command = ["git", "-c", "safe.directory=*", "diff", "--name-only", "-z", "HEAD"]
    listed = subprocess.run(command, cwd=checkout, env=git_variables(), capture_output=True).stdout
    return [name for name in os.fsdecode(listed).split("\0") if name]


def _read_memo(memo: Path) -> list[str] | None:
    try:
        return list(json.loads(memo.read_bytes()))
    except (OSError, ValueError):
        return None


def _ask_backend(job: Instructions) -> list[str]:
    """The backend's own requirements. Asking runs setup.py, which may import the framework, so the answer is kept."""
    importlib.invalidate_caches()
    from build import BuildBackendException, ProjectBuilder

    call_log.set_recording(Path(job.state), True)  # some compile as soon as they are read
    try:
        return sorted(ProjectBuilder(job.package).get_requires_for_build("wheel"))
    except BuildBackendException as error:
        # A backend that cannot be imported has printed nothing.
        sys.exit(f"{getattr(error.exception, 'traceback', '')}{error}")
    finally:
        call_log.set_recording(Path(job.state), False)


def _install(job: Instructions, requirements: list[str]) -> None:
    # By its bare name, because uv splits this option's value at spaces.
    _uv(job, "install", "--excludes", SUPPLIED, "build", *requirements)


def _uv(job: Instructions, action: str, *arguments: str) -> None:
    environment = {**os.environ, "UV_CACHE_DIR": job.uv_cache, "UV_LINK_MODE": "copy"}
    status = subprocess.call(
        [job.uv, "pip", action, "--python", sys.executable, *arguments], env=environment, cwd=FOLDER
    )
    if status:
        sys.exit(status)


def _is_installed(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name, path=[sysconfig.get_path("purelib")]))
