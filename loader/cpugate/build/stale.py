"""Builds that an earlier run left, which would be shipped and might be chosen."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from cpugate.formats.read import read_file
from cpugate.gate.family import family_name

# What release 0.1 wrote as `_core.py`, in place of a chooser.
IMPORT_SHIM = '"""Written by cpugate."""\n\nimport cpugate\n\ncpugate.import_module(__name__)\n'


def other_members(folder: str | Path, current: Collection[str]) -> list[Path]:
    """The stamped files in `folder` that belong to the families of `current` and are not in it."""
    families = set(map(_family, current))
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = [Path(folder, n) for n in names if n not in current and _family(n) in families]
    return [path for path in paths if any(each.stamp.units for each in read_file(str(path)))]


def _family(name: str) -> tuple[str, str]:
    """Our labels follow a dot, so `core_fallback.so` is another module than `core.so`."""
    return name.partition(".")[0], family_name(name)


def remove_stale(folder: str | Path, current: Collection[str]) -> None:
    for path in other_members(folder, current):
        path.unlink()
    for stem in {name.partition(".")[0] for name in current}:
        if is_our_shim(shim := Path(folder, f"{stem}.py")):
            shim.unlink()


def is_our_shim(path: Path) -> bool:
    return path.is_file() and path.read_text(errors="replace") == IMPORT_SHIM
