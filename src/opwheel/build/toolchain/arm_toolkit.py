"""Makes a CUDA toolkit that runs on x86 and builds for Arm.

The compilers and the headers are the same for both. The runtime comes from NVIDIA's wheel for Arm, and every other
library is a stub, which is enough to link.
"""

import re
import shutil
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement

from opwheel.build.toolchain.link_stubs import read_exports, read_soname, write_stub
from opwheel.cache import Store, key_of
from opwheel.cuda import Toolkit, cuda_major, cuda_order
from opwheel.cuda.libraries import library_requirements
from opwheel.errors import CannotCheck
from opwheel.model.platform import Target
from opwheel.wheel import WheelRef

_FIRST_WITH_STATIC_RUNTIME = "12.9"  # earlier wheels lack it, and it serves the code of any earlier CUDA 12
_LIBRARY = re.compile(r"lib[\w.-]+\.(a|so[.\d]*)")


def provision_arm_toolkit(store: Store, native: Toolkit, target: Target, tools: Path) -> Toolkit:
    """Derives it from this machine's toolkit. `tools` is the folder of the cross-compiler."""
    with_static_runtime = max(native.version, _FIRST_WITH_STATIC_RUNTIME, key=cuda_order)
    shared, static = (_runtime_wheel(store, version, target) for version in (native.version, with_static_runtime))

    def leave_out(folder: str, names: list[str]) -> list[str]:
        is_the_compilers = "nvvm" in Path(folder).relative_to(native.home).parts
        return [] if is_the_compilers else list(filter(_LIBRARY.fullmatch, names))

    def fill(home: Path) -> None:
        shutil.copytree(native.home, home, symlinks=True, ignore=leave_out, dirs_exist_ok=True)
        (only_target,) = (home / "targets").iterdir()
        only_target.with_name("sbsa-linux").symlink_to(only_target.name)  # where nvcc and CMake look for Arm's files
        # A stub has only its link name, so repair never finds it under its SONAME, and never bundles it.
        for library in [*native.home.glob("lib64/*.so"), *native.home.glob("lib64/stubs/*.so")]:
            stub = home / library.relative_to(native.home)
            write_stub(stub, read_soname(library, tools), read_exports(library, tools), tools)
        _extract(store.fetch(static), ".a", home / "lib64")
        _extract(store.fetch(shared), f".so.{cuda_major(native.version)}", home / "lib64")

    home = store.cache.folder("toolkits", key_of(native.home.name, shared.identity, static.identity), fill)
    return Toolkit(native.version, home, home / "bin" / "nvcc")


def _runtime_wheel(store: Store, version: str, target: Target) -> WheelRef:
    project = Requirement(library_requirements(version, ())[0]).name
    wheel = store.find_wheel(Requirement(f"{project}=={version}.*"), target)
    if wheel is None:
        raise CannotCheck(f"cross-building needs {project} {version} for {target.platform.name}, and no index has it")
    return wheel


def _extract(wheel: Path, suffix: str, folder: Path) -> None:
    with ZipFile(wheel) as archive:
        for member in archive.namelist():
            if member.endswith(suffix):
                (folder / Path(member).name).write_bytes(archive.read(member))
