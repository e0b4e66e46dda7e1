"""A release's tag, and the version that it stands for."""

import re

from packaging.version import InvalidVersion, Version

from opwheel.errors import UsageError
from opwheel.matrix.release import VERSION


def tag_filter(pattern: str) -> str:
    """As a workflow's `tags` takes it."""
    return pattern.replace(VERSION, "[0-9]*")


def tag_fits(pattern: str, tag: str) -> Version | None:
    """The version in the tag, if it is one of a release."""
    prefix, _, suffix = pattern.partition(VERSION)
    middle = tag.removeprefix(prefix).removesuffix(suffix)
    if tag != prefix + middle + suffix or not re.fullmatch(r"[0-9][\w.-]*", middle, re.ASCII):
        return None
    try:
        return Version(middle)
    except InvalidVersion:
        return None


def version_of_tag(pattern: str, tag: str) -> Version:
    if version := tag_fits(pattern, tag):
        return version
    example = pattern.replace(VERSION, "1.2.0")
    raise UsageError(f"the tag {tag!r} does not fit release.tag ({pattern}); a tag looks like {example}")


def clean_tag(text: str) -> str:
    return text.strip().removeprefix("refs/tags/")


def nightly_tag(name: str, night: int) -> str:
    """`name` is the matrix's ci.name, since a repository may have several."""
    return f"{name}-nightly-{night}"


def night_of_tag(name: str, tag: str) -> int | None:
    found = re.fullmatch(rf"{re.escape(name)}-nightly-(\d{{8}})", tag)
    return int(found[1]) if found else None
