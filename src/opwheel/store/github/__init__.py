"""The parts of GitHub's REST API that releases and artifacts need."""

from opwheel.store.github.api import GitHub, GitHubError
from opwheel.store.github.connect import connect, default_repository

__all__ = ["GitHub", "GitHubError", "connect", "default_repository"]
