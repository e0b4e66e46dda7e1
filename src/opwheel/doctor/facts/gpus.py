"""The machine's driver and GPUs against the package's GPU code."""

import re
from collections.abc import Iterator

from opwheel.cuda import cuda_major, cuda_order
from opwheel.cuda.device_code import runs
from opwheel.cuda.devices import GpuMachine
from opwheel.portable.gpus import FIRST_CUDA_WITH_ZSTD
from opwheel.verify import Finding
from opwheel.verify.findings import Severity
from opwheel.verify.python.package import Package
from opwheel.verify.rules import gpu

GPU_CODES = ("driver-too-old", "gpu-not-supported", "no-driver")
_NAMED_FOR_GPUS = re.compile(r"(?i)gpu|cuda|cu\d+|(?<![a-z])(cu|hip)(?![a-z])|nccl|rocm")


def is_named_for_gpus(name: str) -> bool:
    return bool(_NAMED_FOR_GPUS.search(name))


def check(package: Package, machine: GpuMachine) -> Iterator[Finding]:
    support, label = gpu.support(package), package.contents.label
    if support is None:
        return
    if machine.driver is None or machine.driver_cuda is None:
        message = f"has GPU code, but this machine has {machine}, so only its CPU code can run"
        yield Finding("no-driver", "warning", label, message, "To use a GPU, install NVIDIA's driver and restart.")
        return
    major = gpu.cuda_major_of(package)
    if major and cuda_order(machine.driver_cuda) < cuda_order(major):
        message = f"is built with CUDA {major}, but driver {machine.driver} knows CUDA only up to {machine.driver_cuda}"
        newer = f"{support.driver} or later" if support.driver else f"one for CUDA {major}"
        remedy = f"Update the driver to {newer}, or install the build for CUDA {cuda_major(machine.driver_cuda)}."
        yield Finding("driver-too-old", "error", label, message, remedy)
        return

    codes = gpu.own_gpu_code(package.loadable)
    served = [device for device in machine.gpus if runs(codes, device.sm, toolkit=gpu.toolkit_of(package))]
    compiles_ptx = not support.ptx_cuda or cuda_order(machine.driver_cuda) >= cuda_order(support.ptx_cuda)
    unpacks_zstd = cuda_order(machine.driver_cuda) >= cuda_order(FIRST_CUDA_WITH_ZSTD)
    for device in dict.fromkeys(machine.gpus):
        if device not in served:
            has = ", ".join([*support.machine_code, *(f"{name} as PTX" for name in support.ptx)])
            remedy = f"Install a build for compute capability {device.capability}, or build the package here."
            severity: Severity = "warning" if served else "error"
            yield Finding("gpu-not-supported", severity, label, f"has no code for {device}; it has {has}", remedy)
        elif not unpacks_zstd and runs([code for code in codes if code.is_zstd], device.sm):
            message = f"has compressed code for {device}, which driver {machine.driver} is too old to unpack"
            remedy = f"Update the driver to one for CUDA {FIRST_CUDA_WITH_ZSTD} or later."
            yield Finding("driver-too-old", "error", label, message, remedy)
        elif not compiles_ptx and not runs(codes, device.sm, "sass"):
            message = f"runs on {device} only through PTX, which driver {machine.driver} is too old to compile"
            remedy = f"Update the driver to one for CUDA {support.ptx_cuda}."
            yield Finding("driver-too-old", "error", label, message, remedy)
