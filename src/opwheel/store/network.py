"""One HTTP session for indexes and downloads: retries, time limits, and credentials that stay out of addresses."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from opwheel import __version__
from opwheel.errors import CannotCheck
from opwheel.redact import redact

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

_ATTEMPTS = 3
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}


class Unreachable(CannotCheck):
    """An index or a file could not be had, so nothing is known about it."""


class BadTransfer(Exception):
    """The server answered, but with the wrong bytes. Worth another attempt."""


class Network:
    def __init__(self, offline: bool) -> None:
        self.offline = offline
        self.timeout = float(os.environ.get("OPWHEEL_HTTP_TIMEOUT") or 60)
        self._logins: dict[tuple[str, str], tuple[str, str]] = {}

    def register(self, address: str) -> str:
        """Remember the credentials in an address for its host alone, and return the address without them."""
        parts, public = urlsplit(address), redact(address)
        if parts.username:
            self._logins[urlsplit(public)[:2]] = (unquote(parts.username), unquote(parts.password or ""))
        return public

    def login(self, url: str) -> tuple[str, str] | None:
        return self._logins.get(urlsplit(url)[:2])

    @cached_property
    def session(self) -> "requests.Session":
        import requests

        session = requests.Session()
        session.headers["User-Agent"] = f"opwheel/{__version__}"
        return session

    def get(self, url: str, headers: dict[str, str] | None = None, stream: bool = False) -> "requests.Response":
        return self.session.get(url, headers=headers, stream=stream, auth=self.login(url), timeout=self.timeout)

    def attempt(self, url: str, action: Callable[[], T]) -> T:
        """Run a transfer, again after a passing fault. A lasting one becomes `Unreachable`."""
        import requests
        import urllib3

        if self.offline:
            raise Unreachable(f"{url} is not in the cache, and --offline was given")
        for attempt in range(_ATTEMPTS):
            time.sleep(0.1 * attempt**3)
            try:
                return action()
            except requests.HTTPError as error:
                assert error.response is not None
                cause = f"HTTP {error.response.status_code}"
                if error.response.status_code not in _PASSING_STATUSES:
                    break
            except (requests.RequestException, urllib3.exceptions.HTTPError, BadTransfer) as error:
                cause = _root_cause(error)
                if _is_final(error):
                    break
        raise Unreachable(redact(f"cannot get {url}: {cause}"))


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__ or error.__context__)] if error else []


def _root_cause(error: BaseException) -> str:
    root = _causes(error)[-1]
    return getattr(root, "strerror", None) or str(root)


def _is_final(error: BaseException) -> bool:
    """Nothing listens there, or no such name: asking again at once changes nothing."""
    import socket

    return isinstance(_causes(error)[-1], ConnectionRefusedError | socket.gaierror)
