"""Works out the changes that bring a GitHub release up to a manifest."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain

from opwheel.errors import WheelFault
from opwheel.formats import WheelFile
from opwheel.formats.manifest import CHECKSUMS_NAME, MANIFEST_NAME, METADATA, NEXT, Manifest
from opwheel.net.github.releases import Release
from opwheel.net.github.responses import Asset
from opwheel.release.additions import never_replaced
from opwheel.release.destinations import Task
from opwheel.release.destinations.github.limits import past_limits
from opwheel.release.destinations.github.ownership import own_assets
from opwheel.release.destinations.github.published import manifest_of, read_manifest
from opwheel.release.gate.check import CheckedRelease, Refused, checksums


def _waiting_update(release: Release, published: Manifest) -> Manifest | None:
    """Return a newer manifest that only waits to be renamed. Its run may still be at work, so others build on it."""
    if not release.has(MANIFEST_NAME + NEXT):
        return None
    waiting = read_manifest(release, MANIFEST_NAME + NEXT)
    return waiting if all(cell in waiting.cells for cell in published.cells) else None


class Changes:
    """The removals and writes that a release needs, as it was last read. Making this raises every refusal."""

    def __init__(
        self, checked: CheckedRelease, release: Release | None, target: Callable[[], Release], afresh: bool
    ) -> None:
        """`release` is None if there is none yet, and `target` gives it by the time that a task is done.

        With `afresh`, none of opwheel's files in the draft is kept.
        """
        self._checked, self._release, self._target = checked, release, target
        self._is_public = release is not None and not release.draft
        self._assets = dict(release.assets) if release else {}
        published = manifest_of(release)
        self._update = _waiting_update(release, published) if release and published else None
        self._manifest, self._wheels = checked.added_to(self._update or published)
        self._downloads = checked.downloads_in(self._manifest)
        if reasons := past_limits(self._manifest):
            raise Refused(reasons)
        self._listings = {
            CHECKSUMS_NAME: checksums(self._manifest.files).encode(),
            MANIFEST_NAME: self._manifest.to_json().encode(),
        }
        if self._manifest.has_earlier_wheels:  # such a release may have checksums of its own
            del self._listings[CHECKSUMS_NAME]
        self._hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self._listings.items()}
        for wheel in self._wheels:
            self._hashes |= wheel.hashes(wheel.filename)
        self._hashes |= {each.filename: each.sha256 for each in self._downloads}
        self._wrong = [name for name, sha256 in self._hashes.items() if self._stored_hash(name) != sha256]
        if afresh:
            self._wrong = [name for name in self._hashes if name in self._wrong or name in self._own]
        self._to_write = [*self._wrong, *(name + NEXT for name in self._listings if name in self._wrong)]
        self._refuse_replacing()
        self.removals = self._removals()
        self.writes = [*self._wheel_tasks(), *chain.from_iterable(map(self._listing_tasks, self._listings))]

    @cached_property
    def _own(self) -> set[str]:
        return own_assets(self._release, self._manifest.package) if self._release else set()

    def _stored_hash(self, name: str) -> str | None:
        return self._release.sha256(name) if self._release else None

    def _refuse_replacing(self) -> None:
        for name in self._to_write:
            stored = self._stored_hash(name)
            if not stored:
                continue
            if self._is_public and name.endswith((".whl", METADATA)):
                raise never_replaced(self._manifest.tag, name, stored)
            if name not in self._own:
                raise WheelFault(
                    f"the release {self._manifest.tag} has a {name} that opwheel did not write; rename or delete it"
                )

    def _removals(self) -> list[Asset]:
        """Find the unfinished uploads and, in a draft, what an earlier run left, which would go out unproven."""
        names = {name for name in self._to_write if name in self._assets and not self._assets[name].whole}
        others = self._assets.keys() - self._hashes.keys()
        if not self._is_public and (others or self._assets.keys() & self._wrong):
            names |= self._own & {*others, *self._wrong}
        # A file goes before those that prove it to be opwheel's, in case the run is cut off.
        order = (CHECKSUMS_NAME, CHECKSUMS_NAME + NEXT, ".whl", METADATA, MANIFEST_NAME, MANIFEST_NAME + NEXT)
        return [self._assets[name] for ending in order for name in sorted(names) if name.endswith(ending)]

    def _wheel_tasks(self) -> Iterator[Task]:
        for wheel in self._wheels:
            if wheel.filename in self._wrong:
                yield Task(f"upload {wheel.filename}", partial(self._upload_wheel, wheel))
            name = wheel.filename + METADATA
            if name in self._wrong:
                yield Task(f"upload {name}", partial(self._put, name, self._checked.metadata[wheel.filename]))
        for copy in self._downloads:
            if copy.filename in self._wrong:
                yield Task(f"upload {copy.filename}", partial(self._upload_wheel, copy))

    def _listing_tasks(self, name: str) -> Iterator[Task]:
        """Update the manifest or the checksums, so that a published release has a whole one at every moment."""
        spare, content = name + NEXT, self._listings[name]
        is_stored, waiting = self._stored_hash(name) is not None, self._stored_hash(spare)
        if not self._is_public or not (is_stored or waiting):
            if name in self._wrong:
                yield Task(f"upload {name}", partial(self._put, name, content))
            return
        if waiting and (name in self._wrong or spare in self._own):
            is_final = waiting == self._hashes[name]
            if is_final or not is_stored or (name == MANIFEST_NAME and self._update):
                yield Task(f"replace {name} by {spare}", partial(self._rename_spare, name))
                if is_final:
                    return
            else:
                yield Task(f"remove {spare}", lambda: self._target().delete(self._assets[spare]))
        if name in self._wrong:
            yield Task(f"replace {name}", partial(self._replace, name, content))

    def _replace(self, name: str, content: bytes) -> None:
        self._put(name + NEXT, content)
        self._rename_spare(name)

    def _rename_spare(self, name: str) -> None:
        """Rename NAME.next to NAME. This fails if another run has replaced NAME since, so no update is lost."""
        if name in self._assets:
            self._target().delete(self._assets[name])
        self._target().rename(name + NEXT, name)
        self._assets[name] = self._target().assets[name]

    def _put(self, name: str, content: bytes) -> None:
        self._target().upload_bytes(name, content)

    def _upload_wheel(self, wheel: WheelFile) -> None:
        with self._checked.file(wheel) as path, path.open("rb") as content:
            self._target().upload(wheel.filename, content, wheel.sha256)
