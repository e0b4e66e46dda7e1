"""The places that a release goes to."""
