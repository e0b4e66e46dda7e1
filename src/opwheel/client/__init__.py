"""For people who want a wheel: install, fetch and doctor."""
