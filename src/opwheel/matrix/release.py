"""The `release` section."""

from opwheel.matrix.values import Section


class ReleaseSettings(Section):
    site_url: str | None = None
    """The address of the published site. Wheels record it, so that their errors can say where the right wheel is."""
