"""Builds that an earlier run left, which would be shipped and might be chosen."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from cpugate.formats.read import read_file
from cpugate.gate.family import family_name


def other_members(folder: str | Path, current: Collection[str]) -> list[Path]:
    """The stamped files in `folder` that belong to the families of `current` and are not in it."""
    if not os.path.isdir(folder):
        return []
    families = {_family(name) for name in current}
    others = []
    for name in sorted(os.listdir(folder)):
        path = Path(folder, name)
        if name not in current and _family(name) in families and _is_stamped(path):
            others.append(path)
    return others


def remove_stale(folder: str | Path, current: Collection[str]) -> None:
    for path in other_members(folder, current):
        path.unlink()


def _family(name: str) -> tuple[str, str]:
    """Our labels follow a dot, so `core_fallback.so` is another module than `core.so`."""
    return name.partition(".")[0], family_name(name)


def _is_stamped(path: Path) -> bool:
    return any(library.stamp.units for library in read_file(str(path)))
