"""Chooses the builder of one build, and says which of its settings that builder cannot follow."""

import re
import shutil
from dataclasses import dataclass
from typing import Literal

from opwheel.build.builders.cibuildwheel_settings import UserSettings
from opwheel.build.builders.container_engine import Container, find_container
from opwheel.errors import CannotCheck
from opwheel.formats import Build
from opwheel.model.platform import PLATFORMS, Platform

Builder = Literal["auto", "cibuildwheel", "sysroot", "host"]

_STOCK_IMAGE = re.compile(r"(.+/pypa/)?manylinux_2_28(_x86_64|_aarch64)?([:@].+)?")


@dataclass(frozen=True)
class Choice:
    builder: Literal["cibuildwheel", "sysroot", "host"]
    container: Container | None = None
    notices: tuple[str, ...] = ()


def cross_builds(asked: Builder, platform: Platform) -> bool:
    """Tells whether this machine can build for that platform, though it is another."""
    is_arm_on_x86 = (platform, Platform.host()) == (PLATFORMS["linux-aarch64"], PLATFORMS["linux-x86_64"])
    return is_arm_on_x86 and asked in ("auto", "sysroot")


def choose_builder(asked: Builder, build: Build, settings: UserSettings, offline: bool) -> Choice:
    if asked == "host":
        return Choice("host")
    if build.platform.system != "linux":
        return Choice("cibuildwheel")
    needs = _needs_a_container(build)
    if asked == "sysroot" or cross_builds(asked, build.platform):
        if needs:
            raise CannotCheck(f"the sysroot builder cannot follow {needs}; use cibuildwheel on {build.os}")
        return Choice("sysroot", notices=_unused_image(build, settings))
    try:
        container = find_container(settings.engines, build.image or settings.image, build.platform.arch, offline)
    except CannotCheck as error:
        if asked == "cibuildwheel":
            raise CannotCheck(f"cibuildwheel needs a container, but {error}") from error
        if needs:
            notice = f"using the host builder, because {needs} needs a container, and {error}"
            return Choice("host", notices=(f"{notice}; a release takes such a wheel only with `build.builder: host`",))
        notice = f"building for manylinux_2_28 with a compiler from conda-forge, because {error}"
        return Choice("sysroot", notices=(notice, *_unused_image(build, settings)))
    return Choice("cibuildwheel", container)


def builder_for_sdist(build: Build) -> Builder:
    """An sdist holds nothing compiled, but its script may look for a compiler, and any will do."""
    return "sysroot" if _suits_a_sysroot(build) and not shutil.which("c++") else "host"


def builders_for_release(build: Build) -> list[Builder]:
    """Lists the builders that can make this build, and whose wheels the gate takes unasked."""
    return ["cibuildwheel", "sysroot"] if _suits_a_sysroot(build) else ["cibuildwheel"]


def _suits_a_sysroot(build: Build) -> bool:
    return build.platform.system == "linux" and not _needs_a_container(build)


def _needs_a_container(build: Build) -> str | None:
    """Names the key of the matrix that only a container can follow, if there is one."""
    if build.image and not _STOCK_IMAGE.fullmatch(build.image):
        return f"`image: {build.image}`"
    return "`system_packages`" if build.system_packages else None


def _unused_image(build: Build, settings: UserSettings) -> tuple[str, ...]:
    """A package's own image mostly supplies CUDA, which is provisioned anyway."""
    if build.image or _STOCK_IMAGE.fullmatch(settings.image):
        return ()
    image = settings.image.partition("@")[0]
    return (f"cibuildwheel's image {image} is not used: the wheel is for manylinux_2_28, and gets nothing from there",)
