"""Brings a GitHub release up to a manifest. The work comes from what is there already, so a second run resumes."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats import MANIFEST_NAME, Manifest, WheelFile
from opwheel.release.destinations.github.history import NEXT, manifest_of
from opwheel.release.destinations.github.releases import Release, commit_of_tag, create_draft, find_release
from opwheel.release.gate import MAX_WHEELS, Passed, checksums, too_many_wheels
from opwheel.release.supply import Wheelhouse
from opwheel.store.github import GitHub

CHECKSUMS_NAME = "SHA256SUMS"


@dataclass(frozen=True)
class Task:
    what: str
    do: Callable[[], None]


def refuse_immutable(release: Release) -> None:
    if release.immutable and not release.draft:
        raise WheelFault(
            f"the release {release.tag} is immutable, so GitHub takes no further file for it; "
            "tag a new version, such as a .post1, to publish these wheels"
        )


class Upload:
    def __init__(
        self, github: GitHub | None, passed: Passed, wheelhouse: Wheelhouse, *, only_adds: bool, commit: str | None
    ) -> None:
        """With no `github`, the tasks are those of a new release, and can only be shown."""
        self._github, self._passed, self._wheelhouse = github, passed, wheelhouse
        self._commit = passed.provenance.commit or commit
        tag = passed.manifest.tag
        self.release = find_release(github, tag) if github else None
        self._check_tag()
        earlier = manifest_of(self.release) if self.release and self._is_public else None
        if only_adds and earlier is None:
            raise WheelFault(f"this plan only adds to the release {tag}, which is not published")
        if earlier and earlier.commit and not earlier.commit.startswith(self._commit or ""):
            raise WheelFault(
                f"the release {tag} holds wheels of the commit {earlier.commit[:12]}, and these are of another; "
                "put the tag back on that commit and build them again, or tag a new version"
            )
        self.manifest = _merged(earlier, passed.manifest) if earlier else passed.manifest

    def tasks(self, site_url: str | None) -> list[Task]:
        """Every refusal comes from here, before anything has changed."""
        if len(self.manifest.wheels) > MAX_WHEELS:
            raise WheelFault(too_many_wheels(len(self.manifest.wheels)))
        tasks = [*self._leftovers(), *self._wheels()]
        tasks += self._listing(CHECKSUMS_NAME, checksums(self.manifest.wheels).encode())
        tasks += self._listing(MANIFEST_NAME, self.manifest.to_json().encode())
        if tasks and self.release:
            refuse_immutable(self.release)
        if self.release is None:
            tasks.insert(0, Task(f"create the draft {self.manifest.tag}", partial(self._create, site_url)))
        if not self._is_public:
            tasks.append(Task(f"publish {self.manifest.tag}", self._finish))
        return tasks

    @property
    def _is_public(self) -> bool:
        return self.release is not None and not self.release.draft

    @property
    def _target(self) -> Release:
        assert self.release
        return self.release

    def _check_tag(self) -> None:
        if self._github is None:
            return
        tag = self._passed.manifest.tag
        if (tagged := commit_of_tag(self._github, tag)) is None:
            # GitHub would make the tag itself, on whatever its default branch holds.
            raise UsageError(f"{self._github.repository} has no tag {tag}; push it first")
        if self._commit and not tagged.startswith(self._commit):
            raise WheelFault(
                f"the tag {tag} is now on the commit {tagged[:12]}, but these wheels are of {self._commit[:12]}; "
                "build them again from the tag"
            )

    def _stored_hash(self, name: str) -> str | None:
        return self.release.sha256(name) if self.release and self.release.has(name) else None

    def _leftovers(self) -> Iterator[Task]:
        """Wheels that an earlier attempt put into the draft would go out unproven."""
        wanted = {wheel.filename for wheel in self.manifest.wheels}
        for name in self.release.assets if self.release and self.release.draft else ():
            wheel = name.removesuffix(".metadata")
            ours = wheel.endswith(".whl") and canonicalize_name(wheel.partition("-")[0]) == self.manifest.package
            if ours and wheel not in wanted:
                yield Task(f"remove {name} from the draft", partial(self._target.delete, name))

    def _wheels(self) -> Iterator[Task]:
        wanted = {wheel.filename for wheel in self.manifest.wheels}
        for wheel in (wheel for wheel in self._passed.manifest.wheels if wheel.filename in wanted):
            metadata = f"{wheel.filename}.metadata"
            files = {
                wheel.filename: (wheel.sha256, partial(self._upload_wheel, wheel)),
                metadata: (wheel.metadata_sha256, partial(self._put, metadata, self._passed.metadata[wheel.filename])),
            }
            for name, (sha256, upload) in files.items():
                if (stored := self._stored_hash(name)) == sha256:
                    continue
                if stored and self._is_public:
                    raise WheelFault(
                        f"the release {self.manifest.tag} already has another {name} (sha256 {stored}), and a "
                        "published file is never replaced; tag a new version"
                    )
                if stored:
                    yield Task(f"remove another {name} from the draft", partial(self._target.delete, name))
                yield Task(f"upload {name}", upload)

    def _listing(self, name: str, content: bytes) -> Iterator[Task]:
        """The two files that list the others. Whenever this is cut off, a whole one of each is left."""
        sha256, spare = hashlib.sha256(content).hexdigest(), name + NEXT
        stored, waiting = self._stored_hash(name), self._stored_hash(spare)
        if stored == sha256:
            return
        if stored and self._is_public and not any(each.endswith(".whl.metadata") for each in self._target.assets):
            raise WheelFault(f"the release {self.manifest.tag} has a {name} that opwheel did not write; rename it")
        if not stored and not waiting:
            yield Task(f"upload {name}", partial(self._put, name, content))
        else:
            yield Task(f"update {name}", partial(self._swap, name, content, ready=waiting == sha256))

    def _swap(self, name: str, content: bytes, *, ready: bool) -> None:
        release, spare = self._target, name + NEXT
        if not ready:
            if release.has(spare):
                release.delete(spare) if release.has(name) else release.rename(spare, name)
            self._put(spare, content)
        if name in release.assets:
            release.delete(name)
        release.rename(spare, name)

    def _upload_wheel(self, wheel: WheelFile) -> None:
        self._target.upload(wheel.filename, self._wheelhouse.path(wheel), wheel.sha256)
        self._wheelhouse.make_room()

    def _put(self, name: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(content)
            self._target.upload(name, file, hashlib.sha256(content).hexdigest())

    def _create(self, site_url: str | None) -> None:
        assert self._github
        notes = f"`{MANIFEST_NAME}` says which wheel serves which environment, and how far each was proven."
        notes += f" To pick yours, see <{site_url}>." if site_url else ""
        self.release = create_draft(
            self._github, self.manifest.tag, notes, Version(self.manifest.version).is_prerelease
        )

    def _finish(self) -> None:
        self._target.refresh()
        names = [wheel.filename + suffix for wheel in self.manifest.wheels for suffix in ("", ".metadata")]
        if lost := [name for name in (*names, CHECKSUMS_NAME, MANIFEST_NAME) if not self._target.has(name)]:
            raise CannotCheck(f"the draft has lost {', '.join(lost)}, so it stays a draft; publish again")
        self._check_tag()  # again, as the uploads can take an hour
        self._target.make_public()


def _merged(earlier: Manifest, added: Manifest) -> Manifest:
    """A published cell keeps its wheel and its proof."""
    if earlier.package != added.package:
        raise WheelFault(f"the release {earlier.tag} is one of {earlier.package}, not of {added.package}")
    known = {cell.id for cell in earlier.cells}
    if not (new := [cell for cell in added.cells if cell.id not in known]):
        return earlier
    known |= {cell.id for cell in new}
    missing = {cell.id: cell for cell in (*earlier.missing, *added.missing) if cell.id not in known}
    return earlier.model_copy(
        update={
            "cells": (*earlier.cells, *new),
            "missing": tuple(missing.values()),
            "commit": None if new and added.commit != earlier.commit else earlier.commit,
            "dirty": earlier.dirty or added.dirty,
            "runs": (*earlier.runs, *added.runs),
            "no_gpu_runner": earlier.no_gpu_runner and added.no_gpu_runner,
        }
    )
