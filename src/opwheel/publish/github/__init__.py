"""The parts of GitHub's REST API that releases and artifacts need."""

from opwheel.publish.github.api import GitHub, GitHubError
from opwheel.publish.github.connect import connect, default_repository

__all__ = ["GitHub", "GitHubError", "connect", "default_repository"]
