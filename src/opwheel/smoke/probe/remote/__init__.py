"""The code that a bundle runs on a machine with a GPU. That machine needs only Linux, bash, a Python and a driver."""
