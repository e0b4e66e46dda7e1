"""Provisions a CUDA toolkit from conda-forge, laid out as build systems expect of NVIDIA's installer."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from opwheel.cache import Store
from opwheel.cache.conda import can_install, conda_prefix
from opwheel.cuda.components import CULIBOS, LIBRARIES, STATIC, libraries_on
from opwheel.cuda.facts import known_toolkits
from opwheel.errors import CannotCheck
from opwheel.model.accelerator import cuda_major, cuda_order
from opwheel.model.platform import Platform, Python, Target
from opwheel.wheel import WheelArchive

OLDEST_PROVISIONED = "12.0"  # conda-forge has no compiler for earlier ones


@dataclass(frozen=True)
class Toolkit:
    version: str
    home: Path  # CUDA_HOME: holds bin/nvcc, include and the libraries
    nvcc: Path


def can_provision(version: str) -> bool:
    return cuda_order(version) >= cuda_order(OLDEST_PROVISIONED)


def provision_toolkit(
    store: Store,
    version: str,
    platform: Platform | None = None,
    libraries: Sequence[str] = (),
    headers: Sequence[str] = (),
) -> Toolkit:
    """Install nvcc, the runtime, CCCL, the driver's stub and `libraries`; of `headers`, leave the binaries out."""
    platform = platform or Platform.host()
    linked = libraries_on(platform, libraries)
    static = {name for name in linked if name.endswith(STATIC) or name == CULIBOS}
    shared = linked - static
    headers = [*headers, *(name.removesuffix(STATIC) for name in static - {CULIBOS})]
    specs = _specs(version, platform, [*libraries, *headers])
    left_out = {LIBRARIES[name].removesuffix("-dev") for name in headers if name not in shared}
    needed_by_libraries = {"cuda-nvrtc", "libnvjitlink"}
    left_out = left_out - needed_by_libraries if linked else left_out | needed_by_libraries
    # conda's own C++ runtime must stay out: linked by accident, it is too new for manylinux.
    only = "".join(f"(?!{name}$)" for name in sorted(left_out)) + "(cuda-|libcu|libnv|libnpp|nccl)"
    if platform.system == "windows":
        home = conda_prefix(store, "toolkits", specs, platform, only, arrange_for_windows, "2") / "Library"
        return Toolkit(version, home, home / "bin" / "nvcc.exe")

    def finish(prefix: Path) -> None:
        _arrange_for_linux(prefix)
        if static:
            _add_culibos(store, version, platform, prefix / "lib64")

    home = conda_prefix(store, "toolkits", specs, platform, only, finish, CULIBOS if static else "")
    return Toolkit(version, home, home / "bin" / "nvcc")


def toolkit_with(store: Store, cuda: str, platform: Platform, libraries: Sequence[str]) -> str | None:
    """Return the oldest toolkit that serves this CUDA and that the channel has with these libraries."""
    for version in dict.fromkeys([cuda, *known_toolkits()]):
        serves = cuda_major(version) == cuda_major(cuda) and cuda_order(version) >= cuda_order(cuda)
        if serves and can_install(store, _specs(version, platform, libraries), platform):
            return version
    return None


def _specs(version: str, platform: Platform, libraries: Sequence[str]) -> list[str]:
    packages = {"cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static"}
    packages |= {LIBRARIES[name] for name in libraries_on(platform, [*libraries, "driver"])}
    return [f"cuda-version {version}.*", *sorted(packages)]


def _add_culibos(store: Store, version: str, platform: Platform, folder: Path) -> None:
    """From CUDA 13 on, the runtime's package does not hold it, and NVIDIA has a wheel of it."""
    library = folder / f"lib{CULIBOS}.a"
    if library.exists():
        return
    wanted = Requirement(f"nvidia-cuda-culibos=={version}.*")
    wheel = store.find_wheel(wanted, Target(platform, Python.running()))
    if wheel is None:
        raise CannotCheck(f"static CUDA libraries need {wanted}, which the index does not have")
    with WheelArchive(store.fetch(wheel)) as archive:
        library.write_bytes(archive.read(f"nvidia/cu{cuda_major(version)}/lib/{library.name}"))


def _arrange_for_linux(prefix: Path) -> None:
    target = next(prefix.glob("targets/*"), None)
    if target is None:
        raise CannotCheck("conda-forge has no complete toolkit of this CUDA version; set `toolkit` to 12.0 or later")
    for name in ("include", "lib"):
        # cuDNN and NCCL install beside the toolkit rather than inside it.
        for stray in (prefix / name).glob("*"):
            if not stray.name.startswith("pkgconfig") and not (target / name / stray.name).is_symlink():
                _link(target / name / stray.name, stray)
    for header in (target / "include").iterdir():
        _link(prefix / "include" / header.name, header)
    _link(prefix / "lib64", target / "lib")
    # A library that is here by its headers alone is linked through its stub.
    for link in [*(target / "lib").glob("*.so"), *(prefix / "lib").glob("*.so")]:
        if not link.exists():
            link.unlink()
            stub = target / "lib" / "stubs" / link.name
            if stub.exists():
                _link(link, stub)


def _link(link: Path, destination: Path) -> None:
    """The link is relative, since a container sees the toolkit at another path."""
    if not os.path.lexists(link):
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(os.path.relpath(destination, link.parent))


def arrange_for_windows(prefix: Path) -> None:
    # conda keeps CCCL's headers apart, and counts on its activation to add them to INCLUDE.
    headers = prefix / "Library" / "include"
    if (headers / "targets" / "x64").is_dir():
        shutil.copytree(headers / "targets" / "x64", headers, dirs_exist_ok=True)
    libraries = prefix / "Library" / "lib"
    (libraries / "x64").mkdir(parents=True, exist_ok=True)
    for library in libraries.glob("*.lib"):
        if not (libraries / "x64" / library.name).exists():
            (libraries / "x64" / library.name).hardlink_to(library)
