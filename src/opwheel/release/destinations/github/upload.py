"""Brings a GitHub release up to a manifest."""

import hashlib
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from opwheel.errors import CannotCheck, UsageError, WheelFault
from opwheel.formats import MANIFEST_NAME, WheelFile
from opwheel.release.destinations.delivery import Delivery
from opwheel.release.destinations.github.history import NEXT, manifest_of
from opwheel.release.destinations.github.limits import past_limits
from opwheel.release.destinations.github.releases import Release, commit_of_tag, create_draft, find_release
from opwheel.release.destinations.protocol import Task
from opwheel.release.gate import Refused, checksums
from opwheel.store.github import GitHub
from opwheel.store.github.commits import tag_outside_history

CHECKSUMS_NAME = "SHA256SUMS"


def refuse_immutable(release: Release) -> None:
    if release.immutable and not release.draft:
        raise WheelFault(
            f"the release {release.tag} is immutable, so GitHub takes no further file for it; "
            "tag a new version, such as a .post1, to publish these wheels"
        )


class Upload:
    def __init__(self, github: GitHub | None, delivery: Delivery) -> None:
        """With no `github`, the tasks are those of a new release, and can only be shown."""
        self._github, self._delivery = github, delivery
        self._occasion = delivery.project.plan.occasion
        self.release = find_release(github, delivery.manifest.tag) if github else None
        self._check_tag()
        if self._occasion == "rehearsal" and self._is_public:
            raise WheelFault(f"the draft {delivery.manifest.tag} of an earlier rehearsal has been published; delete it")
        self.manifest = delivery.joined_to(manifest_of(self.release) if self.release and self._is_public else None)

    def tasks(self) -> list[Task]:
        if reasons := past_limits(self.manifest.wheels):
            raise Refused(reasons)
        tasks = [*self._leftovers(), *self._wheels()]
        tasks += self._listing(CHECKSUMS_NAME, checksums(self.manifest.wheels).encode())
        tasks += self._listing(MANIFEST_NAME, self.manifest.to_json().encode())
        if tasks and self.release:
            refuse_immutable(self.release)
        if self.release is None:
            tasks.insert(0, Task(f"create the draft {self.manifest.tag}", self._create))
        if not self._is_public and self._occasion != "rehearsal":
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
        if self._github is None or self._occasion != "release":
            return
        tag, commit = self._delivery.manifest.tag, self._delivery.commit
        if (tagged := commit_of_tag(self._github, tag)) is None:
            # GitHub would make the tag itself, on whatever its default branch holds.
            raise UsageError(f"{self._github.repository} has no tag {tag}; push it first")
        if commit and not tagged.startswith(commit):
            raise WheelFault(
                f"the tag {tag} is now on the commit {tagged[:12]}, but these wheels are of {commit[:12]}; "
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
        for wheel in self._delivery.wheels_for(self.manifest):
            metadata, content = f"{wheel.filename}.metadata", self._delivery.passed.metadata[wheel.filename]
            files = {
                wheel.filename: (wheel.sha256, partial(self._upload_wheel, wheel)),
                metadata: (wheel.metadata_sha256, partial(self._put, metadata, content)),
            }
            for name, (sha256, upload) in files.items():
                if (stored := self._stored_hash(name)) == sha256:
                    continue
                if stored and self._is_public:
                    raise self._delivery.replacing_refused(name, stored)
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
        self._target.upload(wheel.filename, self._delivery.wheelhouse.path(wheel), wheel.sha256)
        self._delivery.wheelhouse.make_room()

    def _put(self, name: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(content)
            self._target.upload(name, file, hashlib.sha256(content).hexdigest())

    def _create(self) -> None:
        assert self._github
        notes = f"`{MANIFEST_NAME}` says which wheel serves which environment, and how far each was proven."
        if self._occasion == "rehearsal":
            notes = f"A rehearsal, which the next one replaces. Do not publish it.\n\n{notes}"
        elif self._delivery.site_url:
            notes += f" To pick yours, see <{self._delivery.site_url}>."
        is_prerelease = Version(self.manifest.version).is_prerelease
        self.release = create_draft(self._github, self.manifest.tag, notes, is_prerelease, self._occasion == "release")

    def _finish(self) -> None:
        self._target.refresh()
        names = [wheel.filename + suffix for wheel in self.manifest.wheels for suffix in ("", ".metadata")]
        if lost := [name for name in (*names, CHECKSUMS_NAME, MANIFEST_NAME) if not self._target.has(name)]:
            raise CannotCheck(f"the draft has lost {', '.join(lost)}, so it stays a draft; publish again")
        self._check_tag()  # again, as the uploads can take an hour
        if self._github and self._occasion == "nightly":
            tag_outside_history(self._github, self.manifest.tag, f"Built from {self._delivery.commit}.\n")
        self._target.make_public()
