"""What a package's Python code suggests about how it loads its binaries. The code is searched, never run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from opwheel.portable.libraries import stem
from opwheel.verify.python.imports import ImportGraph

# Searching for each word is much quicker than one regular expression for all of them.
_LOAD_CALLS = "cdll windll load_library loadlibrary load_op_library dlopen add_dll_directory extensionfileloader"
_LISTS_FOLDER = re.compile(r"glob\(|listdir\(|iterdir\(|scandir\(")
_OUR_LOADER = b"written by `opwheel generate`"
_MOST_TEXT = 32 << 20


@dataclass(frozen=True)
class SourceScan:
    text: str  # all of the code, in lower case
    loading_text: str  # only the files that load native code
    has_our_loader: bool  # whose behaviour is known, so its text is left out
    files: Mapping[str, bytes]  # by their paths
    graph: ImportGraph

    @classmethod
    def of(cls, sources: Iterable[tuple[str, bytes]]) -> "SourceScan":
        """Scan Python files, each given by its path and its content."""
        kept, size = {}, 0
        for path, source in sources:
            size += len(source)
            if size <= _MOST_TEXT:
                kept[path] = source
        theirs = {path: source for path, source in kept.items() if _OUR_LOADER not in source[:500].lower()}
        texts = [source.decode(errors="replace").lower() for source in theirs.values()]
        loading = [text for text in texts if any(call in text for call in _LOAD_CALLS.split())]
        return cls("\n".join(texts), "\n".join(loading), len(theirs) < len(kept), theirs, ImportGraph(kept))

    def opens(self, path: str) -> bool:
        """Whether code that loads libraries has this very file name."""
        return bool(re.search(rf"[\"'/]{re.escape(basename(path).lower())}[\"']", self.loading_text))

    def may_preload(self, path: str) -> bool:
        """Whether the code may put the library in LD_PRELOAD for a process that it starts."""
        return "ld_preload" in self.text and stem(path) in self.text and not self.opens(path)

    def may_load_sibling(self, name: str) -> bool:
        # A trailing number is often formatted in, as in f"core{version}".
        mentioned = stem(name).rstrip("0123456789") in self.text
        return bool(self.loading_text) and (mentioned or bool(_LISTS_FOLDER.search(self.loading_text)))

    def adds_dll_folder(self, folder: str) -> bool:
        name = re.escape(folder.rpartition("/")[2].lower())
        return "add_dll_directory" in self.loading_text and bool(re.search(rf"[\"'/\\]{name}[\"']", self.loading_text))

    def imports(self, module: str) -> bool:
        statement = r"(?:^|[;:])[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. ]+,[ \t]*)*)"
        call = r"(?:import_module|__import__)\([\"']"
        return bool(re.search(rf"(?m)(?:{statement}|{call}){re.escape(module.lower())}\b", self.text))

    @cached_property
    def imports_by_path(self) -> bool:
        """Whether the code imports some file under a name of its own choosing."""
        return bool(re.search(r"spec_from_file_location|extensionfileloader|load_dynamic", self.text))

    @property
    def loads_ops(self) -> bool:
        return bool(re.search(r"\b(load_op_library|ops\.load_library)\(", self.loading_text)) or self.has_our_loader

    @cached_property
    def loads_globally(self) -> bool:
        return "rtld_global" in self.text
