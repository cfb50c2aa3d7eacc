"""The symbols that an ELF file's libraries define for it."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, cast

from cpugate._region import Region
from cpugate.dependencies.closure import Closure
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import exported_names

if TYPE_CHECKING:
    from cpugate.dependencies.search import Files


def linked_exports(closure: Closure, tree: Files) -> set[str]:
    """Raises FileError if one of them is damaged."""
    names = set()
    for dependency in closure.dependencies:
        data = tree.read(dependency.path)
        file = cast(io.RawIOBase, io.BytesIO(data))
        names |= exported_names(ElfFile(Region(file, 0, len(data))))
    return names
