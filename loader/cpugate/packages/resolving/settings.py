"""pip's options, from its configuration and from requirements files, as they bear on a choice."""

from __future__ import annotations

import ast
import configparser
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from packaging.utils import canonicalize_name
from unearth import PackageFinder

from cpugate.errors import ConfigError

_ALL, _NONE = ":all:", ":none:"
_SECTIONS = ("global", "install", ":env:")  # a later one overrides an earlier one
_CONFIG_LINE = re.compile(r"""^(global|install|:env:)\.([\w-]+)=(['"].*)$""", re.MULTILINE)
_SYNONYMS = {"default-timeout": "timeout", "pypi-url": "index-url", "no-dependencies": "no-deps"}
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint")
_TRUE = ("y", "yes", "t", "true", "on", "1")
_Line = tuple[str, str, str]  # a section, an option and its value


def _default_index() -> list[str]:
    return [source["url"] for source in PackageFinder().sources]


@dataclass
class Settings:
    indexes: list[str] = field(default_factory=_default_index)
    index_of_package: dict[str, str] = field(default_factory=dict)  # only uv can say that
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    constraint_files: list[str] = field(default_factory=list)
    takes_first_index: bool = False  # that has a package, as uv does; pip joins them all
    timeout: float = 15
    retries: int = 5
    uploaded_prior_to: datetime | None = None
    _others: dict[str, str] = field(default_factory=dict)
    # By a package's name or ":all:", the last of two opposite options that named it.
    _formats: dict[str, str] = field(default_factory=dict)
    _maturities: dict[str, str] = field(default_factory=dict)

    def apply(self, option: str, value: str) -> None:
        """`option` is a long name without its dashes. Raises ValueError."""
        match option:
            case "index-url":
                self.indexes = [value]
            case "extra-index-url":
                self.indexes.append(value)
            case "find-links":
                self.find_links.append(value)
            case "trusted-host":
                self.trusted_hosts.append(value)
            case "constraint":
                self.constraint_files.append(value)
            case "timeout":
                self.timeout = float(value)
            case "retries":
                self.retries = int(value)
            case "uploaded-prior-to":
                self.uploaded_prior_to = _moment(value)
            case "no-binary" | "only-binary":
                _assign(self._formats, option, value)
            case "all-releases" | "only-final":
                _assign(self._maturities, option, value)
            case "pre" if value.lower() in _TRUE:
                _assign(self._maturities, "all-releases", _ALL)
            case _:
                self._others[option] = value

    def text(self, option: str) -> str:
        return self._others.get(option, "")

    def is_on(self, option: str) -> bool:
        return self.text(option).lower() in _TRUE

    def covers(self, option: str, package: str) -> bool:
        """For the options that take names, such as "no-binary"."""
        tables = (self._formats, self._maturities)
        return any(table.get(package, table.get(_ALL)) == option for table in tables)


def pip_settings(prefix: Path | None = None) -> Settings:
    """What `pip install` would take from its files and from the variables PIP_*.

    `prefix` is the environment that it would run in, which may have a file of its own.
    """
    # -P keeps a pip.py in the current folder from running. -vvv outweighs a configured `quiet`.
    command = [sys.executable, "-P", "-m", "pip", "config", "list", "-vvv"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ConfigError(f"pip can't read its settings:\n{(done.stderr or done.stdout).strip()}")
    listed = _CONFIG_LINE.findall(done.stdout)
    lines = [(section, option, ast.literal_eval(literal)) for section, option, literal in listed]
    if prefix and os.environ.get("PIP_CONFIG_FILE") != os.devnull:
        lines += _lines_in(prefix / "pip.conf")
    return _settings_in(lines)


def _lines_in(path: Path) -> list[_Line]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(path, "utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise ConfigError(f"{path}: {error}") from None
    sections = filter(parser.has_section, _SECTIONS)
    return [
        (section, option.replace("_", "-"), value)
        for section in sections
        for option, value in parser.items(section)
    ]


def _settings_in(lines: list[_Line]) -> Settings:
    values = {}
    for _section, option, value in sorted(lines, key=lambda line: _SECTIONS.index(line[0])):
        if value:
            values[_SYNONYMS.get(option, option)] = value
    settings = Settings()
    # The main index comes first, since it replaces those before it.
    for option in sorted(values, key=lambda option: option != "index-url"):
        words = values[option].split() if option in _LISTS else [values[option]]
        try:
            for word in words:
                settings.apply(option, word)
        except ValueError as error:
            raise ConfigError(f"pip's setting `{option}` is wrong: {error}") from None
    return settings


def _assign(table: dict[str, str], option: str, names: str) -> None:
    for name in map(str.strip, names.split(",")):
        if name == _ALL:
            table.clear()
            table[_ALL] = option
        elif name == _NONE:
            for named in [named for named in table if table[named] == option]:
                del table[named]
        else:
            table[canonicalize_name(name)] = option


def _moment(text: str) -> datetime:
    """From "2026-03-01", or from "P3D" for three days ago."""
    if days := re.fullmatch(r"P(\d{1,5})D", text, re.IGNORECASE):
        return datetime.now(UTC) - timedelta(days=int(days[1]))
    return datetime.fromisoformat(text).astimezone()
