"""The dependency closure, resolved as the platform's loader resolves it."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate.formats.library import ELF, EXECUTABLE, MACH_O, PE, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from cpugate.dependencies.search import LibrarySearch

MAX_DEPTH = 64
MAX_FILES = 2000

# Every process has these open already.
_ALWAYS_OPEN = ("libc.so.", "libc.musl-", "ld-linux", "ld-musl-", "ld.so.", "ld64.so.")
# Every system has these, so only a copy that comes with the binary is judged.
_RUNTIME = tuple(
    f"lib{name}.so."
    for name in ("m", "dl", "rt", "pthread", "util", "resolv", "mvec", "gcc_s", "stdc++")
)


class Binary(Frozen):
    path: str
    library: Library
    from_system: bool = False


class Closure(Frozen):
    root: Binary
    dependencies: tuple[Binary, ...] = ()
    missing: tuple[str, ...] = ()
    problem: str = ""


def resolve_closure(root: Binary, search: LibrarySearch) -> Closure:
    """Breadth first, as loaders go. Each chain leads from a binary back to the root."""
    found: list[Binary] = []
    missing: list[str] = []
    names = {_loaded_as(root.library.linkage.own_name, root.library)}
    paths = {os.path.normpath(root.path)}
    chains: list[tuple[Binary, ...]] = [(root,)]
    for chain in chains:
        if len(chain) > MAX_DEPTH + 1 or len(found) > MAX_FILES:
            problem = f"its dependencies pass the limit of {MAX_DEPTH} deep or {MAX_FILES} files"
            return Closure(root, problem=problem)
        for name in chain[0].library.linkage.needed:
            key = _loaded_as(name, root.library)
            if _is_the_systems(name, root.library) or (key and key in names):
                continue
            names.add(key)
            binary = _find(name, chain, search)
            if binary is None:
                if not name.startswith(_RUNTIME):
                    missing.append(name)
            elif os.path.normpath(binary.path) not in paths:
                paths.add(os.path.normpath(binary.path))
                names.add(_loaded_as(binary.library.linkage.own_name, root.library))
                found.append(binary)
                chains.append((binary, *chain))
    # Windows has too many libraries of its own to tell which are missing.
    return Closure(root, tuple(found), () if root.library.format == PE else tuple(missing))


def _loaded_as(name: str, root: Library) -> str:
    """The name under which a loader would reuse a library that it has open, if it would."""
    if name.startswith(("@loader_path", "$")):
        return ""
    return name.lower() if root.format == PE else name


def _is_the_systems(name: str, root: Library) -> bool:
    if root.format == MACH_O:
        return name.startswith(("/usr/lib/", "/System/"))
    return name == "libc.so" or name.startswith(_ALWAYS_OPEN)


def _find(name: str, chain: tuple[Binary, ...], search: LibrarySearch) -> Binary | None:
    root = chain[-1].library
    places = {ELF: _elf_places, MACH_O: _macho_places, PE: _pe_places}[root.format]

    def candidates() -> Iterator[tuple[str, bool]]:
        yield from ((path, chain[0].from_system) for path in places(name, chain, search))
        if not name.startswith(_RUNTIME):
            yield from ((path, search.is_disk) for path in search.default_paths(name, root))

    for path, from_system in candidates():
        # A loader passes over another architecture's file, and stops at a damaged one.
        for library in search.read(path, from_system):
            same_kind = (library.format, library.architecture) == (root.format, root.architecture)
            if same_kind or library.damage:
                return Binary(path, library, from_system)
    return None


def _origin(binary: Binary, search: LibrarySearch) -> str:
    """glibc follows a link to a program, but not one to a library. macOS follows both."""
    follows = binary.library.kind == EXECUTABLE or binary.library.format == MACH_O
    return os.path.dirname(search.followed(binary.path) if follows else binary.path) or "."


def _elf_places(name: str, chain: tuple[Binary, ...], search: LibrarySearch) -> list[str]:
    def expand(text: str, owner: Binary) -> str:
        return text.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", _origin(owner, search))

    user = chain[0]
    if "/" in name:
        return [expand(name, user)]
    runpath = user.library.linkage.runpath
    owners = () if runpath else chain
    folders = [expand(text, owner) for owner in owners for text in owner.library.linkage.rpath]
    folders += [*search.library_path, *(expand(text, user) for text in runpath)]
    return [os.path.join(folder, name) for folder in folders]


def _macho_places(name: str, chain: tuple[Binary, ...], search: LibrarySearch) -> list[str]:
    def expand(text: str, owner: Binary) -> str:
        if chain[-1].library.kind == EXECUTABLE:
            text = text.replace("@executable_path", _origin(chain[-1], search))
        return text.replace("@loader_path", _origin(owner, search))

    if not name.startswith("@rpath/"):
        return [expand(name, chain[0])]
    folders = [expand(text, owner) for owner in chain for text in owner.library.linkage.rpath]
    return [os.path.join(folder, name.removeprefix("@rpath/")) for folder in folders]


def _pe_places(name: str, chain: tuple[Binary, ...], search: LibrarySearch) -> list[str]:
    return search.in_any_case(_origin(chain[-1], search), name)
