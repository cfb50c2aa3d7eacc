"""The plugin folders of installed packages, found without running any of their code."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from importlib import metadata
from importlib.machinery import PathFinder

from cpugate.runtime.log import debug

GROUP = "cpugate.plugins"


def installed_folders() -> list[tuple[str, str]]:
    # Installing a package changes the time of the folder that it goes to.
    return _read(tuple((entry, os.stat(entry).st_mtime_ns) for entry in _search_path()))


def package_folders(dotted: str) -> list[str]:
    """Where a package or a folder below it lies, as its finder says. Nothing is imported."""
    top, *below = dotted.split(".")
    for finder in sys.meta_path:
        path = _search_path() if finder is PathFinder else None
        spec = finder.find_spec(top, path) if hasattr(finder, "find_spec") else None
        if spec:
            return [os.path.join(each, *below) for each in spec.submodule_search_locations or ()]
    return []


def _search_path() -> list[str]:
    """`sys.path`, less the current folder that Python puts first of its own accord."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    if entries and os.path.isdir(entries[0]) and os.path.samefile(entries[0], os.curdir):
        del entries[0]
    return [entry for entry in entries if os.path.isabs(entry) and os.path.isdir(entry)]


@lru_cache(maxsize=1)
def _read(search_path: tuple[tuple[str, int], ...]) -> list[tuple[str, str]]:
    packages: dict[str, list[str]] = {}
    for distribution in metadata.distributions(path=[entry for entry, _ in search_path]):
        try:
            points = distribution.entry_points.select(group=GROUP)
            if points and distribution.name not in packages:
                folders = (_folders(distribution, point.module) for point in points)
                packages[str(distribution.name)] = [each for found in folders for each in found]
        except Exception as error:  # one broken package must not hide the others
            debug(f"the entry points of {distribution.locate_file('')} can't be read: {error!r}")
    return [
        (folder, f"the package {name}") for name in sorted(packages) for folder in packages[name]
    ]


def _folders(distribution: metadata.Distribution, dotted: str) -> list[str]:
    installed = str(distribution.locate_file(dotted.replace(".", "/")))
    # An editable install leaves the package where it was written.
    return [installed] if os.path.isdir(installed) else package_folders(dotted) or [installed]
