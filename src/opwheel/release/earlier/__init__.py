"""Wheels from before opwheel, which join a site as they are, once they are verified."""
