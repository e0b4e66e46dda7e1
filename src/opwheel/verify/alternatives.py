"""Some wheels hold one binary for each framework or CUDA version, and pick one when they are imported."""

import re
from collections import defaultdict
from collections.abc import Mapping

from opwheel.verify.providers import Provider

_VARIANT = re.compile(r"(?<![a-z])(?:(torch|pt|tensorflow|tf|jax)|cuda|cu|rocm|hip|xpu)[-_]?(\d+(?:[._]\d+)*)", re.I)


def unused_alternatives(loads: Mapping[str, bool], framework: Provider | None) -> set[str]:
    """Given which files load, those that do not but have a stand-in that does: `torch-2.9/a.so` for `torch-2.10/a.so`.

    The one that is named for the framework's own version has no stand-in.
    """
    families = defaultdict(list)
    for path in filter(_VARIANT.search, loads):
        families[_VARIANT.sub("*", path)].append(path)
    minor = "".join(framework.version.split(".")[:2]) if framework else None
    return {
        path
        for family in families.values()
        if any(loads[path] for path in family)
        for path in family
        if not loads[path]
        and not any(match[1] and re.sub(r"\D", "", match[2]) == minor for match in _VARIANT.finditer(path))
    }
