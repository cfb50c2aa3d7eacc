"""The folders that plugins come from, in order, each with its catalog."""

from __future__ import annotations

import os

from cpugate._lock import LOCK
from cpugate.discovery.catalog import Catalog
from cpugate.errors import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_NAMED_BY_THE_USER = ("CPUGATE_PATH", "add_plugin_folder", "named")  # the origins of such folders
_added: dict[str, None] = {}  # an ordered set
_catalogs: dict[str, Catalog] = {}


def add_plugin_folder(folder: str | os.PathLike[str]) -> None:
    """Search a folder for plugins, after those of CPUGATE_PATH and before installed packages.

    Args:
        folder: The folder. Its sub-folders are not searched.

    Raises:
        ConfigError: It does not exist, or is not a folder.
    """
    text = os.fsdecode(folder)
    if not os.path.isdir(text):
        raise ConfigError(f"{text!r} is no folder")
    with LOCK:
        _added[os.path.abspath(text)] = None


def read_catalogs() -> list[Catalog]:
    """Read every source anew. The caller must hold `LOCK`."""
    _catalogs.clear()
    for folder, origin in (*_named_folders(), *_installed_folders()):
        if folder not in _catalogs:
            _catalogs[folder] = Catalog(folder, origin)
    return list(_catalogs.values())


def catalogs_with(name: str) -> Iterator[Catalog]:
    """The sources that have this operator or namespace. The caller must hold `LOCK`."""
    named = [_current_catalog(folder, origin, name) for folder, origin in _named_folders()]
    found = overrides_first([catalog for catalog in named if name in catalog], name)
    yield from found
    installed = [catalog for catalog in _installed_catalogs(name) if name in catalog]
    yield from overrides_first(installed, name)
    if not (found or installed):
        # Rewriting a file in place leaves its folder unchanged, so a kept catalog may miss it.
        yield from overrides_first(
            [catalog for catalog in read_catalogs() if name in catalog], name
        )


def overrides_first(catalogs: Iterable[Catalog], name: str) -> list[Catalog]:
    """Among the folders that the user has named, and again among the installed packages."""

    def rank(catalog: Catalog) -> tuple[bool, bool]:
        return catalog.origin not in _NAMED_BY_THE_USER, name not in catalog.overriding

    return sorted(catalogs, key=rank)


def _installed_catalogs(name: str) -> Iterator[Catalog]:
    for folder, origin in _installed_folders():
        # To save `stat` calls, recheck a package that lacked the name only if no source has it.
        if folder not in _catalogs or name in _catalogs[folder]:
            yield _current_catalog(folder, origin, name)


def _current_catalog(folder: str, origin: str, name: str) -> Catalog:
    if folder not in _catalogs or not _catalogs[folder].is_current(name):
        _catalogs[folder] = Catalog(folder, origin)
    return _catalogs[folder]


def _named_folders() -> Iterator[tuple[str, str]]:
    for entry in os.environ.get("CPUGATE_PATH", "").split(os.pathsep):
        if entry.strip():
            yield os.path.abspath(os.path.expanduser(entry)), "CPUGATE_PATH"
    for folder in tuple(_added):
        yield folder, "add_plugin_folder"


def _installed_folders() -> list[tuple[str, str]]:
    from cpugate.discovery.entry_points import installed_folders

    return installed_folders()
