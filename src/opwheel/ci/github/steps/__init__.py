"""What the generated workflows do between building and publishing: the work of `opwheel ci`."""
