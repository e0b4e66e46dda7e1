"""What a package's Python code suggests about how it loads its binaries. The code is searched, never run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from opwheel.wheel.names import stem

_LOAD_CALL = re.compile(r"cdll|windll|load_?library|load_op_library|dlopen|add_dll_directory|extensionfileloader")
_LISTS_FOLDER = re.compile(r"glob\(|listdir\(|iterdir\(|scandir\(")
_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)
_OUR_LOADER = "written by `opwheel generate`"
_MOST_TEXT = 32 << 20


@dataclass(frozen=True)
class Hints:
    text: str  # all of the code, in lower case
    loading_text: str  # only the files that load native code
    has_our_loader: bool  # whose behaviour is known, so its text is left out

    @classmethod
    def of(cls, sources: Iterable[bytes]) -> "Hints":
        texts, size = [], 0
        for source in sources:
            if (size := size + len(source)) <= _MOST_TEXT:
                texts.append(source.decode(errors="replace").lower())
        theirs = [text for text in texts if _OUR_LOADER not in text[:500]]
        return cls("\n".join(theirs), "\n".join(filter(_LOAD_CALL.search, theirs)), len(theirs) < len(texts))

    def may_load_sibling(self, name: str) -> bool:
        # A trailing number is often formatted in, as in f"core{version}".
        mentioned = stem(name).rstrip("0123456789") in self.text
        return bool(self.loading_text) and (mentioned or bool(_LISTS_FOLDER.search(self.loading_text)))

    def may_load_provided(self, path: str) -> bool:
        """Stricter than for a sibling, since words such as `cublas` turn up in any op package."""
        folder = re.escape(path.partition("/")[0].lower())
        library = re.escape(stem(path))
        return bool(
            re.search(rf"lib{library}\b|{library}64_|[\"']{folder}[\"'/.]|import {folder}\b", self.loading_text)
        )

    def adds_dll_folder(self, folder: str) -> bool:
        name = re.escape(folder.rpartition("/")[2].lower())
        return "add_dll_directory" in self.loading_text and bool(re.search(rf"[\"'/\\]{name}[\"']", self.loading_text))

    def imports(self, module: str) -> bool:
        return module.lower() in _IMPORT.findall(self.text)

    @property
    def loads_ops(self) -> bool:
        return bool(re.search(r"\b(load_op_library|ops\.load_library)\(", self.loading_text)) or self.has_our_loader

    @cached_property
    def loads_globally(self) -> bool:
        return "rtld_global" in self.text
