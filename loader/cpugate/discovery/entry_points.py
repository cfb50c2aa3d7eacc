"""The plugin folders of installed packages, found without running any of their code.

It does without `importlib.metadata`, whose import takes longer than all the rest of a first call.
"""

from __future__ import annotations

import os
import sys

from cpugate._files import cause, raise_if_exhausted
from cpugate._text import debug, plugin_packages

# The last answer, and each search folder with its modification time when that was read.
_read_at: list[tuple[str, int]] = []
_found: list[tuple[str, str]] = []


def installed_folders() -> list[tuple[str, str]]:
    """Pairs of a plugin folder and its origin ("the package NAME"), sorted by package name."""
    global _read_at, _found
    # Installing a package changes the modification time of the folder that it goes to.
    now = [(entry, os.stat(entry).st_mtime_ns) for entry in _search_path()]
    if now != _read_at:
        _found = _read([entry for entry, _ in now])
        _read_at = now
    return _found


def package_folders(dotted: str) -> list[str]:
    """Where a package or a folder below it lies, as its finder says. Nothing is imported."""
    from importlib.machinery import PathFinder

    top, *below = dotted.split(".")
    for finder in sys.meta_path:
        if not hasattr(finder, "find_spec"):
            continue
        path = _search_path() if finder is PathFinder else None
        spec = finder.find_spec(top, path)
        if spec:
            roots = spec.submodule_search_locations or ()
            return [os.path.join(root, *below) for root in roots]
    return []


def _search_path() -> list[str]:
    """`sys.path`, less the current folder that Python itself puts first."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    if entries and os.path.isdir(entries[0]) and os.path.samefile(entries[0], os.curdir):
        del entries[0]
    return [entry for entry in entries if os.path.isabs(entry) and os.path.isdir(entry)]


def _read(search_path: list[str]) -> list[tuple[str, str]]:
    packages: dict[str, list[str]] = {}
    for site in search_path:
        for info in _metadata_folders(site):
            try:
                modules = plugin_packages(_text_of(info + "entry_points.txt"))
                if "" in modules:
                    raise ValueError("one names no package")
                if not modules:
                    continue
                name = _package_name(info)
                if name not in packages:  # of two with one name, Python imports the earlier
                    packages[name] = _folders(site, modules)
            except Exception as error:  # one broken package must not hide the others
                raise_if_exhausted(error)
                debug(f"the entry points of {info} can't be read: {cause(error)}")
    found = []
    for name in sorted(packages):
        for folder in packages[name]:
            found.append((folder, f"the package {name}"))
    return found


def _metadata_folders(site: str) -> list[str]:
    """The .dist-info and egg-info paths in `site`, each ending in a path separator."""
    try:
        names = os.listdir(site)
    except OSError as error:
        raise_if_exhausted(error)
        return []
    wanted = [name for name in names if name.lower().endswith((".dist-info", "egg-info"))]
    return [f"{site}{os.sep}{name}{os.sep}" for name in sorted(wanted)]


def _text_of(path: str) -> str:
    if not os.access(path, os.F_OK):
        return ""
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace")


def _package_name(info: str) -> str:
    metadata = _text_of(info + "METADATA") or _text_of(info + "PKG-INFO")
    for line in metadata.splitlines():
        if line.lower().startswith("name:"):
            return line.partition(":")[2].strip()
    folder_name = os.path.basename(info.rstrip(os.sep))  # such as "simd-1.0.dist-info"
    return folder_name.partition("-")[0]


def _folders(site: str, modules: list[str]) -> list[str]:
    folders = []
    for dotted in modules:
        installed = os.path.join(site, *dotted.split("."))
        if os.path.isdir(installed):
            folders.append(installed)
        else:  # an editable install leaves the package in its source folder
            folders += package_folders(dotted) or [installed]
    return folders
