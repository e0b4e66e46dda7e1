"""Code that runs in other people's Pythons. It uses only the standard library of Python 3.9."""
