"""Where dependencies are looked for: on this machine's disk, or among a wheel's members."""

from __future__ import annotations

import os
import sys

from cpugate.formats.library import ELF, PE, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    Reader = Callable[[str], tuple[Library, ...]]

_LOADER_CACHE = "/etc/ld.so.cache"
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib")


class DiskSearch:
    is_disk = True

    def __init__(
        self, read: Reader, read_system: Reader | None, environment: Mapping[str, str] = os.environ
    ) -> None:
        """The system's libraries are this machine's, so only the host has a `read_system`."""
        self._read, self._read_system = read, read_system
        listed = environment.get("LD_LIBRARY_PATH", "")
        self.library_path = listed.replace(";", ":").split(":") if listed else []

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        if not os.path.isfile(path):
            return ()
        return self._read_system(path) if from_system and self._read_system else self._read(path)

    def followed(self, path: str) -> str:
        return os.path.realpath(path) if os.path.islink(path) else path

    def in_any_case(self, folder: str, name: str) -> list[str]:
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            return []
        return [os.path.join(folder, each) for each in names if each.lower() == name.lower()]

    def default_paths(self, name: str, root: Library) -> list[str]:
        if self._read_system is None or root.format != ELF or "/" in name:
            return []
        # A relocatable Python finds its own `lib` through the RPATH of its executable.
        own = os.path.join(sys.base_prefix, "lib", name)
        return [own, *_cached_paths(name), *(f"{folder}/{name}" for folder in _DEFAULT_FOLDERS)]


def initial_environment() -> Mapping[str, str]:
    """The variables as this process's loader read them. It never sees a later change."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")[:-1]]
    except OSError:
        return os.environ
    # A process that sets its title writes over them.
    is_intact = all(equals for _, equals, _ in entries)
    return {name: value for name, _, value in entries} if is_intact else os.environ


def _cached_paths(name: str) -> list[str]:
    """The paths for `name` among the strings of ldconfig's cache."""
    try:
        with open(_LOADER_CACHE, "rb") as file:
            data = file.read()
    except OSError:
        return []
    ending = os.fsencode(f"/{name}")
    paths = [part.rpartition(b"\0")[2] + ending for part in data.split(ending + b"\0")[:-1]]
    # The loader takes a build from these folders only on a CPU that has its level.
    return [os.fsdecode(path) for path in paths if b"/glibc-hwcaps/" not in path]


class WheelSearch:
    is_disk = False
    library_path = ()

    def __init__(self, members: Mapping[str, tuple[Library, ...]]) -> None:
        self._members = {os.path.normpath(path): found for path, found in members.items()}
        self._by_name: dict[str, list[str]] = {}
        for path in sorted(self._members):
            self._by_name.setdefault(os.path.basename(path).lower(), []).append(path)

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        return self._members.get(os.path.normpath(path), ())

    def followed(self, path: str) -> str:
        return path

    def in_any_case(self, folder: str, name: str) -> list[str]:
        paths = self._by_name.get(name.lower(), [])
        return [path for path in paths if os.path.dirname(path) == os.path.normpath(folder)]

    def default_paths(self, name: str, root: Library) -> list[str]:
        """Packages load their own libraries first, or add their folders to the search."""
        name = os.path.basename(name)
        paths = self._by_name.get(name.lower(), [])
        return [path for path in paths if root.format == PE or os.path.basename(path) == name]


LibrarySearch = DiskSearch | WheelSearch
