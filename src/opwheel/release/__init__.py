"""The release gate, the index site, and the places that a release goes to."""
