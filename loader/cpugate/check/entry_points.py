"""In a package, a linked library's entry points are what its users import, or look up."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cpugate.check.bundle import Bundle
from cpugate.check.sources import read_source, source_paths
from cpugate.formats.imports import Imports
from cpugate.formats.names import is_named_like_a_module
from cpugate.inputs.files import BINARY
from cpugate.packages.package import Package

_FOREIGN_CALLERS = (b"ctypes", b"cffi")
_WORD = re.compile(rb"[A-Za-z_]\w*")


def may_link_each_other(bundle: Bundle) -> bool:
    binaries = [path for path, file in bundle.files.items() if file.kind == BINARY]
    return len(binaries) > 1 and any(_may_be_linked(path, bundle) for path in binaries)


def imported_from(bundle: Bundle, imports: Mapping[str, Imports]) -> dict[str, frozenset[str]]:
    """By the path of each packaged library that others link, the names that may be called."""
    linkers_of: dict[str, list[str]] = {}
    for path, user in imports.items():
        for name in user.needed:
            linkers_of.setdefault(os.path.basename(name), []).append(path)
    wanted: dict[Package, frozenset[str]] = {}
    found = {}
    for path in imports:
        if not _may_be_linked(path, bundle):
            continue
        symbols = [imports[user].symbols for user in _users_of(path, imports, linkers_of)]
        if not symbols or None in symbols:
            continue
        owner = bundle.owners[path]
        if owner not in wanted:
            wanted[owner] = _looked_up_by(owner, bundle) | _imported_by(owner, bundle, imports)
        # A library's own constants hold its functions' names for other reasons, as in assertions.
        siblings = [user for user in imports if bundle.owners.get(user) == owner and user != path]
        looked_up = [imports[user].looked_up for user in siblings]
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


def _imported_by(owner: Package, bundle: Bundle, imports: Mapping[str, Imports]) -> frozenset[str]:
    """A file may rely on a sibling to be loaded already, and not link it."""
    own = (found for path, found in imports.items() if bundle.owners.get(path) == owner)
    return frozenset().union(*(found.symbols or () for found in own))


def _looked_up_by(owner: Package, bundle: Bundle) -> frozenset[str]:
    """Any word of Python code that calls into libraries may be the name of an export."""
    words: set[bytes] = set()
    for path in source_paths(bundle, owner):
        source = read_source(bundle, path)
        if any(caller in source for caller in _FOREIGN_CALLERS):
            words.update(_WORD.findall(source))
    return frozenset(map(bytes.decode, words))


def _may_be_linked(path: str, bundle: Bundle) -> bool:
    """Anyone may call into a file that no package owns, or that the user has asked about."""
    return path in bundle.owners and path not in bundle.named and not is_named_like_a_module(path)
