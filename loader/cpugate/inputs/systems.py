"""The system that an image or a root folder holds."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cpugate.cpu.target import System
from cpugate.inputs.tree import Tree

_LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
_MULTIARCH_FOLDER = re.compile(r"[\w-]+-linux-\w+")  # Debian's x86_64-linux-gnu
_MUSL_LOADER = re.compile(r"ld-musl-\w+\.so\.1")
_GLIBC_BANNER = re.compile(rb"GNU C Library [^\n\0]*?version (\d+)\.(\d+)")
_GLIBC_SYMBOL_VERSION = re.compile(rb"\0GLIBC_(\d+)\.(\d+)(?=\0)")


def system_of(tree: Tree, declared_os: str = "") -> System:
    """With two C libraries, a program may use either, so none is named."""
    found = set()
    for folder in _library_folders(tree):
        for name in tree.listing(folder):
            if _MUSL_LOADER.fullmatch(name):
                found.add(System("linux", "musl"))
            elif name == "libc.so.6":
                release = _glibc_release(tree.read(os.path.join(folder, name)))
                found.add(System("linux", "glibc", release))
    if len(found) == 1:
        return found.pop()
    return System("linux" if found else declared_os)


def _library_folders(tree: Tree) -> Iterator[str]:
    real_folders = {tree.real_path(tree.from_root(folder)) for folder in _LIBRARY_FOLDERS}
    for folder in real_folders:
        yield folder
        for name in filter(_MULTIARCH_FOLDER.fullmatch, tree.listing(folder)):
            yield os.path.join(folder, name)


def _glibc_release(libc: bytes) -> tuple[int, ...]:
    """The loader goes by symbol versions, and a distribution may add later ones to its release."""
    banner = _GLIBC_BANNER.search(libc)
    if not banner:
        return ()
    releases = [banner.groups(), *_GLIBC_SYMBOL_VERSION.findall(libc)]
    return max((int(major), int(minor)) for major, minor in releases)
