"""NVIDIA's libraries: how they are named, and which of NVIDIA's wheels bring them."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwheel.model.accelerator import cuda_major
from opwheel.wheel.names import is_extension_name, is_library_name, is_named_like, stem

# Only the user's machine can supply these, so repair never bundles them.
DRIVER_LIBRARIES = {
    "linux": ("libcuda.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libnvoptix.so*"),
    "windows": ("nvcuda.dll", "nvml.dll", "nvcuvid.dll", "nvapi64.dll", "nvencodeapi64.dll", "nvoptix.dll"),
}
_PROJECTS = {
    **{name: f"nvidia-cuda-{name}" for name in ("cupti", "nvrtc", "runtime")},
    **{name: f"nvidia-{name}" for name in ("cublas", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse")},
    **{name: f"nvidia-{name}" for name in ("nccl", "npp", "nvjitlink", "nvjpeg")},
}
_FIRST_WITHOUT_SUFFIX = 13
_ALWAYS_SUFFIXED = ("cudnn", "nccl")
_NUMBERED_AS_CUDA = ("cublas", "cupti", "nvjitlink", "nvrtc", "runtime")
_NUMBERED_AS_ITS_MAJOR = ("npp", "nvjpeg")
RUNTIME_PROJECTS = "nvidia-cuda-runtime|cuda-toolkit"

_DRIVER = re.compile(r"cuda|nvcuda|nvml|nvidia-[\w-]+|nvcuvid|nvoptix|nvencodeapi(64)?|nvapi(64)?|cudadebugger")
_CUDA_LIBRARY = re.compile(r"cu(dart|blas|dnn|fft|file|pti|rand|solver|sparse)|nv(rtc|jitlink|jpeg|shmem)|nccl|npp")
_CUDART = re.compile(r"(?:libcudart[^/]*\.so\.|cudart64_)(\d\d)", re.IGNORECASE)


def is_driver(name: str) -> bool:
    """Whether the library belongs to NVIDIA's driver, which only the user's machine can supply."""
    return is_library_name(name) and not is_extension_name(name) and is_named_like(_DRIVER, name)


def is_cuda_library(name: str) -> bool:
    return bool(_CUDA_LIBRARY.match(stem(name)))


def cudart_major(name: str) -> str | None:
    return match[1] if (match := _CUDART.match(name)) else None


def required_cuda(requirements: Iterable[Requirement], projects: str = RUNTIME_PROJECTS) -> str | None:
    """The CUDA version that these requirements ask of NVIDIA's runtime wheels, or their lower bound."""
    for requirement in requirements:
        if match := re.fullmatch(rf"(?:{projects})(?:-cu(\d+))?", canonicalize_name(requirement.name)):
            for clause in requirement.specifier:
                if clause.operator in ("==", ">=", "~="):
                    return ".".join([*clause.version.replace("*", "0").split("."), "0"][:2])
            if match[1]:
                return f"{match[1]}.0"
    return None


def library_requirements(cuda: str, libraries: Iterable[str]) -> list[str]:
    """NVIDIA's wheels of the runtime, and of those of these libraries that have one."""
    major = cuda_major(cuda)
    requirements = []
    for library in ["runtime", *(name for name in libraries if name in _PROJECTS)]:
        has_suffix = int(major) < _FIRST_WITHOUT_SUFFIX or library in _ALWAYS_SUFFIXED
        project = f"{_PROJECTS[library]}-cu{major}" if has_suffix else _PROJECTS[library]
        if library in _NUMBERED_AS_CUDA:
            project += f">={cuda},=={major}.*"
        elif library in _NUMBERED_AS_ITS_MAJOR:
            project += f"=={major}.*"
        requirements.append(project)
    return requirements
