"""The symbol versions that a closure's files ask for, and that their libraries don't define.

glibc's loader refuses such a file, as the LSB's "Symbol Versioning" has it. musl's does not look.
glibc's own versions are left out: they are judged by number, for targets without files too.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure, LackingVersions, is_musl
from cpugate.dependencies.search import LibrarySearch
from cpugate.dependencies.search_order import places


def lacking_versions(
    closure: Closure, search: LibrarySearch, target: Target
) -> Iterator[LackingVersions]:
    if is_musl(closure.root.library, target):
        return
    for user in closure.binaries:
        if user.from_system:
            continue
        needed: dict[str, list[str]] = {}
        for name, version in user.library.linkage.needed_versions:
            if not version.startswith("GLIBC_"):
                needed.setdefault(name, []).append(version)
        for name, versions in needed.items():
            provider = _provider(name, user, closure, search, target)
            if provider and (lacking := _undefined(versions, provider)):
                others = _readable(search.namesakes(name, user), user, search)
                spare = next(
                    (other.path for other in others if not _undefined(versions, other)), ""
                )
                yield LackingVersions(user.path, provider.path, lacking, spare)


def _undefined(versions: list[str], provider: Binary) -> tuple[str, ...]:
    defined = provider.library.linkage.defined_versions
    # Of a library without any versions, the loader only warns.
    return tuple(version for version in versions if defined and version not in defined)


def _provider(
    name: str, user: Binary, closure: Closure, search: LibrarySearch, target: Target
) -> Binary | None:
    """The file that the loader takes for `name`; None if it is on a system that we don't have."""
    chain = (user, closure.root)
    linked = [binary for binary in closure.dependencies if os.path.basename(binary.path) == name]
    if not search.has_system(target):
        # What was found by its name alone is a guess, since the system may have its own.
        bundled = {os.path.normpath(path) for path, _ in places(name, chain, search, target, True)}
        return next((binary for binary in linked if os.path.normpath(binary.path) in bundled), None)
    if linked and not linked[0].from_system:
        return linked[0]
    # The closure leaves out the system's runtime, such as libstdc++.
    of_conda = _in_conda_environment(name, closure.root, search)
    usual = (path for path, _from_system in places(name, chain, search, target, False))
    return next(_readable(itertools.chain(of_conda, usual), user, search), None)


def _in_conda_environment(name: str, root: Binary, search: LibrarySearch) -> Iterator[str]:
    """conda's interpreters have an RPATH, which serves every module that they load."""
    folder = root.path if search.tree.top else os.path.abspath(root.path)
    while folder != (parent := os.path.dirname(folder)):
        folder = parent
        if search.tree.is_folder(os.path.join(folder, "conda-meta")):
            yield os.path.join(folder, "lib", name)


def _readable(paths: Iterable[str], user: Binary, search: LibrarySearch) -> Iterator[Binary]:
    """Those for the user's architecture. Only their headers are wanted."""
    for path in paths:
        for library in search.read(path, from_system=True):
            if library.architecture == user.library.architecture:
                yield Binary(path, library)
