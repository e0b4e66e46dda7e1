"""Inside a step: finds the GPU, and counts the kernels that are launched on it."""

from __future__ import annotations

import contextlib
import ctypes
import re
import sys
from collections import Counter
from typing import Any

from opwheel.runtime.probe.machine import site_folders
from opwheel.runtime.probe.steps import Report

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
# From cupti_callbacks.h and cupti_driver_cbid.h: cuLaunchKernel, cuLaunchCooperativeKernel and cuLaunchKernelEx,
# each also for per-thread streams.
DRIVER_DOMAIN, ON_ENTRY = 1, 0
LAUNCH_CALLBACKS = (307, 442, 477, 478, 652, 653)
# How drivers, frameworks and packages say that there is no GPU. They have no exception class for it.
NO_GPU = re.compile(
    r"libcuda\.so|libnvidia-ml|nvcuda|NVIDIA driver|CUDA driver|0 active drivers|NO_DEVICE|NoDevice|InsufficientDriver"
    r"|\bno (usable |available |visible |nvidia |cuda[- ](capable |enabled )?)*(gpus?|devices?)\b"
    r"|\b(gpus?|cuda|cuda devices?) (is |are |was )?(required|unavailable|not (available|found|detected))"
    r"|\b(requires?|needs?) (an? )?(nvidia |cuda[- ](capable |enabled )?)*(gpu|device|cuda(?![ -]?\w))"
    r"|unknown backend:? '?(gpu|cuda)|cuda\.is_available\(\)",
    re.IGNORECASE,
)


class CallbackData(ctypes.Structure):
    """The start of CUpti_CallbackData."""

    _fields_ = (
        ("site", ctypes.c_int),
        ("function", ctypes.c_char_p),
        ("parameters", ctypes.c_void_p),
        ("result", ctypes.POINTER(ctypes.c_int)),
        ("symbol", ctypes.c_char_p),
    )


def find_gpu(task: Report) -> Report:
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return {"problem": "there is no GPU: NVIDIA's driver is not installed"}
    device, major, minor, cuda = (ctypes.c_int() for _ in range(4))
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return {"problem": f"there is no usable GPU: the driver answers with error {status}"}
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
    driver.cuDriverGetVersion(ctypes.byref(cuda))
    title = name.value.decode(errors="replace")
    supported = f"CUDA {cuda.value // 1000}.{cuda.value % 1000 // 10}"
    if not globals()[f"{task['framework']}_sees_gpu"]():
        return {"problem": f"{task['framework']} cannot use the {title}, whose driver has {supported}"}
    release = ctypes.create_string_buffer(96)
    with contextlib.suppress(OSError):
        management = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        if management.nvmlInit_v2() == 0:
            management.nvmlSystemGetDriverVersion(release, len(release))
    version = f"{release.value.decode()} ({supported})" if release.value else supported
    return {"gpu": {"name": title, "capability": f"{major.value}.{minor.value}", "driver": version}}


class LaunchCounter:
    """Counts launches by kernel, through CUPTI's callbacks, which need no privileges."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        arguments = (ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(CallbackData))
        self.callback = ctypes.CFUNCTYPE(None, *arguments)(self.on_launch)
        self.subscriber = ctypes.c_void_p()

    def start(self, cuda_major: str) -> str | None:
        """Why launches cannot be observed, if they cannot."""
        patterns = ("nvidia/*/lib/libcupti.so.*", "*/lib/cupti64_*.dll", "nvidia/*/bin/**/cupti64_*.dll")
        paths = [str(path) for top in site_folders() for pattern in patterns for path in top.glob(pattern)]
        fitting = [path for path in paths if path.endswith((f".so.{cuda_major}", ".dll"))]
        try:
            self.cupti = ctypes.CDLL([*fitting, *paths, f"libcupti.so.{cuda_major}"][0])
        except OSError:
            return "the environment has no CUPTI"
        if status := self.cupti.cuptiSubscribe(ctypes.byref(self.subscriber), self.callback, None):
            return f"CUPTI answers with error {status}"
        for callback in LAUNCH_CALLBACKS:
            if status := self.cupti.cuptiEnableCallback(1, self.subscriber, DRIVER_DOMAIN, callback):
                self.stop()
                return f"CUPTI answers with error {status}"
        return None

    def stop(self) -> dict[str, int]:
        """A call back into a Python that is shutting down would crash."""
        self.cupti.cuptiUnsubscribe(self.subscriber)
        return dict(+self.counts)

    def on_launch(self, user_data: int, domain: int, callback: int, pointer: Any) -> None:
        data = pointer.contents
        kernel = (data.symbol or b"").decode(errors="replace")
        if data.site == ON_ENTRY:
            self.counts[kernel] += 1
        elif data.result and data.result[0]:  # the driver has refused it
            self.counts[kernel] -= 1


def try_counting(task: Report) -> Report:
    """In a process of its own first, so that a crash inside CUPTI is never taken for the wheel's."""
    counter = LaunchCounter()
    problem = counter.start(task["cuda_major"])
    if problem is None:
        counter.stop()
    return {"problem": problem}
