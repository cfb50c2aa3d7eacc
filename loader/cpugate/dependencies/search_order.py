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
_MUSL_DEFAULT_PATH = b"/lib:/usr/local/lib:/usr/lib"


def places(
    name: str, chain: Sequence[Binary], search: LibrarySearch, target: Target, only_bundled: bool
) -> Iterator[Place]:
    """The paths at which `chain[0]` looks for `name`. The rest of `chain` is what loaded it."""
    user = chain[0]
    root = chain[-1]
    elf_loader = None
    if root.library.format == ELF:
        loader_class = _Musl if is_musl(root.library, target) else _Glibc
        elf_loader = loader_class(name, chain, search, target)
        yield from elf_loader.places(only_bundled)
    elif root.library.format == MACH_O:
        for path in _macho_paths(name, chain, search):
            yield path, user.from_system
    else:
        for path in search.in_any_case(_origin(root, search), name):
            yield path, False
    if not only_bundled:
        for path in search.namesakes(name, user):
            yield path, False
    if elf_loader and "/" not in name and not target.is_host:
        # The target may not share this machine's LD_LIBRARY_PATH, so search that last.
        yield from elf_loader.in_library_path()


class _ElfLoader:
    def __init__(
        self, name: str, chain: Sequence[Binary], search: LibrarySearch, target: Target
    ) -> None:
        self.name = name
        self.chain = chain
        self.user = chain[0]
        self.search = search
        self.tree = search.tree
        self.target = target

    def places(self, only_bundled: bool) -> Iterator[Place]:
        raise NotImplementedError

    def in_library_path(self) -> Iterator[Place]:
        raise NotImplementedError

    def _loaders(self, only_bundled: bool) -> Iterator[Binary]:
        """The binaries of `chain`, then the executable that would load them, if it is known."""
        yield from self.chain
        if only_bundled or self.chain[-1].library.kind == EXECUTABLE:
            return
        if program := self.search.program(self.target):
            yield program


class _Glibc(_ElfLoader):
    def places(self, only_bundled: bool) -> Iterator[Place]:
        user = self.user
        if "/" in self.name:
            for path in self._expanded([self.name], user):
                yield path, user.from_system
            return
        if not user.library.linkage.runpath:
            for owner in self._loaders(only_bundled):
                folders = self._expanded(owner.library.linkage.rpath, owner)
                yield from self._in(folders, user.from_system or owner.from_system)
        if self.target.is_host:
            yield from self.in_library_path()
        yield from self._in(self._expanded(user.library.linkage.runpath, user), user.from_system)
        if self.search.has_system(self.target) and not only_bundled:
            yield from self._in_the_system()

    def in_library_path(self) -> Iterator[Place]:
        text = self.search.library_path
        if not text:
            return
        owner = self.user
        if "ORIGIN" in text:  # here it is the program's folder
            *_, owner = self._loaders(only_bundled=False)
        folders = self._expanded(text.replace(";", ":").split(":"), owner)
        yield from self._in(folders, self.user.from_system)

    def _in_the_system(self) -> Iterator[Place]:
        is_ours = self.search.is_this_machine(self.target)
        for path in self._cached(self.name):
            yield self.tree.from_root(path), is_ours
        for folder in glibc.library_folders(self.target):
            defaults = map(self.tree.from_root, (f"/{folder}", f"/usr/{folder}"))
            yield from self._in(defaults, is_ours)

    def _in(self, folders: Iterable[str], from_system: bool) -> Iterator[Place]:
        for folder in folders:
            subfolders = glibc.subfolders(self.target)
            # Most folders have none of these, and a few tests of their tops show that.
            tops = {subfolder.partition("/")[0] for subfolder in subfolders}
            present = {top for top in tops if self.tree.is_folder(os.path.join(folder, top))}
            for subfolder in subfolders:
                if subfolder.partition("/")[0] in present:
                    yield os.path.join(folder, subfolder, self.name), from_system
            yield os.path.join(folder, self.name), from_system

    def _expanded(self, texts: Iterable[str], owner: Binary) -> Iterator[str]:
        for text in texts:
            tokens = {
                "ORIGIN": _origin(owner, self.search),
                "PLATFORM": glibc.platform(self.target),
            }
            values_of_lib = self._values_of_lib() if "LIB" in text else [""]
            for lib in values_of_lib:
                yield substituted(self.tree.from_root(text), {**tokens, "LIB": lib})

    def _values_of_lib(self) -> list[str]:
        """$LIB is the folder that holds libc. If that is unknown, return every usual value."""
        usual = glibc.library_folders(self.target)
        if not self.search.has_system(self.target):
            return usual
        libc_folders = map(os.path.dirname, self._cached("libc.so.6"))
        homes = [folder.removeprefix("/usr").removeprefix("/") for folder in libc_folders]
        for lib in usual:
            if lib in homes:
                return [lib]
        return usual

    def _cached(self, name: str) -> list[str]:
        return glibc.cached_paths(self.search.system_file("/etc/ld.so.cache"), name, self.target)


