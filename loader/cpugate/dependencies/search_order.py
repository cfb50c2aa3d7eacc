"""The order in which each system's loader looks for a library.

glibc's is in ld.so(8), musl's in its ldso/dynlink.c, and macOS's in dyld(1).
"""

from __future__ import annotations

import os

from cpugate.dependencies import glibc
from cpugate.dependencies.closure import Binary, is_musl
from cpugate.dependencies.search import LibrarySearch
from cpugate.formats.library import ELF, EXECUTABLE, MACH_O

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from cpugate.cpu.target import Target

    Place = tuple[str, bool]  # a path, and whether it is one of this machine's system libraries

_MUSL_NAMES = {"x86": "i386", "arm": "armhf", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_MUSL_DEFAULT = b"/lib:/usr/local/lib:/usr/lib"


def places(
    name: str, chain: Sequence[Binary], search: LibrarySearch, target: Target, only_bundled: bool
) -> Iterator[Place]:
    """The paths at which `chain[0]` looks for `name`. The rest of `chain` is what loaded it."""
    user, root = chain[0], chain[-1]
    elf = None
    if root.library.format == ELF:
        loader = _Musl if is_musl(root.library, target) else _Glibc
        elf = loader(name, chain, search, target)
        yield from elf.places(only_bundled)
    elif root.library.format == MACH_O:
        yield from ((path, user.from_system) for path in _macho_paths(name, chain, search))
    else:
        yield from ((path, False) for path in search.in_any_case(_origin(root, search), name))
    if not only_bundled:
        yield from ((path, False) for path in search.namesakes(name, user))
    if elf and "/" not in name and not target.is_host:
        # The target may not share this machine's LD_LIBRARY_PATH, so search that last.
        yield from elf.in_library_path()


class _ElfLoader:
    def __init__(
        self, name: str, chain: Sequence[Binary], search: LibrarySearch, target: Target
    ) -> None:
        self.name, self.chain, self.search, self.target = name, chain, search, target
        self.user = chain[0]

    def places(self, only_bundled: bool) -> Iterator[Place]:
        raise NotImplementedError

    def in_library_path(self) -> Iterator[Place]:
        raise NotImplementedError

    def _with_program(self, only_bundled: bool) -> Iterator[Binary]:
        """The binaries of `chain`, then the executable that would load them, if known."""
        yield from self.chain
        if not only_bundled and self.chain[-1].library.kind != EXECUTABLE:
            yield from filter(None, [self.search.program(self.target)])


class _Glibc(_ElfLoader):
    def places(self, only_bundled: bool) -> Iterator[Place]:
        user, search, target = self.user, self.search, self.target
        if "/" in self.name:
            yield from ((path, user.from_system) for path in self._expanded([self.name], user))
            return
        if not user.library.linkage.runpath:
            for owner in self._with_program(only_bundled):
                folders = self._expanded(owner.library.linkage.rpath, owner)
                yield from self._in(folders, user.from_system or owner.from_system)
        if target.is_host:
            yield from self.in_library_path()
        yield from self._in(self._expanded(user.library.linkage.runpath, user), user.from_system)
        if search.has_system(target) and not only_bundled:
            is_ours = search.is_this_machine(target)
            yield from ((search.located(path), is_ours) for path in self._cached(self.name))
            defaults = [
                f"{top}/{lib}" for lib in glibc.library_folders(target) for top in ("", "/usr")
            ]
            yield from self._in(map(search.located, defaults), is_ours)

    def in_library_path(self) -> Iterator[Place]:
        text = self.search.library_path
        owner = ("ORIGIN" in text and [*self._with_program(False)][-1]) or self.user
        folders = self._expanded(text.replace(";", ":").split(":") if text else [], owner)
        return self._in(folders, self.user.from_system)

    def _in(self, folders: Iterable[str], from_system: bool) -> Iterator[Place]:
        for folder in folders:
            subfolders = glibc.subfolders(self.target)
            tops = {each.partition("/")[0] for each in subfolders}
            present = {top for top in tops if self.search.is_folder(os.path.join(folder, top))}
            for each in subfolders:
                if each.partition("/")[0] in present:
                    yield os.path.join(folder, each, self.name), from_system
            yield os.path.join(folder, self.name), from_system

    def _expanded(self, texts: Iterable[str], owner: Binary) -> Iterator[str]:
        for text in texts:
            tokens = {
                "ORIGIN": _origin(owner, self.search),
                "PLATFORM": glibc.platform(self.target),
            }
            for lib in self._values_of_lib() if "LIB" in text else [""]:
                yield _substituted(self.search.located(text), {**tokens, "LIB": lib})

    def _values_of_lib(self) -> list[str]:
        """$LIB is the folder that holds libc. If that is unknown, return every usual value."""
        known = glibc.library_folders(self.target)
        paths = self._cached("libc.so.6") if self.search.has_system(self.target) else []
        homes = [os.path.dirname(path).removeprefix("/usr")[1:] for path in paths]
        return [lib for lib in known if lib in homes][:1] or known

    def _cached(self, name: str) -> list[str]:
        return glibc.cached_paths(self.search.system_file("/etc/ld.so.cache"), name, self.target)


class _Musl(_ElfLoader):
    def places(self, only_bundled: bool) -> Iterator[Place]:
        search, target = self.search, self.target
        if "/" in self.name:
            yield search.located(self.name), self.user.from_system
            return
        if target.is_host:
            yield from self.in_library_path()
        # Unlike glibc, musl also searches RUNPATH for indirect dependencies.
        for owner in self._with_program(only_bundled):
            texts = owner.library.linkage.runpath or owner.library.linkage.rpath
            # musl ignores the whole path if it has any token other than $ORIGIN.
            if not any("$" in _substituted(text, {"ORIGIN": ""}) for text in texts):
                origin = {"ORIGIN": _origin(owner, search)}
                folders = [_substituted(search.located(text), origin) for text in texts]
                yield from self._in(folders, self.user.from_system or owner.from_system)
        if search.has_system(target) and not only_bundled:
            arch = _MUSL_NAMES.get(target.arch, target.arch)
            listed = os.fsdecode(search.system_file(f"/etc/ld-musl-{arch}.path") or _MUSL_DEFAULT)
            yield from self._in(map(search.located, _split(listed)), search.is_this_machine(target))

    def in_library_path(self) -> Iterator[Place]:
        return self._in(_split(self.search.library_path), self.user.from_system)

    def _in(self, folders: Iterable[str], from_system: bool) -> Iterator[Place]:
        return ((os.path.join(folder, self.name), from_system) for folder in folders if folder)


def _split(path: str) -> list[str]:
    return path.replace("\n", ":").split(":")


def _substituted(text: str, values: Mapping[str, str]) -> str:
    """Replace $NAME and ${NAME} in one pass, since a value may itself hold a dollar sign."""
    result, *parts = text.split("$")
    for part in parts:
        for name, value in values.items():
            rest = part.removeprefix(f"{{{name}}}")
            if rest == part and not f"_{part[len(name) :][:1] or '/'}".isidentifier():
                rest = part.removeprefix(name)
            if rest != part:
                result += value + rest
                break
        else:
            result += "$" + part
    return result


def _origin(binary: Binary, search: LibrarySearch) -> str:
    """The binary's folder. Linux resolves symlinks for executables only; macOS always does."""
    follows = binary.library.kind == EXECUTABLE or binary.library.format == MACH_O
    return os.path.dirname(search.followed(binary.path) if follows else binary.path) or "."


def _macho_paths(name: str, chain: Sequence[Binary], search: LibrarySearch) -> list[str]:
    def expand(text: str, owner: Binary) -> str:
        text = search.located(text)
        if chain[-1].library.kind == EXECUTABLE:
            text = text.replace("@executable_path", _origin(chain[-1], search))
        return text.replace("@loader_path", _origin(owner, search))

    if not name.startswith("@rpath/"):
        return [expand(name, chain[0])]
    folders = [expand(text, owner) for owner in chain for text in owner.library.linkage.rpath]
    return [os.path.join(folder, name.removeprefix("@rpath/")) for folder in folders]
