"""Finds the GPU, and recognises the errors that mean that there is none."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import re
import sys
from collections.abc import Sequence

from opwheel.portable.gpus import arch_runs_on
from opwheel.smoke.probe.errors import CannotCheck
from opwheel.smoke.probe.steps import Task

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # from cuda.h
# How drivers, frameworks and packages say that there is no GPU. They have no exception class for it.
NO_GPU = re.compile(
    r"libcuda\.so|libnvidia-ml|nvcuda|NVIDIA driver|CUDA driver|0 active drivers|NO_DEVICE|NoDevice|InsufficientDriver"
    r"|\bno (usable |available |visible |nvidia |cuda[- ](capable |enabled )?)*(gpus?|devices?)\b"
    r"|\b(gpus?|cuda|cuda devices?) (is |are |was )?(required|unavailable|not (available|found|detected))"
    r"|\b(requires?|needs?) (an? )?(nvidia |cuda[- ](capable |enabled )?)*(gpu|device|cuda(?![ -]?\w))"
    r"|unknown backend:? '?(gpu|cuda)|cuda\.is_available\(\)",
    re.IGNORECASE,
)


def find_gpu(task: Task | None = None) -> dict[str, str]:
    """Start the driver, and describe the first GPU.

    On a fresh machine the driver makes its device files with nvidia-modprobe, which is setuid and so cannot do that
    in a user namespace. This must therefore run outside one, before anything else touches the driver.
    """
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        raise CannotCheck("there is no GPU: NVIDIA's driver is not installed") from None
    device, major, minor, cuda = (ctypes.c_int() for _ in range(4))
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    if status:
        raise CannotCheck(f"there is no usable GPU: the driver answers with error {status}")
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    driver.cuDriverGetVersion(ctypes.byref(cuda))
    title = name.value.decode(errors="replace")
    supported = f"CUDA {cuda.value // 1000}.{cuda.value % 1000 // 10}"
    release = ctypes.create_string_buffer(96)
    with contextlib.suppress(OSError):
        management = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        if management.nvmlInit_v2() == 0:
            management.nvmlSystemGetDriverVersion(release, len(release))
    version = f"{release.value.decode()} ({supported})" if release.value else supported
    return {"name": title, "capability": f"{major.value}.{minor.value}", "driver": version}


def refuse_other_gpu(gpu: dict[str, str], archs: Sequence[str], toolkit: str | None) -> None:
    sm = int(gpu["capability"].replace(".", ""))
    if not any(arch_runs_on(sm, arch, toolkit) for arch in archs):
        served = ", ".join(archs) or "no GPU"
        raise CannotCheck(f"the GPU is a {gpu['name']} ({gpu['capability']}); the wheel is for {served}")


def framework_sees_gpu(task: Task) -> bool:
    return bool(importlib.import_module(f"opwheel.frameworks.{task.options.framework}.probe_part").sees_gpu())
