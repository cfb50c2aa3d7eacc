"""Find, among a link's inputs, the code that has no stamp.

Nothing in the linked file would show it. Only ELF objects are read, as they name their sources.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.errors import FileError
from cpugate.formats.archive import members
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import STT_FILE, STT_FUNC, TYPE_MASK, section_symbols

_STAMP_SECTION = ".note.cpugate"
_ARCHIVE_MAGIC = b"!<arch>\n"


@dataclass(frozen=True)
class UnstampedUnit:
    path: str  # of the object, or of the archive that holds it
    object_name: str
    source: str


def unstamped_units(words: Sequence[str]) -> Iterator[UnstampedUnit]:
    """`words` are the arguments of a compiler that links."""
    for path in _static_inputs(words):
        # The linker will report a file that can't be read.
        with suppress(OSError, FileError), open_regular(path) as file:
            region = Region.of(file)
            objects = [(os.path.basename(path), region)]
            if region.peek(0, len(_ARCHIVE_MAGIC)) == _ARCHIVE_MAGIC:
                objects = list(members(region))
            for name, part in objects:
                source = _source_if_unstamped(part)
                if source:
                    yield UnstampedUnit(os.path.abspath(path), name, source)


def _static_inputs(words: Sequence[str]) -> list[str]:
    pieces = []
    for word in words:
        pieces += word.split(",") if word.startswith("-Wl,") else [word]
    paths = [piece for piece in pieces if piece.endswith((".o", ".a")) and os.path.isfile(piece)]
    folders = _values_of("-L", pieces)
    for name in _values_of("-l", pieces):
        files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        candidates = (os.path.join(folder, file) for folder in folders for file in files)
        found = next(filter(os.path.isfile, candidates), "")
        if found.endswith(".a"):
            paths.append(found)
    return list(dict.fromkeys(paths))


def _values_of(option: str, words: Sequence[str]) -> list[str]:
    """Of `-Ldir` and of `-L dir`."""
    values = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith(option):
            values.append(word.removeprefix(option) or following)
    return values


def _source_if_unstamped(region: Region) -> str:
    """The name of the object's source, if it has functions and no stamp."""
    if region.peek(0, 4) != b"\x7fELF":
        return ""
    elf = ElfFile(region)
    names = elf.sections[elf.header.e_shstrndx].sh_offset
    if any(region.name_at(names + section.sh_name) == _STAMP_SECTION for section in elf.sections):
        return ""
    source = ""
    has_functions = False
    for table in section_symbols(elf, "SHT_SYMTAB"):
        for name, info, section, _address, _size in table:
            if info & TYPE_MASK == STT_FILE and not source:
                source = table.name(name)
            elif info & TYPE_MASK == STT_FUNC and section:
                has_functions = True
    return source if has_functions else ""
