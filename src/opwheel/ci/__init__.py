"""One folder for each CI host."""
