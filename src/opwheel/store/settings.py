"""Which package index to use: the user's uv and pip settings, otherwise the client library's default."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from opwheel.errors import UsageError


@dataclass(frozen=True)
class IndexSettings:
    """The addresses may hold credentials."""

    default: str | None = field(default=None, repr=False)
    extra: tuple[str, ...] = field(default=(), repr=False)

    @property
    def addresses(self) -> tuple[str, ...]:
        if self.default:
            return (self.default, *self.extra)
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        return (PYPI_SIMPLE_ENDPOINT, *self.extra)

    @classmethod
    def of_user(cls) -> "IndexSettings":
        """Variables come before files, and uv's before pip's."""
        layers = [
            _from_variables(("UV_DEFAULT_INDEX", "UV_INDEX_URL"), ("UV_INDEX", "UV_EXTRA_INDEX_URL")),
            _from_variables(("PIP_INDEX_URL",), ("PIP_EXTRA_INDEX_URL",)),
            *map(_from_uv_file, _uv_files()),
            _from_pip_files(),
        ]
        default = next((layer.default for layer in layers if layer.default), None)
        return cls(default, next((layer.extra for layer in layers if layer.extra), ()))


def _from_variables(default_names: tuple[str, ...], extra_names: tuple[str, ...]) -> IndexSettings:
    def addresses(names: tuple[str, ...]) -> Iterator[str]:
        for word in " ".join(os.environ.get(name, "") for name in names).split():
            label, _, rest = word.partition("=")  # uv allows NAME=ADDRESS
            yield rest if rest and "/" not in label else word

    return IndexSettings(next(addresses(default_names), None), tuple(addresses(extra_names)))


def _uv_files() -> list[Path]:
    if os.environ.get("UV_NO_CONFIG"):
        return []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    user = os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    files = [Path("uv.toml"), Path("pyproject.toml"), Path(user, "uv", "uv.toml"), Path("/etc/uv/uv.toml")]
    return [file for file in files if file.is_file()]


def _from_uv_file(file: Path) -> IndexSettings:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"cannot read the index settings in {file}: {error}") from error
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    table = {**table, **table.get("pip", {})}
    indexes = [index for index in table.get("index", []) if not index.get("explicit")]
    default = next((index["url"] for index in indexes if index.get("default")), table.get("index-url"))
    extra = [index["url"] for index in indexes if not index.get("default")]
    return IndexSettings(default, (*extra, *table.get("extra-index-url", [])))


def _from_pip_files() -> IndexSettings:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return IndexSettings()
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    folders = [
        platformdirs.site_config_path("pip", appauthor=False),
        Path("/etc"),
        Path.home() / ".pip",
        Path.home() / ".config" / "pip",
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
        Path(sys.prefix),
    ]
    parser = configparser.RawConfigParser()
    try:
        parser.read([*(folder / name for folder in folders), *filter(None, [chosen])], encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise UsageError(f"cannot read pip's index settings: {error}") from error
    values = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    return IndexSettings(values.get("index-url"), tuple(values.get("extra-index-url", "").split()))
