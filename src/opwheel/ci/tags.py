"""A release's tag, and the version that it stands for."""

from packaging.version import InvalidVersion, Version

from opwheel.errors import UsageError
from opwheel.matrix.release import VERSION


def tag_filter(pattern: str) -> str:
    """As a workflow's `tags` takes it."""
    return pattern.replace(VERSION, "[0-9]*")


def version_of_tag(pattern: str, tag: str) -> Version:
    prefix, _, suffix = pattern.partition(VERSION)
    middle = tag.removeprefix(prefix).removesuffix(suffix)
    try:
        if tag == prefix + middle + suffix and middle[:1].isdigit() and not (version := Version(middle)).local:
            return version
    except InvalidVersion:
        pass
    example = pattern.replace(VERSION, "1.2.0")
    raise UsageError(f"the tag {tag!r} does not fit release.tag ({pattern}); a tag looks like {example}")


def clean_tag(text: str) -> str:
    return text.strip().removeprefix("refs/tags/")
