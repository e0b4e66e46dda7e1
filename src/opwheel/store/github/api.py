"""Requests to one repository: paging, rate limits, retries, and a token that goes to the API's host alone."""

import hashlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from opwheel.errors import CannotCheck, WheelFault
from opwheel.files import replacing
from opwheel.store.network import Network, retrying

_RATE_LIMIT_WAITS = 6
_UNPACED_WRITES = 60  # GitHub allows 80 a minute, and asks for a second between them in longer series


class GitHubError(CannotCheck):
    def __init__(self, message: str, response: requests.Response | None = None) -> None:
        super().__init__(message)
        self.response = response  # None: there was no answer

    @property
    def status(self) -> int | None:
        return None if self.response is None else self.response.status_code


class GitHub:
    def __init__(self, repository: str, api_url: str, token: str | None, patience: float = 120) -> None:
        """`patience` is the longest wait, in seconds, for a rate limit to end."""
        self.repository = repository
        self.has_token = bool(token)
        self._api_url = api_url.rstrip("/")
        self._token = token
        self._patience = patience
        self._network = Network(offline=False)
        self._writes = 0

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def find(self, path: str) -> Any:
        """Like `get`, but None if there is no such thing."""
        try:
            return self.get(path)
        except GitHubError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, key: str | None = None, **query: str) -> Iterator[Any]:
        """Every item of a listing. Some listings are an object, with the items under `key`."""
        response = self._request("GET", path, params={**query, "per_page": "100"})
        while True:
            yield from _json(response)[key] if key else _json(response)
            if "next" not in response.links:
                return
            response = self._request("GET", response.links["next"]["url"])

    def send(self, method: str, path: str, **options: Any) -> Any:
        response = self._request(method, path, **options)
        return _json(response) if response.content else None

    def download(self, url: str, destination: Path, sha256: str | None, accept: str | None = None) -> None:
        """The file appears only if it is whole and has that hash."""

        def transfer() -> None:
            digest = hashlib.sha256()
            # Each attempt starts at the API, since the address that it redirects to soon expires.
            response = self._send_patiently(
                "GET", url, {"stream": True, "headers": {"Accept": accept} if accept else {}}
            )
            with response, replacing(destination) as partial, partial.open("wb") as file:
                for chunk in response.iter_content(1 << 20):
                    file.write(chunk)
                    digest.update(chunk)
                if sha256 and digest.hexdigest() != sha256:
                    raise WheelFault(f"{destination.name} has the sha256 {digest.hexdigest()}, not {sha256}")

        try:
            retrying(transfer, is_patient=True)
        except requests.RequestException as error:
            raise GitHubError(f"the download of {destination.name} was cut short") from error

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        """`path` starts at the repository or, with a slash, at the API's root."""
        start = self._api_url if path.startswith("/") else f"{self._api_url}/repos/{self.repository}/"
        url = path if "://" in path else (start + path).rstrip("/")
        # A POST that failed may have had its effect, so only its caller can tell whether to repeat it.
        if method == "POST":
            return self._send_patiently(method, url, options)
        return retrying(lambda: self._send_patiently(method, url, options), is_patient=True)

    def _send_patiently(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        """One attempt, which sits out rate limits."""
        waits = 0
        while not (response := self._send_once(method, url, options)).ok:
            wait = _rate_limit_wait(response, waits)
            if wait is None:
                raise GitHubError(self._explain(method, url, response), response)
            waits += 1
            if wait > self._patience or waits > _RATE_LIMIT_WAITS:
                advice = "" if self._token else "; set GH_TOKEN for a higher limit"
                raise GitHubError(f"GitHub's rate limit is used up; try again in {wait / 60:.0f} minutes{advice}")
            print(f"waiting {wait:.0f} s for GitHub's rate limit", file=sys.stderr, flush=True)
            time.sleep(wait)
        return response

    def _send_once(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        if method != "GET":
            self._writes += 1
            time.sleep(1 if self._writes > _UNPACED_WRITES else 0)
        if body := options.get("data"):
            body.seek(0)
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        options = {**options, "headers": headers | options.get("headers", {})}
        try:
            # requests drops the token when a redirect leads to another host.
            return self._network.session.request(
                method, url, auth=self._authorize, timeout=self._network.timeout, **options
            )
        except requests.RequestException as error:
            raise GitHubError(f"cannot reach {urlsplit(url).netloc}: {type(error).__name__}") from error

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        api, asked = urlsplit(self._api_url), urlsplit(request.url or "")
        # The API takes release assets at uploads.HOST instead of api.HOST.
        hosts = {api.netloc, "uploads." + api.netloc.removeprefix("api.")}
        if self._token and asked.scheme == api.scheme and asked.netloc in hosts:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _explain(self, method: str, url: str, response: requests.Response) -> str:
        advice = {
            401: "the token is wrong or has expired" if self._token else "set GH_TOKEN, or run `gh auth login`",
            403: "the token lacks a permission",
            404: f"check the name {self.repository}, and that a token which may read it is in GH_TOKEN",
        }.get(response.status_code)
        answer = f"GitHub answered {response.status_code} to {method} {urlsplit(url).path}: {_message(response)}"
        return f"{answer}; {advice}" if advice else answer


def _json(response: requests.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        host = urlsplit(response.url).netloc
        raise GitHubError(f"{host} did not answer as GitHub's API does; check GITHUB_API_URL") from error


def _message(response: requests.Response) -> str:
    try:
        body = response.json()
        details = [
            each if isinstance(each, str) else each.get("message") or each["code"] for each in body.get("errors", [])
        ]
        return ", ".join([body["message"], *details])
    except (ValueError, KeyError, AttributeError):
        return response.reason


def _rate_limit_wait(response: requests.Response, earlier_waits: int) -> float | None:
    """The seconds that GitHub's rules say to wait; None if this refusal is not a rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdigit():
        return float(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdigit():
        return max(int(headers["X-RateLimit-Reset"]) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in _message(response).lower():
        return 60.0 * (1 << earlier_waits)
    return None
