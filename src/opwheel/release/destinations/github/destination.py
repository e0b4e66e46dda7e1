"""A repository's releases, as a destination."""

from collections.abc import Iterator

from opwheel.release.destinations.delivery import Delivery, oldest_night_kept
from opwheel.release.destinations.github.releases import list_releases
from opwheel.release.destinations.github.upload import Upload
from opwheel.release.destinations.protocol import Task
from opwheel.release.tags import night_of_tag
from opwheel.store.github import GitHub


class GitHubReleases:
    def __init__(self, github: GitHub | None) -> None:
        self._github = github
        self._upload: Upload | None = None

    @property
    def address(self) -> str | None:
        return self._upload.release.page if self._upload and self._upload.release else None

    def tasks(self, delivery: Delivery) -> list[Task]:
        self._upload = Upload(self._github, delivery)
        return self._upload.tasks()

    def drop_nightlies(self, delivery: Delivery, keep: int) -> Iterator[Task]:
        name = delivery.project.matrix.ci.name
        releases = list_releases(self._github) if self._github else []
        nightlies = [(night, each) for each in releases if (night := night_of_tag(name, each.tag))]
        tonight = night_of_tag(name, delivery.manifest.tag) or 0
        oldest = oldest_night_kept([tonight, *(night for night, each in nightlies if not each.draft)], keep)
        for night, release in nightlies:
            if night < oldest or (release.draft and night < tonight):
                yield Task(f"remove {release.tag}", release.remove)
