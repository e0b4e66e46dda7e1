"""The `release` section."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import ByteSize, Field, model_validator

from opwheel.matrix.ci import Text, parse_schedule
from opwheel.matrix.values import Distinct, Lowercase, Section, Words, cleaned, matching
from opwheel.redact import without_credentials

VERSION = "{version}"
_Bucket = Annotated[str, matching(r"s3://[\w.-]{3,}(/[\w./+-]*)?", "is not a bucket; write it like s3://BUCKET/PATH")]


def _parse_tag(text: str) -> str:
    # A tag filter as workflows write it means the same.
    pattern = text.strip() if VERSION in text else text.strip().replace("*", VERSION, 1)
    if not re.fullmatch(r"[\w./@-]*\{version\}[\w./@-]*", pattern, re.ASCII):
        raise ValueError(f'{text!r} is not a tag pattern; write it like "v{VERSION}"')
    return pattern


class PypiSettings(Section):
    """`false` publishes nothing there."""

    shorthand = (str, bool)

    sdist: bool = True
    """Publish the source distribution."""
    variant: Annotated[tuple[Annotated[str, Lowercase], ...], Words, Distinct] = ()
    """The variants whose wheels go there too, merged into one for each platform and Python: `all`, or names like
    `torch2.14-cu130` and globs like `"*-cu130"`."""
    max_size: ByteSize = ByteSize(100 * 2**20)
    """The project's file size limit there."""

    @property
    def used(self) -> bool:
        return self.sdist or bool(self.variant)

    @property
    def patterns(self) -> tuple[str, ...]:
        """The variants, as globs."""
        return tuple("*" if name == "all" else name for name in self.variant)

    def names(self, variant: str) -> bool:
        return any(fnmatchcase(variant, pattern) for pattern in self.patterns)


class NightlySettings(Section):
    """`true` is every night at 02:23 UTC, and cron fields alone stand for `schedule`."""

    shorthand = (str,)

    schedule: Annotated[str, cleaned(parse_schedule)] = "23 2 * * *"
    """When to build the default branch, as cron fields in UTC; or `none`."""
    keep: Annotated[int, Field(ge=1)] = 7
    """How many nightlies stay."""

    @model_validator(mode="before")
    @classmethod
    def _true_is_the_default(cls, value: Any) -> Any:
        if not isinstance(value, str | bool):
            return value
        is_on = str(value).strip().lower() in ("true", "yes", "on")
        return {} if is_on else {"schedule": str(value)}


def without_login_and_query(site_url: str) -> str:
    """A site needs no query, and any of its parameters may be a token."""
    return re.split("[?#]", without_credentials(site_url.strip()))[0]


class ReleaseSettings(Section):
    tag: Annotated[str, cleaned(_parse_tag)] = "v{version}"
    """The tags that start a release. The version in the tag must be the package's."""
    proof: Annotated[Literal["auto", "built", "links", "cpu", "gpu"], Lowercase] = "auto"
    """What each wheel must have reached on one of its cells; from `links` up, it must link on all of them. `gpu` asks
    `cpu` of a CPU wheel. `auto` is `gpu`, but `cpu` under `ci.gpu: none` and where none of `ci.gpu_runners` matches,
    and `links` where that device has no smoke script."""
    site: bool = True
    """Deploy the index site to GitHub Pages."""
    site_url: str | None = None
    """The address of the published site. Wheels record it, so that their errors can say where the right wheel is."""
    site_branch: Text | None = None
    """The branch that Pages already serves a site from, like `gh-pages`. The index site is then committed to the
    folder of it that `site_url` names, and the rest stays."""
    to: _Bucket | None = None
    """A bucket, like `s3://BUCKET/PATH`, that the workflow publishes the wheels and a site to as well."""
    nightly: NightlySettings = NightlySettings(schedule="none")
    """Builds of the default branch, in an index of their own."""
    attest: bool = True
    """Attest each wheel's provenance. For a private repository this needs GitHub Enterprise Cloud."""
    audit: bool = True
    """For each framework version, compile a few of the reused CUDA files again, and fail if their device code differs.
    Builds of the `pr` profile do not."""
    reuse_compiled: bool = True
    """Start from what the runs of earlier releases compiled, for as long as GitHub keeps their artifacts."""
    pypi: PypiSettings = PypiSettings()
    """What goes to PyPI."""

    def index_url(self, folder: str) -> str | None:
        """Return the address of the site, or of that folder in it, as a wheel records it."""
        if not self.site_url:
            return self.site_url
        url = without_login_and_query(self.site_url)
        return f"{url.removesuffix('index.html').rstrip('/')}/{folder}/" if folder else url

    @model_validator(mode="after")
    def _branch_needs_an_address(self) -> "ReleaseSettings":
        if self.site_branch and not (self.site and self.site_url):
            raise ValueError("`site_branch` needs `site_url`, to tell the folder, and does not go with `site: false`")
        return self