class _Musl(_ElfLoader):
    def places(self, only_bundled: bool) -> Iterator[Place]:
        if "/" in self.name:
            yield self.tree.from_root(self.name), self.user.from_system
            return
        if self.target.is_host:
            yield from self.in_library_path()
        # Unlike glibc, musl also searches RUNPATH for indirect dependencies.
        for owner in self._loaders(only_bundled):
            yield from self._in(self._own_path(owner), self.user.from_system or owner.from_system)
        if self.search.has_system(self.target) and not only_bundled:
            yield from self._in(self._system_path(), self.search.is_this_machine(self.target))

    def in_library_path(self) -> Iterator[Place]:
        return self._in(_musl_folders(self.search.library_path), self.user.from_system)

    def _own_path(self, owner: Binary) -> list[str]:
        texts = owner.library.linkage.runpath or owner.library.linkage.rpath
        # musl ignores the whole path if it has any token other than $ORIGIN.
        if any("$" in substituted(text, {"ORIGIN": ""}) for text in texts):
            return []
        tokens = {"ORIGIN": _origin(owner, self.search)}
        return [substituted(self.tree.from_root(text), tokens) for text in texts]

    def _system_path(self) -> list[str]:
        arch = _MUSL_NAMES.get(self.target.arch, self.target.arch)
        listed = self.search.system_file(f"/etc/ld-musl-{arch}.path") or _MUSL_DEFAULT_PATH
        return list(map(self.tree.from_root, _musl_folders(os.fsdecode(listed))))

    def _in(self, folders: Iterable[str], from_system: bool) -> Iterator[Place]:
        for folder in filter(None, folders):
            yield os.path.join(folder, self.name), from_system


def _musl_folders(path: str) -> list[str]:
    return path.replace("\n", ":").split(":")


def substituted(text: str, tokens: Mapping[str, str]) -> str:
    """Replace $NAME and ${NAME} in one pass, since a value may itself hold a dollar sign."""
    start, *after_dollars = text.split("$")
    return start + "".join(_with_token_replaced(part, tokens) for part in after_dollars)


def _with_token_replaced(after_dollar: str, tokens: Mapping[str, str]) -> str:
    for name, value in tokens.items():
        if after_dollar.startswith("{" + name + "}"):
            return value + after_dollar[len(name) + 2 :]
        rest = after_dollar[len(name) :]
        is_longer_name = rest[:1].isalnum() or rest[:1] == "_"  # as in $LIBRARY
        if after_dollar.startswith(name) and not is_longer_name:
            return value + rest
    return "$" + after_dollar


def _origin(binary: Binary, search: LibrarySearch) -> str:
    """The binary's folder. Linux resolves symlinks for executables only; macOS always does."""
    path = binary.path
    if binary.library.kind == EXECUTABLE or binary.library.format == MACH_O:
        path = search.tree.followed(path)
    return os.path.dirname(path) or "."


def _macho_paths(name: str, chain: Sequence[Binary], search: LibrarySearch) -> list[str]:
    root = chain[-1]

    def expanded(text: str, owner: Binary) -> str:
        text = search.tree.from_root(text)
        if root.library.kind == EXECUTABLE:
            text = text.replace("@executable_path", _origin(root, search))
        return text.replace("@loader_path", _origin(owner, search))

    if not name.startswith("@rpath/"):
        return [expanded(name, chain[0])]
    paths = []
    for owner in chain:
        for text in owner.library.linkage.rpath:
            paths.append(os.path.join(expanded(text, owner), name.removeprefix("@rpath/")))
    return paths
