"""The `[tool.cpugate.wheel]` table of the project's pyproject.toml."""

from __future__ import annotations

import posixpath
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cpugate.errors import ConfigError, unknown_name
from cpugate.inputs.wheels import installed_path

_TABLE = "[tool.cpugate.wheel]"
_LISTS = ("targets", "leave-alone", "ignore", "test-requires")
_KEYS = (*_LISTS, "file-targets", "test")


@dataclass(frozen=True)
class WheelSettings:
    targets: tuple[str, ...] = ()  # empty for the architecture's levels
    file_targets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by glob
    leave_alone: tuple[str, ...] = ()  # globs of the files that stay at the plainest build
    ignore: tuple[str, ...] = ()  # globs of the files that the gate leaves out
    test: str = ""
    test_requires: tuple[str, ...] = ()


def read_settings(project: Path) -> WheelSettings:
    path = project / "pyproject.toml"
    if not path.is_file():
        return WheelSettings()
    try:
        table: Any = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ConfigError(f"pyproject.toml: not valid TOML: {error}") from None
    for key in ("tool", "cpugate", "wheel"):
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise ConfigError(f"pyproject.toml: {_TABLE} must be a table")
    values = {}
    for spelling, value in table.items():
        key = spelling.lower().replace("_", "-")
        if key not in _KEYS:
            fault = unknown_name("key", spelling, _KEYS)
            raise ConfigError(f"pyproject.toml: {_TABLE} has an {fault}")
        values[key.replace("-", "_")] = _checked(key, value)
    return WheelSettings(**values)


def matches(name: str, globs: Iterable[str]) -> bool:
    """`name` is a file's in a wheel. A glob without a slash is for the last part of that."""
    path = installed_path(name)
    return any(
        fnmatchcase(path if "/" in glob else posixpath.basename(path), glob) for glob in globs
    )


def _checked(key: str, value: Any) -> Any:
    if key in _LISTS:
        return _strings(key, value)
    if key == "test":
        if not isinstance(value, str):
            raise _wrong_type(key, "a string", value)
        return value
    if not isinstance(value, dict):
        raise _wrong_type(key, "a table of a list of targets for each glob", value)
    return {glob: _strings(f'{key}."{glob}"', names) for glob, names in value.items()}


def _strings(key: str, value: Any) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise _wrong_type(key, "a list of strings", value)
    return tuple(items)


def _wrong_type(key: str, expected: str, value: Any) -> ConfigError:
    return ConfigError(f"pyproject.toml: `{key}` of {_TABLE} must be {expected}, not {value!r}")
