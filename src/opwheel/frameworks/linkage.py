"""What importing a framework does to the process, as far as a loader is concerned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Linkage:
    """Paths are globs inside site-packages. What the named files need in turn is read from the files themselves."""

    loads: tuple[str, ...]
    """The binaries that the import loads."""

    own_libraries: tuple[str, ...] = ()
    """The libraries that are the framework, without `lib`, extension or version. A second copy breaks the process."""

    symbol_prefixes: tuple[str, ...] = ()
    """How its C symbols and C++ namespaces begin."""

    global_scope: tuple[str, ...] = ()
    """Those of `loads` that are opened with RTLD_GLOBAL."""

    global_scope_marker: str | None = None
    """A file without which `global_scope` does not apply."""

    preloads: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Libraries of required wheels that it opens by path: (from this version on, globs of their names)."""

    dll_folders: tuple[str, ...] = ()
    """The folders that it passes to `os.add_dll_directory`."""
