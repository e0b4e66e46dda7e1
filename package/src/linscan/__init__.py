"""A linear recurrence scan, h[t] = a[t] * h[t-1] + b[t], for the framework that this wheel was built for."""

# The build installs one of bindings/*/_binding.py here.
from ._binding import scan

__all__ = ["scan"]
