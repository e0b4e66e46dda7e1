"""The `verify` section."""

from pydantic import ByteSize

from opwheel.matrix.values import Section, Strings


class VerifySettings(Section):
    optional: Strings = ()
    """Globs of binaries that may fail to load, such as plugins."""
    max_size: ByteSize | None = None
    """The largest wheel that its destination takes."""
