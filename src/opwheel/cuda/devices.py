"""This machine's NVIDIA driver and GPUs, as the driver's management library reports them."""

from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int  # 90 for compute capability 9.0

    @property
    def capability(self) -> str:
        return f"{self.sm // 10}.{self.sm % 10}"

    def __str__(self) -> str:
        return f"{self.name} ({self.capability})"


@dataclass(frozen=True)
class GpuMachine:
    driver: str | None = None  # like 580.65.06
    driver_cuda: str | None = None  # the newest CUDA that the driver knows, like 13.0
    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None  # why a driver that is installed does not answer

    def __str__(self) -> str:
        if self.driver is None:
            return f"an NVIDIA driver that does not work ({self.problem})" if self.problem else "no NVIDIA driver"
        return f"driver {self.driver}, {', '.join(dict.fromkeys(map(str, self.gpus))) or 'no GPU'}"


def describe_machine() -> GpuMachine:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return GpuMachine(problem=None if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND else str(error))
    try:
        gpus = []
        for number in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # a scheduler may deny us some of the GPUs
                handle = pynvml.nvmlDeviceGetHandleByIndex(number)
                major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                gpus.append(Gpu(_name_of(handle), major * 10 + minor))
        cuda = pynvml.nvmlSystemGetCudaDriverVersion()
        return GpuMachine(pynvml.nvmlSystemGetDriverVersion(), f"{cuda // 1000}.{cuda % 1000 // 10}", tuple(gpus))
    except pynvml.NVMLError as error:
        return GpuMachine(problem=str(error))
    finally:
        pynvml.nvmlShutdown()


def _name_of(handle: object) -> str:
    import pynvml

    try:
        return str(pynvml.nvmlDeviceGetName(handle))
    except UnicodeDecodeError:  # driver 555 under WSL gives bytes that are no text
        return "NVIDIA GPU"
