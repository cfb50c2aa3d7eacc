"""Trees that no link leads out of: a folder that stands for /, and an unpacked archive."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import cache

from cpugate.errors import FileError
from cpugate.formats.names import is_named_like_a_library
from cpugate.inputs import archives
from cpugate.inputs.files import UNOPENED, File
from cpugate.inputs.tree import DISK, Tree
from cpugate.inputs.unpacking import Member, Unpacker

MAX_LINKS = 40  # in one path, as in Linux
_KERNEL_FOLDERS = ("proc", "sys", "dev")


class EnclosedTree(Tree):
    """A *name* is a path from the top, with slashes: `usr/lib/libz.so`."""

    def link_target(self, name: str) -> str | None:
        """None if `name` is no link. None of the folders in `name` is one."""
        raise NotImplementedError

    def path_of(self, name: str) -> str:
        return os.path.join(self.top, name) if name else self.top

    def name_of(self, path: str) -> str | None:
        """The name that `path` leads to. None if the path does not begin with the top."""
        start = os.path.join(self.top, "")
        if path == self.top:
            return ""
        if not path.startswith(start):
            return None
        return self.resolve(path.removeprefix(start).replace(os.sep, "/"))

    def resolve(self, name: str) -> str:
        """`name` with every link followed. An absolute link or `..` never leaves the tree."""
        resolved: list[str] = []
        pending = name.split("/")[::-1]
        links = 0
        while pending:
            part = pending.pop()
            if part in ("", "."):
                continue
            if part == "..":
                del resolved[-1:]
                continue
            target = self.link_target("/".join([*resolved, part]))
            if target is None or links == MAX_LINKS:
                resolved.append(part)
                continue
            links += 1
            if target.startswith("/"):
                resolved.clear()
            pending += target.split("/")[::-1]
        return "/".join(resolved)

    def real_path(self, path: str) -> str:
        name = self.name_of(path)
        return path if name is None else self.path_of(name)

    def reported_path(self, path: str) -> str:
        """Systems are full of links, so each file is shown once, where it really is."""
        real_path = self.real_path(path)
        is_dangling = real_path != path and not (self.is_file(path) or self.is_folder(path))
        return path if is_dangling else real_path

    def file_to_report(self, path: str, is_named: bool) -> File | None:
        file = self.file_at(path)
        if file is None and is_named_like_a_library(path):
            return File(UNOPENED, problem="it is a link to a file that is not there")
        return file

    def from_root(self, path: str) -> str:
        return self.path_of(path.lstrip("/")) if path.startswith("/") else path

    def paths(self) -> Iterator[str]:
        """Of every file and link."""
        folders = [self.top]
        while folders:
            folder = folders.pop()
            for name in self.listing(folder):
                path = os.path.join(folder, name)
                if self.is_folder(path) and self.real_path(path) == path:
                    folders.append(path)
                else:
                    yield path


class RootFolder(EnclosedTree):
    """A folder on disk. Its links are read, and never followed by this machine's kernel."""

    def __init__(self, top: str, is_system: bool) -> None:
        self.top = top
        self.is_system = is_system
        self._cached_link_target = cache(self._read_link)

    def link_target(self, name: str) -> str | None:
        return self._cached_link_target(name)

    def file_at(self, path: str) -> File | None:
        return DISK.file_at(self._on_disk(path))

    def is_file(self, path: str) -> bool:
        return DISK.is_file(self._on_disk(path))

    def is_folder(self, path: str) -> bool:
        return DISK.is_folder(self._on_disk(path))

    def names_in(self, folder: str) -> list[str]:
        real_folder = self._on_disk(folder)
        if not real_folder:
            raise FileError("can't be listed: it is no folder of the root")
        if self.name_of(folder) in _KERNEL_FOLDERS and os.path.ismount(real_folder):
            return []
        return DISK.names_in(real_folder)

    def read(self, path: str) -> bytes:
        return DISK.read(self._on_disk(path))

    def identity(self, path: str) -> object:
        return self.real_path(path)

    def _read_link(self, name: str) -> str | None:
        try:
            return os.readlink(self.path_of(name))
        except (OSError, ValueError):
            return None

    def _on_disk(self, path: str) -> str:
        """Empty, which names no file, if the path is outside or its links never end."""
        name = self.name_of(path)
        if name is None:
            return ""
        parts = name.split("/")
        for end in range(1, len(parts) + 1):
            if name and self.link_target("/".join(parts[:end])) is not None:
                return ""
        return self.path_of(name)


class ArchiveTree(EnclosedTree):
    """An archive's members, laid out as unpacking them would lay them out."""

    def __init__(self, top: str, unpacker: Unpacker, members: Iterable[Member] = ()) -> None:
        self.top = top
        self._unpacker = unpacker
        self._files: dict[str, File] = {}
        self._links: dict[str, str] = {}
        self._folders: dict[str, set[str]] = {"": set()}  # each with the names in it
        for member in members:
            self.add(member)

    def add(self, member: Member) -> str:
        """Unpack a member over whatever has its name. Returns the name that it gets."""
        folder, base_name = posixpath.split(member.name)
        name = posixpath.join(self.resolve(folder), base_name)
        if not base_name or (member.kind == archives.FOLDER and name in self._folders):
            return name
        file, target = member.file, member.target
        is_link = member.kind == archives.LINK
        if member.kind == archives.HARD_LINK:
            folder, base_name = posixpath.split(member.target)
            original = posixpath.join(self.resolve(folder), base_name)
            file = self._files.get(original)
            is_link = original in self._links
            target = self._links.get(original, "")
        self.remove(name)
        if member.kind == archives.FOLDER:
            self._folders[name] = set()
        elif is_link:
            self._links[name] = target
        elif file:
            self._files[name] = file
        else:
            return name
        self._enter_in_folders(name)
        return name

    def remove(self, name: str) -> None:
        """A file, a link, or a folder with all that it holds."""
        folder, base_name = posixpath.split(name)
        self._folders.get(folder, set()).discard(base_name)
        pending = [name]
        while pending:
            name = pending.pop()
            self._files.pop(name, None)
            self._links.pop(name, None)
            pending += [f"{name}/{child}" for child in self._folders.pop(name, ())]

    def children(self, folder_name: str) -> list[str]:
        """The names of what a folder holds. A link holds nothing."""
        base_names = self._folders.get(folder_name, ())
        return [posixpath.join(folder_name, base_name) for base_name in base_names]

    def link_target(self, name: str) -> str | None:
        return self._links.get(name)

    def file_at(self, path: str) -> File | None:
        return self._files.get(self.name_of(path) or "")

    def is_file(self, path: str) -> bool:
        return self.file_at(path) is not None

    def is_folder(self, path: str) -> bool:
        return self.name_of(path) in self._folders

    def names_in(self, folder: str) -> list[str]:
        name = self.name_of(folder)
        if name is None or name not in self._folders:
            raise FileError("can't be listed: it is no folder of the archive")
        return sorted(self._folders[name])

    def read(self, path: str) -> bytes:
        file = self.file_at(path)
        return self._unpacker.read(file.content) if file and file.content else b""

    def identity(self, path: str) -> object:
        file = self.file_at(path)
        return (file and file.content) or path

    def _enter_in_folders(self, name: str) -> None:
        """An archive need not list the folders above a member."""
        while name:
            folder, base_name = posixpath.split(name)
            is_known = folder in self._folders
            if not is_known:
                self._files.pop(folder, None)
                self._links.pop(folder, None)
            self._folders.setdefault(folder, set()).add(base_name)
            if is_known:
                return
            name = folder
