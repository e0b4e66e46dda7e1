"""What a wheel was made from, in terms that another machine can compare."""

from dataclasses import field

from opwheel.formats.stored import Frozen


class FileAccess(Frozen):
    """What a build was seen to do with files, beyond reading its staged sources."""

    read_outside: dict[str, str] = field(default_factory=dict)  # each file's sha256, by its path on the build's machine
    changed: tuple[str, ...] = ()  # tracked files that a patch or a step changed, if the build asks git


class Origin(Frozen):
    commit: str | None = None  # None outside git, and before the first commit
    dirty: bool = False  # the sources, the patches or the matrix were not that commit's
    uncommitted: tuple[str, ...] = ()  # the first of those files
    prepared: bool = False  # a workflow made those changes, with ci.before_build in a fresh checkout
    sources: str | None = None  # a digest of all of them but the matrix and the patches
    unversioned: str | None = None  # a digest of the sources that git ignores, or that lie outside the checkout
    settings: dict[str, str] | None = None  # digests, by the matrix's keys. None for a wheel taken from a release
    variables: tuple[str, ...] = ()  # those that an earlier opwheel let the build take from the shell
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)  # as the package's files spell them, by file
    access: FileAccess = field(default_factory=FileAccess)
