"""Follow a binary's dependencies, as the system's loader would."""

from __future__ import annotations

import os

from cpugate.dependencies.closure import (
    RUNTIME,
    Binary,
    Closure,
    is_left_to_the_system,
    is_musl,
    is_the_systems,
)
from cpugate.dependencies.search import LibrarySearch
from cpugate.dependencies.search_order import places
from cpugate.formats.library import PE, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from cpugate.cpu.target import Target

MAX_DEPTH = 64
MAX_FILES = 2000

# Nearly every system has these, so it is no surprise if they are not found.
_UBIQUITOUS = (*RUNTIME, "libz.so.", "libanl.so.", "libnsl.so.", "libatomic.so.", "libc++.so.")


def resolve_closure(root: Binary, search: LibrarySearch, target: Target) -> Closure:
    """Breadth first, as loaders go. Each chain leads from a binary back to the root."""
    found: list[Binary] = []
    missing: list[str] = []
    on_musl = is_musl(root.library, target)

    def own_name(binary: Binary) -> str:
        # musl ignores SONAME.
        return "" if on_musl else _reused_as(binary.library.linkage.own_name, root.library)

    open_names = {own_name(root)}
    open_paths = {os.path.normpath(root.path)}
    chains: list[tuple[Binary, ...]] = [(root,)]
    for chain in chains:
        if len(chain) > MAX_DEPTH + 1 or len(found) > MAX_FILES:
            problem = f"its dependencies pass the limit of {MAX_DEPTH} deep or {MAX_FILES} files"
            return Closure(root, problem=problem)
        for name in chain[0].library.linkage.needed:
            key = _reused_as(name, root.library)
            if is_the_systems(name, root.library, on_musl) or (key and key in open_names):
                continue
            open_names.add(key)
            binary = _find(name, chain, search, target)
            if binary is None:
                if not name.startswith(_UBIQUITOUS):
                    missing.append(name)
            elif os.path.normpath(binary.path) not in open_paths:
                open_paths.add(os.path.normpath(binary.path))
                open_names.add(own_name(binary))
                found.append(binary)
                chains.append((binary, *chain))
    # Only the system's own libc tells whether it has had these versions backported.
    needs_marks = any(binary.library.glibc_marks for binary in (root, *found))
    if needs_marks and search.has_system(target):
        libc = _find("libc.so.6", (root,), search, target)
        if libc:
            found.append(libc)
    if root.library.format == PE:
        missing = []  # Windows has too many libraries of its own to tell
    return Closure(root, tuple(found), tuple(missing))


def merged(by_target: Mapping[str, Closure]) -> Closure:
    """One closure that stands for those of several targets."""
    first, *others = by_target.values()
    if all(_outline(closure) == _outline(first) for closure in others):
        return first
    dependencies: dict[str, Binary] = {}
    missing: list[str] = []
    for closure in by_target.values():
        dependencies |= {binary.path: binary for binary in closure.dependencies}
        missing += closure.missing
    return Closure(
        first.root,
        tuple(dependencies.values()),
        tuple(dict.fromkeys(missing)),
        by_target=tuple(by_target.items()),
    )


def _outline(closure: Closure) -> tuple[object, ...]:
    paths = [binary.path for binary in closure.dependencies]
    return paths, closure.missing, closure.lacking_versions


def _reused_as(name: str, root: Library) -> str:
    """The name under which a loader reuses a library that it has open; "" if it never does."""
    if name.startswith(("@loader_path", "$")):
        return ""
    return name.lower() if root.format == PE else name


def _find(
    name: str, chain: tuple[Binary, ...], search: LibrarySearch, target: Target
) -> Binary | None:
    users = [binary.library for binary in chain]
    if is_left_to_the_system(name, users, search.library_path):
        return None
    root = chain[-1].library
    only_bundled = name.startswith(RUNTIME)
    for path, from_system in places(name, chain, search, target, only_bundled):
        # A loader passes over another architecture's file, and stops at a damaged one.
        for library in search.read(path, from_system):
            same_kind = (library.format, library.architecture) == (root.format, root.architecture)
            if same_kind or library.damage:
                return Binary(path, library, from_system)
    return None
