"""The `[tool.cpugate]` table of pyproject.toml."""

from __future__ import annotations

import difflib
import glob
import os
import tomllib
from dataclasses import dataclass
from typing import Any

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError, unknown_name

_KEYS: dict[str, Any] = {
    "paths": list,
    "targets": list,
    "ignore": list,
    "require-stamp": bool,
    "audit": bool,
    "strict": bool,
    "os": str,
    "libc": str,
    "page-size": int,
}
_TYPE_NAMES = {list: "a list of strings", bool: "true or false", str: "a string", int: "a number"}


@dataclass(frozen=True)
class Config:
    file: str = ""
    paths: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    require_stamp: bool = False
    audit: bool = True
    os: str = ""
    libc: str = ""
    page_size: int = 0
    strict: bool = False


def find_config() -> Config:
    """From the nearest pyproject.toml, in the current folder or above it."""
    folder = ""
    while not os.path.lexists(path := os.path.join(folder, "pyproject.toml")):
        if os.path.dirname(os.path.abspath(folder)) == os.path.abspath(folder):
            return Config()
        folder = os.path.join(folder, "..")
    return read_config(path, needs_table=False)


def read_config(path: str, needs_table: bool = True) -> Config:
    try:
        document = tomllib.loads(read_settings(path).decode("utf-8-sig"))
        return Config(path, **_settings(_table(document, needs_table)))
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{path}: TOML must be saved as UTF-8, and this is not ({error})"
        ) from None
    except (ConfigError, FileError) as error:
        raise ConfigError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None


def configured_paths(config: Config) -> list[str]:
    """With globs expanded. One that matches nothing is an error, or the gate would miss it."""
    folder = os.path.dirname(config.file)
    paths = []
    for pattern in config.paths:
        if os.path.lexists(os.path.join(folder, pattern)):  # even if it has a `[` or a `*`
            names = [pattern]
        else:
            names = sorted(glob.glob(pattern, root_dir=folder or None, recursive=True))
        if not names:
            raise ConfigError(f"{config.file}: nothing matches {pattern!r} in `paths`")
        paths += [os.path.join(folder, name) for name in names]
    return paths


def _table(document: dict[str, Any], is_needed: bool) -> dict[str, Any]:
    """A misspelt table is an error: ignoring it would judge on this machine alone."""
    tables: dict[tuple[str, ...], Any] = {(key,): value for key, value in document.items()}
    for key, value in document.items():
        if isinstance(value, dict):
            tables |= {(key, inner): table for inner, table in value.items()}
    found = None
    for keys, table in tables.items():
        lowered = [key.lower() for key in keys]
        if lowered == ["tool", "cpugate"]:
            if not isinstance(table, dict) or found is not None:
                raise ConfigError("[tool.cpugate] must be one table")
            found = table
        elif _is_misspelt(lowered) and isinstance(table, dict) and table.keys() & _KEYS.keys():
            raise ConfigError(f"it has [{'.'.join(keys)}]; did you mean [tool.cpugate]?")
    if found is None and is_needed:
        raise ConfigError("it has no [tool.cpugate] table")
    return found or {}


def _is_misspelt(keys: list[str]) -> bool:
    name = keys[-1].rpartition(".")[2]
    return bool(difflib.get_close_matches(name, ["cpugate"], cutoff=0.8))


def _settings(table: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for spelling, value in table.items():
        key = spelling.lower().replace("_", "-")
        if key == "wheel":  # a table of its own, which `cpugate wheel` reads
            continue
        if key not in _KEYS:
            raise ConfigError(f"[tool.cpugate] has an {unknown_name('key', spelling, _KEYS)}")
        field = key.replace("-", "_")
        if field in settings:
            raise ConfigError(f"`{key}` is given twice")
        settings[field] = _checked(key, value)
    return settings


def _checked(key: str, value: Any) -> Any:
    kind = _KEYS[key]
    if kind is list and isinstance(value, str):
        value = [value]
    is_right = type(value) is kind
    if is_right and kind is list:
        is_right = all(isinstance(item, str) for item in value)
    if not is_right:
        raise ConfigError(f"`{key}` must be {_TYPE_NAMES[kind]}, not {value!r}")
    if key == "targets" and not value:
        raise ConfigError('`targets` is empty; name a CPU, or write "host" for this machine')
    return tuple(value) if kind is list else value
