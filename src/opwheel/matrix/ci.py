"""The `ci` section."""

from opwheel.matrix.values import Section


class CiSettings(Section):
    source: str | None = None
    """Where workflows install opwheel from."""
