"""What runs inside a build, in a container or not.

Each job gets a copy of `runtime` under another name, so its modules import each other by relative names.
"""
