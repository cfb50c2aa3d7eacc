"""An ELF file as an image."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from cpugate._region import Region
from cpugate.audit.image import (
    LINKAGE,
    POINTS_BY_RESOLVER,
    POINTS_HERE,
    POINTS_TO_IMPORT,
    Export,
    Image,
    Import,
    Segment,
    name_in,
    numbers,
)
from cpugate.formats.elf_file import MAX_DYNAMIC_ENTRIES, ElfFile

_SYMBOL = struct.Struct("<IBBHQQ")
_FRAME = struct.Struct("<IIi")
_NEED, _VERSION = struct.Struct("<HHIII"), struct.Struct("<IHHII")
_NO_TYPE, _OBJECT, _FUNC, _IFUNC, _GLOBAL = 0, 1, 2, 10, 1
_PF_X, _PF_W, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 2, 4
# Relocation types: x86-64's, then AArch64's.
_RELATIVE, _IRELATIVE = (8, 1027), (37, 1032)
_ABSOLUTE, _LINKAGE = (1, 257), (6, 7, 1025, 1026)
# Version 1, with a 4-byte count and 4-byte offsets: all that linkers write.
_UNWIND_HEADER = b"\x01\x1b\x03\x3b"


class ElfImage(Image):
    def __init__(self, region: Region) -> None:
        self._elf = elf = ElfFile(region)
        self.is_fixed = elf.header.e_type == "ET_EXEC"
        loads = elf.segments_of("PT_LOAD")
        # An executable segment often holds constants too, so sections are the better guide.
        code = [(s.sh_addr, s.sh_size) for s in elf.sections if s.sh_flags & _SHF_EXECINSTR]
        super().__init__(
            region,
            (part for load in loads for part in self._parts(load)),
            code or [(s.p_vaddr, s.p_filesz) for s in loads if s.p_flags & _PF_X],
        )

    def _parts(self, load: Any) -> Iterator[Segment]:
        """The loader makes the start of a segment read-only, once it has relocated it."""
        size = 0
        for part in self._elf.segments_of("PT_GNU_RELRO")[:1]:
            size = min(part.p_memsz, load.p_memsz) * (part.p_vaddr == load.p_vaddr)
        held = min(load.p_filesz, load.p_memsz)
        yield Segment(load.p_vaddr, min(size, held), load.p_offset, False, size)
        rest = load.p_vaddr + size, max(held - size, 0), load.p_offset + size
        yield Segment(*rest, bool(load.p_flags & _PF_W), load.p_memsz - size)

    def _tag(self, name: str) -> int:
        return self._elf.dynamic.get(name, [0])[0]

    def _unwind(self) -> tuple[int, Sequence[int]]:
        """The base of the search table, and its pairs of function and description."""
        for segment in self._elf.segments_of("PT_GNU_EH_FRAME"):
            base = segment.p_vaddr
            if self.read(base, 4) == _UNWIND_HEADER:
                return base, numbers("i", self.read(base + 12, 8 * self.integer(base + 8, 4)))
        for section in self._elf.sections:
            if section.sh_size and self._section_name(section) == ".eh_frame":
                return section.sh_addr, _search_table(self.read(section.sh_addr, section.sh_size))
        return 0, ()

    def _section_name(self, section: Any) -> str:
        index = self._elf.header.e_shstrndx
        tables = self._elf.sections[index : index + 1]
        return "".join(name_in(self.table(t.sh_offset + section.sh_name, 32), 0) for t in tables)

    def functions(self) -> Sequence[int]:
        base, pairs = self._unwind()
        descriptions = pairs[1::2]
        first = min(descriptions, default=0)
        frames = self.read(base + first, max(descriptions, default=0) - first + 16)
        rows = array("Q")
        for start, at in zip(pairs[::2], descriptions, strict=False):
            # In the large code model the fields have 8 bytes, and this is the start's sign.
            size = int.from_bytes(frames[at - first + 12 : at - first + 16], "little")
            rows.extend((max(base + start, 0), size or self.code_size))
        return rows

    def boundaries(self) -> list[int]:
        return [section.sh_addr for section in self._elf.sections if section.sh_flags & _SHF_ALLOC]

    def _symbol_count(self) -> int:
        if table := self._tag("DT_HASH"):
            return self.integer(table + 4, 4)
        if not (table := self._tag("DT_GNU_HASH")):
            return 0
        buckets, first, filters = (self.integer(table + at, 4) for at in (0, 4, 8))
        table += 16 + 8 * filters
        last = max(numbers("I", self.read(table, 4 * buckets)), default=0)
        if last < first:
            # Nothing is exported, and the count is kept nowhere; the names follow the symbols.
            return max(first, (self._tag("DT_STRTAB") - self._tag("DT_SYMTAB")) // _SYMBOL.size)
        chain = numbers("I", self.read(table + 4 * (buckets + last - first), 4096))
        return last + next((n for n, value in enumerate(chain, 1) if value & 1), 0)

    @cached_property
    def _symbols(self) -> bytes:
        data = self.read(self._tag("DT_SYMTAB"), self._symbol_count() * _SYMBOL.size)
        return data[: len(data) - len(data) % _SYMBOL.size]

    @cached_property
    def _strings(self) -> bytes:
        return self.read(self._tag("DT_STRTAB"), self._tag("DT_STRSZ"))

    @cached_property
    def exports(self) -> list[Export]:
        return [
            Export(address, name_in(self._strings, name), info >> 4 != _GLOBAL, info & 15 == _IFUNC)
            for name, info, _, section, address, _ in _SYMBOL.iter_unpack(self._symbols)
            if section and address
            # Assembly language often gives a function no type.
            if info & 15 in (_FUNC, _IFUNC, _OBJECT)
            or (info & 15 == _NO_TYPE and self.is_code(address))
        ]

    def _libraries_by_version(self) -> dict[int, str]:
        found, address = dict[int, str](), self._tag("DT_VERNEED")
        budget = iter(range(MAX_DYNAMIC_ENTRIES))
        for _, _ in zip(range(self._tag("DT_VERNEEDNUM")), budget, strict=False):
            _, count, library, first, following = _NEED.unpack(self.read(address, _NEED.size))
            for _, _ in zip(range(count), budget, strict=False):
                _, _, index, _, step = _VERSION.unpack(self.read(address + first, _VERSION.size))
                found[index] = name_in(self._strings, library)
                first += step
            address += following
        return found

    @cached_property
    def _imports_by_symbol(self) -> dict[int, Import]:
        libraries, table = self._libraries_by_version(), self._tag("DT_VERSYM")
        count = len(self._symbols) // _SYMBOL.size
        versions = dict(enumerate(numbers("H", self.read(table, 2 * count * bool(table)))))
        return {
            index: Import(name_in(self._strings, row[0]), libraries.get(versions.get(index, 0), ""))
            for index, row in enumerate(_SYMBOL.iter_unpack(self._symbols))
            if row[0] and not row[3]
        }

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._imports_by_symbol.values())

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        wanted, sections = set(addresses), self._elf.sections
        found = super().names_of(wanted) if wanted else {}
        full = [s for s in sections if s.sh_type == "SHT_SYMTAB" and s.sh_link < len(sections)]
        for table in full[: bool(wanted - found.keys())]:
            symbols = self.table(table.sh_offset, table.sh_size - table.sh_size % _SYMBOL.size)
            for name, info, _, _, address, _ in _SYMBOL.iter_unpack(symbols):
                if address in wanted and address not in found and info & 15 in (_FUNC, _OBJECT):
                    text = self.region.peek(sections[table.sh_link].sh_offset + name, 1024)
                    found[address] = name_in(text, 0)
        return found

    def _relocation_tables(self) -> list[tuple[int, int]]:
        """A static executable has only a section, for its ifuncs."""
        if self._elf.dynamic:
            tags = (("DT_RELA", "DT_RELASZ"), ("DT_JMPREL", "DT_PLTRELSZ"))
            return [(self._tag(start), self._tag(size)) for start, size in tags]
        sections = self._elf.sections
        return [(s.sh_addr, s.sh_size) for s in sections if s.sh_type == "SHT_RELA" and s.sh_addr][
            :2
        ]

    def _relocations(self) -> array[int]:
        rows = array("Q")
        imports = {symbol: index for index, symbol in enumerate(self._imports_by_symbol)}
        for table in self._relocation_tables():
            words = numbers("Q", self.read(*table))
            for slot, info, addend in zip(words[::3], words[1::3], words[2::3], strict=False):
                if info in _RELATIVE:
                    rows.extend((slot, addend, POINTS_HERE))
                    continue
                kind, symbol = info & 0xFFFFFFFF, info >> 32
                linkage = LINKAGE * (kind in _LINKAGE)
                if kind in _IRELATIVE:
                    rows.extend((slot, addend, POINTS_BY_RESOLVER | LINKAGE))
                elif not (linkage or kind in _ABSOLUTE):
                    continue
                elif symbol in imports:
                    rows.extend((slot, imports[symbol], POINTS_TO_IMPORT | linkage))
                elif symbol * _SYMBOL.size < len(self._symbols):
                    _, info, _, _, address, _ = _SYMBOL.unpack_from(
                        self._symbols, symbol * _SYMBOL.size
                    )
                    how = POINTS_BY_RESOLVER if info & 15 == _IFUNC else POINTS_HERE
                    rows.extend((slot, (address + addend) % (1 << 64), how | linkage))
        return rows

    def _packed_slots(self) -> Iterator[int]:
        """DT_RELR: an even word is a slot, and an odd one a bitmap of the 63 that follow."""
        slot = 0
        for word in numbers("Q", self.read(self._tag("DT_RELR"), self._tag("DT_RELRSZ"))):
            if word & 1:
                yield from (slot + 8 * at for at in range(1, 64) if word >> at & 1)
                slot += 8 * 63
            else:
                yield (slot := word)

    def _data_areas(self) -> list[tuple[int, int]]:
        kinds = ("SHT_PROGBITS", "SHT_INIT_ARRAY", "SHT_PREINIT_ARRAY", "SHT_FINI_ARRAY")
        sections = [s for s in self._elf.sections if s.sh_type in kinds and s.sh_flags & _SHF_ALLOC]
        areas = [(s.sh_addr, s.sh_size) for s in sections] or [s[:2] for s in self.segments]
        return self._within_the_file([area for area in areas if not self.is_code(area[0])])

    @cached_property
    def pointers(self) -> array[int]:
        rows = self._relocations()
        if self.is_fixed:  # nothing marks its pointers, so any word that may be one counts
            relocated, last = set(rows[::3]), self.segments[-1]
            addresses = range(self.base, last.address + last.memory_size)
            for area in self._data_areas():
                for slot, word in self._words_in(*area):
                    if word in addresses and slot not in relocated:
                        rows.extend((slot, word, POINTS_HERE))
        rows.extend(self._pointers_in(self._packed_slots()))
        # Rust and -fno-plt call through the global offset table, where nothing is ever stored.
        for section in self._elf.sections:
            if section.sh_type == "SHT_PROGBITS" and self._section_name(section) == ".got":
                slots = range(section.sh_addr, section.sh_addr + section.sh_size)
                for at in [at for at, slot in enumerate(rows[::3]) if slot in slots]:
                    rows[3 * at + 2] |= LINKAGE
                break
        return rows

    def initialisers(self) -> list[int]:
        tags = ("DT_PREINIT_ARRAY", "DT_INIT_ARRAY")
        arrays = [(self._tag(tag), self._tag(tag + "SZ")) for tag in tags]
        if not self._elf.dynamic:
            sections = self._elf.sections
            arrays = [(s.sh_addr, s.sh_size) for s in sections if s.sh_type == "SHT_INIT_ARRAY"][:1]
        return [self._tag("DT_INIT"), *self._targets_in(arrays)]

    def finalisers(self) -> list[int]:
        table = self._tag("DT_FINI_ARRAY"), self._tag("DT_FINI_ARRAYSZ")
        return [self._tag("DT_FINI"), *self._targets_in([table])]

    def program_entry(self) -> int:
        return int(self._elf.header.e_entry)


def _search_table(frames: bytes) -> list[int]:
    """What the linker would have made of these frame descriptions. A static executable has none."""
    pairs, at = list[tuple[int, int]](), 0
    while at + _FRAME.size <= len(frames):
        size, common_part, start = _FRAME.unpack_from(frames, at)
        if not size:
            break
        if common_part:
            pairs.append((at + 8 + start, at))
        at += 4 + size
    return [offset for pair in sorted(pairs) for offset in pair]
