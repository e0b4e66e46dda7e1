"""The key of one run of `cicc`, and the reason why it is not that of an earlier run."""

from __future__ import annotations

import os
import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from .lowered import reached_code
from .spelling import spelling_of
from .store import digest_of

_CHOOSES_NOTHING_MORE = ("--c++17", "--c++20")  # what differs between these shows in the lowered C
_REGISTERED = re.compile(rb"__cudaRegister\w+\(__T\d+,(.*?)\);")


class Setting(NamedTuple):
    """What is known before cicc starts."""

    toolkit: str
    flags: list[str]


class Key(NamedTuple):
    toolkit: str
    flags: list[str]
    code: str
    spelling: list[list[str]]  # each file's name and digest
    lines: str | None  # None without -lineinfo
    hidden: str | None  # see `Spelling`
    everything: str | None

    @property
    def digest(self) -> str:
        spelling = sorted(digest for _, digest in self.spelling)
        return digest_of(self.toolkit, self.flags, self.code, spelling, self.lines, self.everything)


def setting_of(toolkit: str, flags: list[str]) -> Setting:
    hidden = [f"{name}={value}" for name, value in sorted(os.environ.items()) if re.match(r"(LIB)?NVVM(?!IR_)", name)]
    return Setting(toolkit, [*(flag for flag in flags if flag not in _CHOOSES_NOTHING_MORE), *hidden])


def key_of(setting: Setting, preprocessed: bytes, lowered: bytes, stub: bytes) -> Key:
    reached = reached_code(lowered)
    spelled = spelling_of(preprocessed, reached)
    spelling = [[PurePosixPath(os.fsdecode(file)).name, digest] for file, digest in spelled.files]
    # The host finds kernels and variables by these names, so the PTX must have the very same.
    registered = sorted(set(re.findall(rb"\b_Z\w+|__shadow_var\(\w+", b" ".join(_REGISTERED.findall(stub)))))
    lines = reached.lines if "-generate-line-info" in setting.flags else None
    code = digest_of(reached.code, registered)
    return Key(setting.toolkit, setting.flags, code, spelling, lines, spelled.hidden, spelled.everything)


def why_not_tried(setting: Setting, earlier: list[dict[str, Any]]) -> str | None:
    """None if an earlier run of this file for this GPU had the same setting, and so may have had the same code."""
    if not earlier:
        return "it was never compiled here"
    flags = [each["flags"] for each in earlier if each["toolkit"] == setting.toolkit]
    if not flags:
        return "the toolkit differs"
    if setting.flags in flags:
        return None
    differing = min((sorted({*each} ^ {*setting.flags}) for each in flags), key=len)
    return f"its flags differ: {' '.join(differing)}" if differing else "the order of its flags differs"


def why_missed(key: Key, earlier: list[dict[str, Any]]) -> str:
    """By the nearest of the earlier runs."""

    def edited(other: dict[str, Any]) -> list[str]:
        pairs = {tuple(each) for each in key.spelling} ^ {tuple(each) for each in other["spelling"]}
        return sorted({name for name, _ in pairs})

    alike = [each for each in earlier if (each["toolkit"], each["flags"]) == (key.toolkit, key.flags)]
    nearest = min(alike, key=lambda other: (len(edited(other)), other["code"] != key.code))
    if files := edited(nearest):
        return f"its device code differs in {', '.join(files[:3])}{' and others' if files[3:] else ''}"
    if nearest["code"] != key.code:
        return "a constant, a type or the set of its kernels differs"
    if nearest["lines"] != key.lines:
        return "it has -lineinfo, and its code has moved to other lines or files"
    if nearest.get("everything") != key.everything:
        return f"its `{key.hidden}` is not a plain number, so any change to the file or its headers counts"
    return "its entry was damaged"
