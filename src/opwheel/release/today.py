"""The project as it stands for a release: its commit, and the files that its matrix names."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opwheel.build import git
from opwheel.build.declared import with_unix_lines
from opwheel.build.snapshot import home_of
from opwheel.matrix import DEFAULT_MATRIX
from opwheel.plan import Project


def commit_tagged(project: Project, tag: str) -> str | None:
    """None if the checkout lacks that tag."""
    home = home_of(project)
    return git.commit_of(home, f"refs/tags/{tag}") if home else None


@dataclass(frozen=True)
class Today:
    project: Project
    named: str | None = None  # the commit that `--commit` or `--tag` names, which may be cut short

    @cached_property
    def home(self) -> Path | None:
        return home_of(self.project)

    @cached_property
    def head(self) -> str | None:
        return git.head_of(self.home) if self.home else None

    @property
    def commit(self) -> str | None:
        """The one being released."""
        return self._asked_for or self.head

    @property
    def matrix_file(self) -> Path:
        return self.project.root / (self.project.plan.matrix_file or DEFAULT_MATRIX)

    @cached_property
    def is_checked_out(self) -> bool:
        """Whether the files on disk are those to go by."""
        if self._asked_for and self.head:
            return self.head.startswith(self._asked_for)
        return self.matrix_file.is_file()

    def read(self, path: Path | str) -> bytes | None:
        """`path` starts at the matrix's folder. None if it is not at hand; empty if it is known to be gone."""
        file = (self.project.root / path).resolve()
        if self.is_checked_out and file.is_file():
            return file.read_bytes()
        if self.is_checked_out:
            return None if self.project.matrix.ci.before_build else b""  # those steps may write it
        if not (self._asked_for and self.home and file.is_relative_to(self.home)):
            return None
        name = Path(os.path.relpath(file, self.home)).as_posix()
        return git.look_up(self.home, "cat-file", "blob", f"{self._asked_for}:{name}")

    def is_uncommitted(self, path: str) -> bool:
        is_comparable = self.home and self.is_checked_out
        return bool(is_comparable and git.look_up(self.project.root, "status", "--porcelain", "--", path))

    @cached_property
    def script_digests(self) -> frozenset[str] | None:
        """The smoke script's sha256 in a checkout on any system. None if it is not at hand."""
        script = self.project.matrix.smoke.script
        if script is None:
            return frozenset()
        if (content := self.read(script)) is None:
            return None
        # Where an earlier commit is released, `opwheel smoke` still runs the script that is on disk.
        on_disk = self.project.root / script
        return _digests_of(content) | _digests_of(on_disk.read_bytes() if on_disk.is_file() else content)

    @property
    def _asked_for(self) -> str | None:
        return self.named or self.project.plan.commit


def _digests_of(content: bytes) -> frozenset[str]:
    unix = with_unix_lines(content)
    return frozenset(hashlib.sha256(each).hexdigest() for each in (content, unix, unix.replace(b"\n", b"\r\n")))
