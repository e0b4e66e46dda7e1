"""Whether a wheel fits what is installed somewhere, and if not, why. Commands only put these reasons into words."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from packaging.version import Version

from opwheel.model.accelerator import CPU, cuda_major, cuda_order
from opwheel.model.platform import Target
from opwheel.model.serves import Serves, minor_of
from opwheel.model.tags import Release, admits_python, installs_on, is_for_platform, oldest_release
from opwheel.portable.gpus import arch_runs_on
from opwheel.portable.versions import admits_cuda, admits_version


@dataclass(frozen=True)
class Installation:
    """What is really there, as far as one wheel cares. It may match no cell: a nightly, or a vendor's build."""

    target: Target
    glibc: Release | None = None  # None off Linux, and on musl
    macos: Release | None = None
    framework_version: Version | None = None  # of the wheel's framework; None if that is not installed
    framework_cuda: str = CPU  # a version, or a major alone
    cxx11_abi: bool | None = None
    gpus: tuple[int, ...] = ()  # like 90
    driver_cuda: str | None = None  # the newest CUDA that the driver knows


class Misfit(Enum):
    PLATFORM = auto()
    PYTHON = auto()
    OLD_GLIBC = auto()
    OLD_MACOS = auto()
    NO_FRAMEWORK = auto()
    FRAMEWORK_VERSION = auto()
    CXX_ABI = auto()
    FAILED_HERE = auto()
    UNVERIFIED = auto()
    FRAMEWORK_CUDA = auto()
    OLD_DRIVER = auto()
    NO_KERNELS = auto()

    @property
    def spares_the_cpu(self) -> bool:
        """Only the wheel's kernels cannot be used."""
        return self in (Misfit.FRAMEWORK_CUDA, Misfit.OLD_DRIVER, Misfit.NO_KERNELS)


def fit(serves: Serves, installed: Installation) -> list[Misfit]:
    """Return each reason why it would not work there. A CPU wheel works beside any build of its framework."""
    if not is_for_platform(serves.tags, installed.target.platform):
        return [Misfit.PLATFORM, *_of_framework(serves, installed)]
    misfits = [*_of_system(serves, installed), *_of_framework(serves, installed)]
    minor = minor_of(installed.framework_version or serves.built_on)
    if not misfits and (str(installed.target.python), minor) in serves.failed_on:
        return [Misfit.FAILED_HERE]
    if not misfits and serves.verified_on and not _is_verified(serves, minor, installed.framework_cuda):
        return [Misfit.UNVERIFIED]
    return misfits


def _is_verified(serves: Serves, minor: str, cuda: str) -> bool:
    """A wheel from before opwheel serves only the framework's builds that it was verified with."""
    is_any_build = not (serves.has_cuda and serves.is_for_cuda_minors)
    return any(minor == its_minor and (is_any_build or cuda == its_cuda) for its_minor, its_cuda in serves.verified_on)


def leaves_gpu_idle(serves: Serves, installed: Installation) -> bool:
    """Whether a wheel that fits would not use a GPU that a CUDA wheel could use."""
    return not serves.has_cuda and (serves.framework is None or installed.framework_cuda != CPU)


def preference(serves: Serves, installed: Installation) -> tuple[object, ...]:
    """Return a sort key by which the better of one release's wheels is the greater."""
    has_framework, version = serves.framework is not None, installed.framework_version
    toolkit = cuda_order(serves.cudas[0])
    return (
        # With neither a framework nor a driver, nothing says that CUDA is wanted.
        serves.has_cuda == (has_framework or installed.driver_cuda is not None),
        (installed.framework_cuda if has_framework else installed.driver_cuda) in serves.cudas,
        version is not None and minor_of(version) in serves.checked_minors,
        serves.built_on,
        toolkit[:1] if installed.driver_cuda else (),  # the newest major that the driver takes
        [-number for number in toolkit],  # an older toolkit asks less of the runtime
        -(installed.target.rank(serves.tags) or 0),
    )


def has_kernels_for(serves: Serves, gpu: int) -> bool:
    return not serves.gpu_archs or any(arch_runs_on(gpu, arch, serves.cudas[0]) for arch in serves.gpu_archs)


def _of_system(serves: Serves, installed: Installation) -> Iterator[Misfit]:
    python = installed.target.python
    if not (installs_on(serves.tags, python) and admits_python(serves.requires_python, python)):
        yield Misfit.PYTHON
    if _is_older(installed.glibc, serves.oldest_glibc):
        yield Misfit.OLD_GLIBC
    if _is_older(installed.macos, oldest_release(serves.tags, "macosx")):
        yield Misfit.OLD_MACOS


def _is_older(present: Release | None, needed: Release | None) -> bool:
    return needed is not None and (present is None or present < needed)


def _of_framework(serves: Serves, installed: Installation) -> Iterator[Misfit]:
    if serves.framework is None:
        # With no framework to say which CUDA works here, the driver does.
        if installed.driver_cuda and cuda_order(cuda_major(installed.driver_cuda)) < cuda_order(serves.cudas[0])[:1]:
            yield Misfit.OLD_DRIVER
    elif installed.framework_version is None:
        yield Misfit.NO_FRAMEWORK
        return
    else:
        if not admits_version(serves.specifier, str(installed.framework_version)):
            yield Misfit.FRAMEWORK_VERSION
        elif None not in (serves.cxx11_abi, installed.cxx11_abi) and serves.cxx11_abi != installed.cxx11_abi:
            yield Misfit.CXX_ABI
        if serves.has_cuda and not admits_cuda(serves.cudas[0], installed.framework_cuda):
            yield Misfit.FRAMEWORK_CUDA
    if serves.has_cuda and installed.gpus and not any(has_kernels_for(serves, gpu) for gpu in installed.gpus):
        yield Misfit.NO_KERNELS
