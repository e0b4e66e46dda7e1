"""Rewrite the names that glibc exports, each with the minor that added it, from libc, libm and their helpers.

    python scripts/refresh_c_symbols.py /lib/x86_64-linux-gnu/{libc.so.6,libm.so.6,libresolv.so.2,ld-linux-x86-64.so.2}

Verify needs the list only for references without a symbol version, and never reads the checking machine's libraries.
"""

import re
import sys
from pathlib import Path

from opwheel.wheel.binary import read_binary

DESTINATION = Path(__file__).parent.parent / "src/opwheel/verify/data/c_symbols.txt"


def main(libraries: list[str]) -> None:
    minors: dict[str, list[int]] = {}
    for library in libraries:
        binary = read_binary(Path(library), interface_only=True)
        for name in set(binary.exports) - set(binary.defined_versions):
            for minor in re.findall(r"GLIBC_2\.(\d+)", " ".join(binary.exports.details(name))):
                minors.setdefault(name, []).append(int(minor))
    DESTINATION.write_text("".join(f"{name} {min(minors[name])}\n" for name in sorted(minors)), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
