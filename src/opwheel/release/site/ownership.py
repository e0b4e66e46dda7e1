"""Tells opwheel's own pages from everybody else's, by what they hold.

Each page ends in a comment with the sha256 of its path and its text. So one that was edited, or copied to another
place, is no longer ours, and no other file can vouch for it.
"""

import hashlib
import re
from pathlib import PurePosixPath

from opwheel.errors import UsageError
from opwheel.files import with_unix_lines
from opwheel.formats.old_sites import is_old_page
from opwheel.formats.site import CATALOG_NAME, RELEASES_NAME, SiteContents

FOOTER = b" and indexed with opwheel.</footer>"  # how it ends in every version

_COMMENTS = {".html": "<!-- {} -->", ".css": "/* {} */", ".js": "// {}", ".py": "# {}"}
_CATALOG_START = re.compile(rb'\{"format":\d+,"summaries":\[')


def with_checksum(path: str, text: str) -> bytes:
    content = text.encode()
    return content + _checksum_line(path, content)


def has_checksum(path: str, content: bytes) -> bool:
    content = with_unix_lines(content)
    last_line = content.rfind(b"\n", 0, -1) + 1
    return content[last_line:] == _checksum_line(path, content[:last_line])


def is_own(path: str, content: bytes) -> bool:
    """Return whether opwheel wrote this content at this path, which starts at the site's root."""
    if path == CATALOG_NAME:
        return bool(_CATALOG_START.match(content))
    if path == RELEASES_NAME:
        try:
            SiteContents.parse(content, path)
        except UsageError:
            return False
        return True
    return has_checksum(path, content) or is_old_page(path, with_unix_lines(content))


def _checksum_line(path: str, content: bytes) -> bytes:
    digest = hashlib.sha256(path.encode() + b"\n" + content).hexdigest()
    comment = _COMMENTS[PurePosixPath(path).suffix].format(f"written by opwheel, sha256 {digest}")
    return f"{comment}\n".encode()
