"""Times `opwheel --help`: the median of 11 runs, beside a Python that does nothing."""

import statistics
import sys

from measuring import OPWHEEL, conclude, timed

if __name__ == "__main__":
    ours, bare = (
        statistics.median(timed(command).seconds for _ in range(11))
        for command in ([OPWHEEL, "--help"], [sys.executable, "-c", ""])
    )
    conclude({f"--help: {ours:.2f} s, of which {bare:.2f} s is Python's start (target 0.2)": ours < 0.2})
