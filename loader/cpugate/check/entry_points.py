"""In a package, a file's entry points are what its users import, or look up."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cpugate.check.bundle import Bundle
from cpugate.check.sources import read_source, source_paths
from cpugate.formats.imports import Imports
from cpugate.formats.names import is_named_like_a_module, split_suffix
from cpugate.inputs.files import BINARY
from cpugate.packages.package import Package

_FOREIGN_CALLERS = (b"ctypes", b"cffi")
_WORD = re.compile(rb"[A-Za-z_]\w*")


def has_packaged_binaries(bundle: Bundle) -> bool:
    return any(
        file.kind == BINARY and _is_packaged(path, bundle) for path, file in bundle.files.items()
    )


def imported_from(bundle: Bundle, imports: Mapping[str, Imports]) -> dict[str, frozenset[str]]:
    """By the path of each packaged module and linked library, the names that may be called."""
    linkers_of: dict[str, list[str]] = {}
    files_of: dict[Package | None, list[str]] = {}
    for path, user in imports.items():
        files_of.setdefault(bundle.owners.get(path), []).append(path)
        for name in user.needed:
            linkers_of.setdefault(os.path.basename(name), []).append(path)
    wanted: dict[Package, frozenset[str]] = {}
    found = {}
    for path, own in imports.items():
        if not _is_packaged(path, bundle):
            continue
        symbols = [imports[user].symbols for user in _users_of(path, imports, linkers_of)]
        # A plain library under a module's name is there for ctypes, whoever else links it.
        is_linked = bool(symbols) and not is_named_like_a_module(path)
        if None in symbols or not (is_linked or own.is_module):
            continue
        owner = bundle.owners[path]
        if owner not in wanted:
            # A file may rely on a sibling to be loaded already, and not link it.
            own_imports = (imports[user].symbols or () for user in files_of[owner])
            wanted[owner] = _looked_up_by(owner, bundle).union(*own_imports)
        # Code that opens a module as a library may compute the names that it looks up.
        if not is_linked and split_suffix(os.path.basename(path))[0] in wanted[owner]:
            continue
        # A library's own constants hold its functions' names for other reasons, as in assertions.
        looked_up = [imports[user].looked_up for user in files_of[owner] if user != path]
        found[path] = wanted[owner].union(*filter(None, symbols), *looked_up)
    return found


def _users_of(
    path: str, imports: Mapping[str, Imports], linkers_of: Mapping[str, list[str]]
) -> set[str]:
    """The loader also binds a file's imports to the libraries that it links only through others."""
    users: set[str] = set()
    pending = [path]
    while pending:
        linked = pending.pop()
        for name in _link_names(linked, imports[linked]):
            new_users = set(linkers_of.get(name, ())) - users
            users |= new_users
            pending += new_users
    return users


def _link_names(path: str, imports: Imports) -> set[str]:
    """A link may give a library another's name, as `libblas.so.3` does to each BLAS."""
    return {imports.own_name, os.path.basename(path)} if imports.own_name else set()


def _looked_up_by(owner: Package, bundle: Bundle) -> frozenset[str]:
    """Any word of Python code that calls into libraries may be the name of an export."""
    words: set[bytes] = set()
    for path in source_paths(bundle, owner):
        source = read_source(bundle, path)
        if any(caller in source for caller in _FOREIGN_CALLERS):
            words.update(_WORD.findall(source))
    return frozenset(map(bytes.decode, words))


def _is_packaged(path: str, bundle: Bundle) -> bool:
    """Anyone may call into a file that no package owns, or that the user has asked about."""
    return path in bundle.owners and path not in bundle.named
