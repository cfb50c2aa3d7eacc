"""What would go wrong when auditwheel repairs a merged wheel. Pure."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Collection, Iterator

from cpugate.dependencies.search_order import substituted
from cpugate.formats.library import ELF, Library
from cpugate.inputs.wheels import installed_path
from cpugate.wheel.inputs import Input


def repair_warnings(plainest: Input, choosers: Collection[str]) -> Iterator[str]:
    """auditwheel fails on a library that no search path leads to, or bundles another copy.

    That copy would be a plain build, or a chooser without its builds.
    """
    paths = set(map(installed_path, choosers))
    names = set(map(posixpath.basename, paths))
    warned: set[str] = set()
    for user, library in sorted(plainest.binaries.items()):
        # One that is linked may be served by its user's search path.
        if library.format != ELF or plainest.is_linked(user):
            continue
        folders = _searched_folders(installed_path(user), library)
        unreached = [
            name
            for name in library.linkage.needed
            if name in names - warned
            and paths.isdisjoint(posixpath.normpath(f"{folder}/{name}") for folder in folders)
        ]
        if unreached:
            warned.update(unreached)
            options = " ".join(f"--exclude {shlex.quote(name)}" for name in unreached)
            yield (
                f"{user} has no search path to libraries that it links from this wheel; "
                f"so that it bundles no other copies, give auditwheel {options}"
            )


def _searched_folders(path: str, library: Library) -> list[str]:
    origin = posixpath.dirname(path) or "."
    entries = library.linkage.runpath or library.linkage.rpath
    return [substituted(entry, {"ORIGIN": origin}) for entry in entries]
