"""The code and data of a binary, less what differs between any two builds of equal code."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.constants import SH_FLAGS

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.library import ELF, PE

# These hold stamps, build ids, time stamps, or addresses that move with the stamps' size.
_LEFT_OUT = (
    *(".note", ".eh_frame", ".got", ".dynamic", ".dynsym", ".gnu.hash", ".hash", ".plt.idx"),
    *(".xdata", ".pdata", ".reloc", ".edata", ".buildid", ".debug", "/"),
    *("__cpugate", "__unwind_info", "__eh_frame"),
)


def contents_digest(path: str, format: str) -> bytes:
    """Files with equal digests behave alike. Files that behave alike may have different ones."""
    digest = hashlib.sha256()
    with open_regular(path) as file:
        region = Region.of(file)
        sections = {ELF: _elf, PE: _pe}.get(format, _macho)(region)
        for name, data in sections:
            if not name.startswith(_LEFT_OUT):
                digest.update(f"{name} {len(data)}".encode() + data)
    return digest.digest()


def code_sections(path: str, format: str) -> list[tuple[int, bytes]]:
    """The bytes of each section of instructions, after its address; that is 0 outside ELF."""
    with open_regular(path) as file:
        region = Region.of(file)
        if format != ELF:
            sections = _pe(region) if format == PE else _macho(region)
            return [(0, data) for name, data in sections if name in (".text", "__text")]
        return [
            (section.sh_addr, region.read(section.sh_offset, section.sh_size))
            for section in ElfFile(region).sections_of("SHT_PROGBITS")
            if section.sh_flags & SH_FLAGS.SHF_EXECINSTR
        ]


def _elf(region: Region) -> Iterator[tuple[str, bytes]]:
    elf = ElfFile(region)
    loaded = [section for section in elf.sections if section.sh_flags & SH_FLAGS.SHF_ALLOC]
    code = [section for section in loaded if section.sh_flags & SH_FLAGS.SHF_EXECINSTR]
    if not code:
        yield "all", region.read(0, region.size)
        return

    # Pointers are compared as the relocations give them, counted from the start of the code.
    relocations = _elf_relocations(elf, loaded)
    origin = code[0].sh_addr
    symbol_shift = 32 if elf.bits == 64 else 8
    relative = []
    for slot, info, addend in relocations:
        has_symbol = info >> symbol_shift
        relative.append((slot - origin, info, addend if has_symbol else addend - origin))
    yield "relocations", repr(relative).encode()

    names = elf.sections[elf.header.e_shstrndx].sh_offset
    word = elf.bits // 8
    for section in loaded:
        if section.sh_type in ("SHT_RELA", "SHT_NOBITS"):
            continue
        data = bytearray(region.read(section.sh_offset, section.sh_size))
        for slot, _, _ in relocations:
            offset = slot - section.sh_addr
            if 0 <= offset <= len(data) - word:
                data[offset : offset + word] = bytes(word)
        yield region.name_at(names + section.sh_name), bytes(data)


def _elf_relocations(elf: ElfFile, sections: list[Any]) -> list[tuple[int, int, int]]:
    """The r_offset, r_info and r_addend of each."""
    order = "<" if elf.byte_order == "little" else ">"
    layout = struct.Struct(order + ("QQq" if elf.bits == 64 else "IIi"))
    relocations: list[tuple[int, int, int]] = []
    for section in sections:
        if section.sh_type == "SHT_RELA":
            relocations += layout.iter_unpack(elf.region.read(section.sh_offset, section.sh_size))
    return relocations


def _pe(region: Region) -> Iterator[tuple[str, bytes]]:
    from cpugate.formats.pe import open_image

    for section in open_image(region).sections:
        name = section.Name.rstrip(b"\0").decode("latin-1")
        yield name, region.peek(section.PointerToRawData, section.SizeOfRawData)


def _macho(region: Region) -> Iterator[tuple[str, bytes]]:
    from macholib import mach_o

    from cpugate.formats.macho import MachFile

    file = MachFile(region)
    for segment, command in file.commands(mach_o.LC_SEGMENT_64):
        for section in file.sections(segment, command):
            data = region.peek(section.offset, section.size) if section.offset else b""
            yield section.sectname.rstrip(b"\0").decode("latin-1"), data
