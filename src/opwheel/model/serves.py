"""What a wheel was made for, whether its build record, a manifest or a run's listing says so."""

from dataclasses import dataclass

from packaging.tags import Tag
from packaging.version import Version

from opwheel.model.accelerator import CPU
from opwheel.model.tags import Release, oldest_release


@dataclass(frozen=True)
class Serves:
    tags: frozenset[Tag]
    requires_python: str | None
    framework: str | None  # None: the wheel needs none
    built_on: Version  # the oldest framework release that it serves
    specifier: str  # and all of them, like ==2.14.* or >=2.11
    cudas: tuple[str, ...]  # cpu, or the CUDA versions that it was made for, oldest first
    gpu_archs: tuple[str, ...] = ()  # empty if unknown
    cxx11_abi: bool | None = None  # None: unknown, or there is only one
    is_for_cuda_minors: bool = False  # its framework has a build for each minor, and it was checked on those alone
    checked_minors: tuple[str, ...] = ()  # of the framework; empty if unknown
    failed_on: tuple[tuple[str, str], ...] = ()  # the Pythons and framework minors where a check found it at fault
    # Of a wheel from before opwheel, which promises nothing else: the framework minors and CUDAs where it links.
    verified_on: tuple[tuple[str, str], ...] = ()
    glibc_minor: int | None = None  # that such a wheel's binaries need

    @property
    def oldest_glibc(self) -> Release | None:
        promised = oldest_release(self.tags, "manylinux")
        return (2, self.glibc_minor) if promised is None and self.glibc_minor else promised

    @property
    def has_cuda(self) -> bool:
        return CPU not in self.cudas


ONLY_VERIFIED = "is from before opwheel: it finds every library and symbol that it needs, but opwheel has never run it"


def minor_of(version: Version) -> str:
    return f"{version.major}.{version.minor}"
