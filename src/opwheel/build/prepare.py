"""Runs in the build's own Python, in a container or not, and so imports nothing of opwheel.

It does what build isolation would, except that the framework is the cell's, whatever the package asks for.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def main() -> None:
    job = json.loads((HERE / "instructions.json").read_text(encoding="utf-8"))
    if job["shared_with_root"]:
        os.umask(0)
    if job["gcc_max"]:
        provide_gcc(job["gcc_max"])
    if python_include := os.environ.get("OPWHEEL_PYTHON_INCLUDE"):  # see nvcc_launcher.sh
        Path(python_include).symlink_to(sysconfig.get_path("include"))
    supplied = (HERE / "supplied.txt").read_text(encoding="utf-8").split()
    if strays := [name for name in supplied if is_installed(name)]:
        uv(job, "uninstall", *strays)
    # After site-packages, so that the build's own setuptools wins over one that the framework brings.
    link = Path(sysconfig.get_path("purelib"), "opwheel-framework.pth")
    link.write_text(f"import sys; sys.path.append({job['framework_site']!a})\n", encoding="ascii")

    tools = hashlib.sha256(repr([shutil.which(tool) for tool in ("cmake", "ninja")]).encode()).hexdigest()[:8]
    memo = Path(f"{job['backend_memo']}-{tools}")
    try:
        install(job, [*job["requires"], *json.loads(memo.read_bytes())])
    except (OSError, ValueError):
        install(job, job["requires"])
        if further := ask_backend(job["package"]):
            install(job, [*job["requires"], *further])
        memo.write_text(json.dumps(further), encoding="utf-8")


def ask_backend(package: str) -> list[str]:
    """The backend's own requirements. Asking runs setup.py, which may import the framework, so the answer is kept."""
    importlib.invalidate_caches()
    from build import BuildBackendException, ProjectBuilder

    try:
        return sorted(ProjectBuilder(package).get_requires_for_build("wheel"))
    except BuildBackendException as error:
        sys.exit(str(error))


def install(job: dict[str, Any], requirements: list[str]) -> None:
    # By its bare name, because uv splits this option's value at spaces.
    uv(job, "install", "--excludes", "supplied.txt", "build", *requirements)


def uv(job: dict[str, Any], action: str, *arguments: str) -> None:
    environment = {**os.environ, "UV_CACHE_DIR": job["uv_cache"], "UV_LINK_MODE": "copy"}
    command = [job["uv"], "pip", action, "--python", sys.executable, *arguments]
    if status := subprocess.call(command, env=environment, cwd=HERE):
        sys.exit(status)


def is_installed(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name, path=[sysconfig.get_path("purelib")]))


def provide_gcc(newest: int) -> None:
    if gcc_major() > newest and shutil.which("dnf"):
        subprocess.call(["dnf", "install", "--assumeyes", "--quiet", f"gcc-toolset-{newest}-gcc-c++"])
    if (found := gcc_major()) > newest:
        sys.exit(f"opwheel cannot go on: this toolkit takes gcc up to {newest}, and the image has {found}")


def gcc_major() -> int:
    return int(subprocess.check_output(["g++", "-dumpversion"]).split(b".")[0])


if __name__ == "__main__":
    main()
