"""Keeps the credentials of an address out of logs, messages and stored files."""

import re
from collections.abc import Callable
from typing import Any

# A login with a password, under any scheme; or a name alone before a web host, which is how tokens are written.
# The `git@` of an ssh address is neither.
_LOGIN = re.compile(r"""(?<=://)[^/\s:?#"']*:[^/\s"]*@(?=[\w\[$])|(?:(?<=http://)|(?<=https://))[^/\s?#,;"']+@""")


def redact(text: str) -> str:
    return _LOGIN.sub("", text)


def map_texts(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data, with each text changed by itself."""
    if isinstance(data, dict):
        return {key: map_texts(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_texts(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
