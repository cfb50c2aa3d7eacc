"""The indexes that uv would use, from its files and its variables."""

from __future__ import annotations

import os
import tomllib
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from cpugate._files import read_settings
from cpugate.errors import ConfigError, FileError
from cpugate.packages.resolving.settings import Settings

# Each variable, with pip's option of the same meaning. A later one overrides an earlier one.
_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_INDEX": "extra-index-url",
    "UV_FIND_LINKS": "find-links",
    "UV_CONSTRAINT": "constraint",
}
_KEYS = ("index-url", "extra-index-url", "find-links")


def add_uv_settings(settings: Settings, folder: Path) -> None:
    """Lay them over pip's. `folder` is where uv would be started."""
    options = []
    for path in _files(folder):
        try:
            table = _table_in(path)
            options += _options_in(table, path.parent)
            settings.index_of_package.update(_sources_in(table, path.parent))
        except (FileError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConfigError(f"{path}: uv's settings can't be read: {error}") from None
    for variable, option in _VARIABLES.items():
        separator = "," if option == "find-links" else None
        for value in filter(None, os.environ.get(variable, "").split(separator)):
            options.append((option, _without_its_name(value)))
    # The main index comes first, since it replaces those before it.
    for option, value in sorted(options, key=lambda pair: pair[0] != "index-url"):
        settings.apply(option, value)
    default_index, *extra_indexes = settings.indexes
    settings.indexes = [*extra_indexes, default_index]
    settings.takes_first_index = os.environ.get("UV_INDEX_STRATEGY") in (None, "first-index")
    places = [*settings.index_of_package.values(), *(value for _option, value in options)]
    for place in places:
        if place.startswith("http://"):  # which uv takes, and pip only from a trusted host
            settings.apply("trusted-host", place.split("/")[2].rpartition("@")[2])


def _files(folder: Path) -> list[Path]:
    """The system's, the user's and the project's. A later one overrides an earlier one."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG"):
        return []
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = [Path("/etc/uv/uv.toml"), Path(home, "uv/uv.toml")]
    for parent in (folder, *folder.parents):
        own = [parent / name for name in ("uv.toml", "pyproject.toml")]
        if nearest := next(filter(Path.is_file, own), None):
            files.append(nearest)
            break
    return list(filter(Path.is_file, files))


def _table_in(path: Path) -> dict[str, Any]:
    table = tomllib.loads(read_settings(str(path)).decode("utf-8-sig"))
    if path.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    return {**table, **table.get("pip", {})}


def _options_in(table: dict[str, Any], folder: Path) -> list[tuple[str, str]]:
    places = []
    for key in _KEYS:
        values = table.get(key, [])
        places += [(key, value) for value in ([values] if isinstance(values, str) else values)]
    for index in table.get("index", []):
        option = "index-url" if index.get("default") else "extra-index-url"
        if index.get("format") == "flat":
            option = "find-links"
        if not index.get("explicit"):
            places.append((option, index["url"]))
    options = [(key, _absolute(place, folder)) for key, place in places]
    if table.get("no-index"):
        options.append(("no-index", "true"))
    return options


def _sources_in(table: dict[str, Any], folder: Path) -> dict[str, str]:
    """The packages that come from one index only. On any other, the name may be a stranger's."""
    urls = {
        index.get("name"): _absolute(index["url"], folder)
        for index in table.get("index", [])
        if index.get("format") != "flat"
    }
    found = {}
    for name, sources in table.get("sources", {}).items():
        for source in sources if isinstance(sources, list) else [sources]:
            if "index" in source and source["index"] in urls:
                found[str(canonicalize_name(name))] = urls[source["index"]]
    return found


def _absolute(place: str, folder: Path) -> str:
    return place if "://" in place else str(folder / place)


def _without_its_name(value: str) -> str:
    """UV_INDEX takes `name=URL`."""
    name, _, url = value.partition("=")
    return url if "://" in url and "://" not in name else value
