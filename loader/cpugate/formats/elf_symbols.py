"""Look up an ELF file's symbols by name or by address."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from cpugate._region import Region
from cpugate.formats.elf_file import ElfFile

# STT_FUNC and STT_GNU_IFUNC, in the low four bits of st_info.
_FUNCTIONS = (2, 10)


def function_at(elf: ElfFile, address: int) -> str:
    """The name of the function that holds `address`. Empty if no symbol covers it."""
    nearest: tuple[int, int, Region, int] | None = None
    for strings, name, start, size, kind in _symbols(elf, "SHT_SYMTAB", "SHT_DYNSYM"):
        if kind in _FUNCTIONS:
            start -= start & (elf.header.e_machine == "EM_ARM")  # the low bit marks Thumb code
            if start <= address < start + size:
                return strings.name_at(name)
            if start <= address and (nearest is None or start > nearest[0]):
                nearest = start, size, strings, name
    # Assembly often gives no size. In a stripped file, any unnamed function may lie between.
    if nearest and not nearest[1] and any(s.sh_type == "SHT_SYMTAB" for s in elf.sections):
        return nearest[2].name_at(nearest[3])
    return ""


def exported_objects(elf: ElfFile, *names: str) -> dict[str, int]:
    """The addresses of those of these variables that the file defines and exports."""
    symbols = _symbols(elf, "SHT_DYNSYM")
    objects = ((strings.name_at(name), at) for strings, name, at, _, kind in symbols if kind == 1)
    return {name: address for name, address in objects if name in names}


def address_at(elf: ElfFile, offset: int) -> int:
    """The address that this byte of the file has, before the file is moved by its loader."""
    for segment in elf.segments_of("PT_LOAD"):
        if 0 <= offset - segment.p_offset < segment.p_filesz:
            return int(offset - segment.p_offset + segment.p_vaddr)
    return offset


def _symbols(elf: ElfFile, *tables: str) -> Iterator[tuple[Region, int, int, int, int]]:
    """Each defined symbol's string table, st_name, st_value, st_size and type."""
    order = "<" if elf.byte_order == "little" else ">"
    layout = struct.Struct(order + ("IBxHQQ" if elf.bits == 64 else "IIIBxH"))
    for section in elf.sections:
        if section.sh_type not in tables or section.sh_link >= len(elf.sections):
            continue
        linked = elf.sections[section.sh_link]
        strings = elf.region.part(linked.sh_offset, linked.sh_size)
        data = elf.region.read(section.sh_offset, section.sh_size // layout.size * layout.size)
        for fields in layout.iter_unpack(data):
            if elf.bits == 64:
                name, info, index, value, size = fields
            else:
                name, value, size, info, index = fields
            if index:
                yield strings, name, value, size, info & 0xF
