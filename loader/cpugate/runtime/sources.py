"""The folders that plugins come from, in order."""

from __future__ import annotations

import os

from cpugate._lock import LOCK
from cpugate.errors import ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_added: list[str] = []


def add_plugin_folder(folder: str | os.PathLike[str]) -> None:
    """Search `folder` for plugins, after CPUGATE_PATH and before installed packages."""
    text = os.fsdecode(folder)
    if not os.path.isdir(text):
        raise ConfigError(f"{text!r} is no folder")
    with LOCK:
        if os.path.abspath(text) not in _added:
            _added.append(os.path.abspath(text))


def sources() -> Iterator[tuple[str, str]]:
    """Each folder, and who named it. Entry points are read only if the caller gets that far."""
    for entry in os.environ.get("CPUGATE_PATH", "").split(os.pathsep):
        if entry.strip():
            yield os.path.abspath(os.path.expanduser(entry)), "CPUGATE_PATH"
    for folder in tuple(_added):
        yield folder, "add_plugin_folder"
    from cpugate.runtime.entry_points import installed_folders

    yield from installed_folders()
