"""Distributions as a loader meets them: installed files, some of which are binaries."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from packaging.requirements import Requirement

from opwheel.portable.libraries import is_library_name
from opwheel.wheel.binary import Binary


class Provider(ABC):
    name: str
    version: str
    fetch_size: int = 0  # what reading its binaries may cost, in bytes

    @cached_property
    def files(self) -> Collection[str]:
        """Its paths inside site-packages. What a wheel installs elsewhere keeps its name under `.data`."""
        return ()

    @cached_property
    def requirements(self) -> Sequence[Requirement]:
        return ()

    @abstractmethod
    def source(self, path: str) -> bytes:
        """Read one of its Python files. One that cannot be read counts as empty."""

    @abstractmethod
    def binary(self, path: str) -> Binary | None:
        """Read the file, if it is a binary for the target's CPU."""

    @cached_property
    def libraries(self) -> list[str]:
        """The files named like libraries. This needs no download."""
        return sorted(filter(is_library_name, self.files))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Image:
    """A file that a loader may map."""

    provider: Provider
    path: str

    @property
    def name(self) -> str:
        return basename(self.path)

    @property
    def binary(self) -> Binary | None:
        return self.provider.binary(self.path)
