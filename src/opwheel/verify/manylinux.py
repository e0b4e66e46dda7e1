"""What a manylinux tag guarantees, from auditwheel's policy file."""

import importlib.util
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from packaging.tags import Tag

_ALIASES = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}


def glibc_minor(tags: Iterable[Tag]) -> int | None:
    """The oldest glibc 2.N that the tags promise to run on."""
    minors = []
    for tag in tags:
        if match := re.match(r"manylinux_2_(\d+)_", tag.platform):
            minors.append(int(match[1]))
        elif alias := _ALIASES.get(tag.platform.partition("_")[0]):
            minors.append(alias)
    return min(minors, default=None)


@cache
def system_libraries() -> frozenset[str]:
    return frozenset(library for policy in _policies().values() for library in policy["lib_whitelist"])


def allowed_versions(minor: int, arch: str) -> dict[str, set[str]]:
    """By family (GLIBCXX, CXXABI, ...), the symbol versions of every distribution with that glibc."""
    known = {
        at: policy["symbol_versions"][arch] for at, policy in _policies().items() if arch in policy["symbol_versions"]
    }
    if not known:
        return {}
    nearest = max((at for at in known if at <= minor), default=min(known))
    return {family: set(versions) for family, versions in known[nearest].items()}


@cache
def _policies() -> dict[int, dict[str, Any]]:
    # Read as data: importing auditwheel's policy module is slow, and looks at the running machine.
    spec = importlib.util.find_spec("auditwheel")
    assert spec and spec.origin
    policies = json.loads((Path(spec.origin).parent / "policy" / "manylinux-policy.json").read_bytes())
    return {
        int(policy["name"].split("_")[2]): policy for policy in policies if policy["name"].startswith("manylinux_2_")
    }
