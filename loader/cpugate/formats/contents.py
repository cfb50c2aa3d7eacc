"""The code and data of a binary, less what differs between any two builds of equal code."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator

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


def _elf(region: Region) -> Iterator[tuple[str, bytes]]:
    elf = ElfFile(region)
    loaded = [s for s in elf.sections if s.sh_flags & SH_FLAGS.SHF_ALLOC]
    code = [s.sh_addr for s in loaded if s.sh_flags & SH_FLAGS.SHF_EXECINSTR]
    if not code:
        yield "all", region.read(0, region.size)
        return
    # Pointers are compared as the relocations give them, counted from the start of the code.
    rela = struct.Struct(
        ("<" if elf.byte_order == "little" else ">") + ("QQq" if elf.bits == 64 else "IIi")
    )
    tables = (region.read(s.sh_offset, s.sh_size) for s in loaded if s.sh_type == "SHT_RELA")
    entries = [entry for table in tables for entry in rela.iter_unpack(table)]
    symbol_shift, word = (32, 8) if elf.bits == 64 else (8, 4)
    moved = [
        (at - code[0], i, add if i >> symbol_shift else add - code[0]) for at, i, add in entries
    ]
    yield "relocations", repr(moved).encode()
    names = elf.sections[elf.header.e_shstrndx].sh_offset
    for section in (s for s in loaded if s.sh_type not in ("SHT_RELA", "SHT_NOBITS")):
        data = bytearray(region.read(section.sh_offset, section.sh_size))
        for at in (at - section.sh_addr for at, _, _ in entries):
            if 0 <= at <= len(data) - word:
                data[at : at + word] = bytes(word)
        yield region.name_at(names + section.sh_name), bytes(data)


def _pe(region: Region) -> Iterator[tuple[str, bytes]]:
    from cpugate.formats.pe import open_image

    for section in open_image(region).sections:
        name = section.Name.rstrip(b"\0").decode("latin-1")
        yield name, region.peek(section.PointerToRawData, section.SizeOfRawData)


def _macho(region: Region) -> Iterator[tuple[str, bytes]]:
    from macholib import mach_o
    from macholib.ptypes import sizeof

    from cpugate.formats.macho import MachFile

    file = MachFile(region)
    start = sizeof(mach_o.load_command) + sizeof(mach_o.segment_command_64)
    for segment, whole in file.commands(mach_o.LC_SEGMENT_64):
        for index in range(segment.nsects):
            section = file.parse(
                mach_o.section_64, whole, start + index * sizeof(mach_o.section_64)
            )
            data = region.peek(section.offset, section.size) if section.offset else b""
            yield section.sectname.rstrip(b"\0").decode("latin-1"), data
