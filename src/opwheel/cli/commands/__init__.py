"""One module for each command. They import the rest of opwheel only when run, so that `--help` stays quick."""
