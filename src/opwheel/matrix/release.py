"""The `release` section."""

import re
from typing import Annotated, Any, Literal

from pydantic import ByteSize, model_validator

from opwheel.matrix.values import Lowercase, Section, cleaned

VERSION = "{version}"


def _parse_tag(text: str) -> str:
    # A tag filter as workflows write it means the same.
    pattern = text.strip() if VERSION in text else text.strip().replace("*", VERSION, 1)
    if not re.fullmatch(r"[\w./@-]*\{version\}[\w./@-]*", pattern, re.ASCII):
        raise ValueError(f'{text!r} is not a tag pattern; write it like "v{VERSION}"')
    return pattern


class PypiSettings(Section):
    """`false` publishes nothing there."""

    sdist: bool = True
    """Publish the source distribution."""
    variant: Annotated[str, Lowercase] | None = None
    """The variant, like `torch2.14-cu130`, whose wheels go there too, without a local version."""
    max_size: ByteSize = ByteSize(100 * 2**20)
    """The project's file size limit there."""

    @model_validator(mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return {"sdist": value} if isinstance(value, str | bool) else value

    @property
    def used(self) -> bool:
        return self.sdist or self.variant is not None


class ReleaseSettings(Section):
    tag: Annotated[str, cleaned(_parse_tag)] = "v{version}"
    """The tags that start a release. The version in the tag must be the package's."""
    proof: Annotated[Literal["auto", "built", "links", "cpu", "gpu"], Lowercase] = "auto"
    """What each wheel must have reached on one of its cells; from `links` up, it must link on all of them. `gpu` asks
    `cpu` of a CPU wheel. `auto` is `gpu`, but `cpu` under `ci.gpu: none` and where none of `ci.gpu_runners` matches,
    and `links` if there is no smoke script."""
    site: bool = True
    """Deploy the index site to GitHub Pages."""
    site_url: str | None = None
    """The address of the published site. Wheels record it, so that their errors can say where the right wheel is."""
    attest: bool = True
    """Attest each wheel's provenance. For a private repository this needs GitHub Enterprise Cloud."""
    reuse_compiled: bool = False
    """Start from what the runs of earlier releases compiled, for as long as GitHub keeps their artifacts."""
    pypi: PypiSettings = PypiSettings()
    """What goes to PyPI."""
