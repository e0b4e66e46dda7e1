"""Checks that Pages serves the site that was just deployed. It reports success even where it keeps the old one."""

import time
import uuid
from functools import partial
from pathlib import Path
from urllib.parse import quote

from opwheel.errors import CannotCheck
from opwheel.formats.site import RELEASES_NAME
from opwheel.store import Store

_ATTEMPTS, _PAUSE = 12, 15


def check_deployment(site: Path, url: str, store: Store) -> bool:
    """False if the site cannot be read without signing in."""
    stale = [site / RELEASES_NAME, *sorted(site.glob("releases/*.json"))]
    for attempt in range(_ATTEMPTS):
        time.sleep(_PAUSE if attempt else 0)
        while stale:
            # The query gets past the caches on the way.
            address = f"{url.rstrip('/')}/{quote(stale[0].relative_to(site).as_posix())}?{uuid.uuid4().hex}"
            served = store.network.attempt(address, partial(store.network.get, address))
            if served.status_code in (401, 403) or (served.ok and not served.content.startswith(b"{")):
                return False
            if served.content != stale[0].read_bytes():
                break
            del stale[0]
        else:
            return True
    raise CannotCheck(
        f"{url} does not serve the new {stale[0].name}. Pages ignores a second deployment of one commit: "
        "push any commit, then run the release workflow by hand with the same tag"
    )
