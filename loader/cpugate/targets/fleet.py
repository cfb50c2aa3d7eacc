"""A folder of machines."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.targets.descriptions import read_machines

# Every other file is a machine, so that none is left out of a check for its name.
_ABOUT_THE_FOLDER = (".", "readme", "license", "thumbs.db", "desktop.ini")


def read_fleet(folder: str) -> list[Target]:
    machines = []
    for name in _files(folder, ""):
        machines += read_machines(os.path.join(folder, name), os.path.splitext(name)[0])
    if not machines:
        raise ConfigError(f"{folder}: no recorded hosts or descriptions in this folder")
    return machines


def _files(folder: str, prefix: str) -> Iterator[str]:
    """The files below the sub-folder `prefix`, each by its path from `folder`."""
    for name in sorted(os.listdir(os.path.join(folder, prefix))):
        if name.lower().startswith(_ABOUT_THE_FOLDER):
            continue
        if os.path.isdir(os.path.join(folder, prefix, name)):
            yield from _files(folder, f"{prefix}{name}/")
        else:
            yield prefix + name
