"""The release gate, GitHub releases and artifacts, and the index site."""
