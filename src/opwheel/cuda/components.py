"""The libraries that a matrix can add to a toolkit, and conda-forge's packages of them."""

import re
from collections.abc import Iterable

from opwheel.model.platform import Platform

STATIC = "_static"  # ends the name of a static library, as it does in the toolkit
CULIBOS = "culibos"  # NVIDIA's static libraries need it

# The name that a matrix uses, and the package with that library's headers.
_SHARED = {
    "cublas": "libcublas-dev",
    "cudnn": "libcudnn-dev",
    "cufft": "libcufft-dev",
    "cufile": "libcufile-dev",
    "cupti": "cuda-cupti-dev",
    "curand": "libcurand-dev",
    "cusolver": "libcusolver-dev",
    "cusparse": "libcusparse-dev",
    "driver": "cuda-driver-dev",
    "nccl": "nccl",
    "npp": "libnpp-dev",
    "nvjitlink": "libnvjitlink-dev",
    "nvjpeg": "libnvjpeg-dev",
    "nvml": "cuda-nvml-dev",
    "nvrtc": "cuda-nvrtc-dev",
    "nvtx": "cuda-nvtx-dev",
    "profiler": "cuda-profiler-api",
}
_WITH_STATIC = [name for name in _SHARED if name not in ("cudnn", "driver", "nccl", "nvml", "nvtx", "profiler")]
LIBRARIES = {
    **_SHARED,
    **{name + STATIC: _SHARED[name].replace("-dev", "-static") for name in _WITH_STATIC},
    CULIBOS: "cuda-cudart-static",  # up to CUDA 12
}
_LINKED_BY = {"cusolver_static": ("cublas_static", "cusparse_static")}
# The driver's import library comes with the runtime there, and NVIDIA makes none of the others for Windows.
_NOT_ON_WINDOWS = ("driver", "cufile", "nccl", CULIBOS)
_STATIC_ON_WINDOWS = ("nvjitlink_static", "nvrtc_static")
# Headers and link names that do not start with their library's name.
_OTHER_NAMES = {"cuda_profiler_api": "profiler", "nvtoolsext": "nvtx", "nvidia-ml": "nvml", CULIBOS: CULIBOS}


def library_with(file: str) -> str | None:
    """The library that has this header or link name, like `curand` for curand_kernel.h."""
    name = file.lower().removeprefix("lib")
    by_start = {library: library for library in _SHARED if library not in ("driver", "profiler")} | _OTHER_NAMES
    library = next((library for start, library in by_start.items() if name.startswith(start)), None)
    is_static = library in _WITH_STATIC and re.search(rf"{STATIC}(_nocallback)?(\.a)?$", name)
    return f"{library}{STATIC}" if is_static else library


def libraries_on(platform: Platform, libraries: Iterable[str]) -> set[str]:
    """Return what these libraries come to on a platform, since one list in a matrix serves every OS."""
    if platform.system != "windows":
        return {each for name in libraries for each in (name, *_LINKED_BY.get(name, ()))}
    names = {name if name in _STATIC_ON_WINDOWS else name.removesuffix(STATIC) for name in libraries}
    return names.difference(_NOT_ON_WINDOWS)
