"""Rewrite the list of names that glibc exports, from the libraries given (libc, libm and their helpers).

    python scripts/refresh_c_symbols.py /lib/x86_64-linux-gnu/lib{c.so.6,m.so.6,resolv.so.2}

Verify needs the list only for references without a symbol version, and never reads the checking machine's libraries.
"""

import sys
from pathlib import Path

from opwheel.wheel.binary import read_binary

DESTINATION = Path(__file__).parent.parent / "src/opwheel/verify/data/c_symbols.txt"


def main(libraries: list[str]) -> None:
    names = set()
    for library in libraries:
        binary = read_binary(Path(library), interface_only=True)
        public = (name for name in binary.exports if binary.exports.details(name) != ["@@GLIBC_PRIVATE"])
        names |= set(public) - set(binary.defined_versions)
    DESTINATION.write_text("\n".join(sorted(names)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
