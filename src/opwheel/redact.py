"""Keeps the credentials of an address out of logs, messages and stored files."""

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]+@")


def redact(text: str) -> str:
    return _USER_INFO.sub("", text)
