"""An ELF file as an image."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from cpugate._files import Region
from cpugate.audit.image import MAX_NAMES, MODULE_ENTRY, Callee, Image, Segment, name_in, numbers
from cpugate.formats.elf_file import ElfFile

_SYMBOL = struct.Struct("<IBBHQQ")
_FRAME = struct.Struct("<IIi")
_FUNC, _IFUNC = 2, 10
_PF_X, _PF_W, _SHF_EXECINSTR = 1, 2, 4
# Relocation types: x86-64's, then AArch64's.
_RELATIVE, _IRELATIVE = (8, 1027), (37, 1032)
_ABSOLUTE, _LINKAGE = (1, 257), (6, 7, 1025, 1026)
# Version 1, with a 4-byte count and 4-byte offsets: all that linkers write.
_UNWIND_HEADER = b"\x01\x1b\x03\x3b"


class ElfImage(Image):
    def __init__(self, region: Region) -> None:
        self._elf = elf = ElfFile(region)
        loads = elf.segments_of("PT_LOAD")
        # An executable segment often holds constants too, so sections are the better guide.
        code = [(s.sh_addr, s.sh_size) for s in elf.sections if s.sh_flags & _SHF_EXECINSTR]
        super().__init__(
            region,
            (Segment(s.p_vaddr, s.p_filesz, s.p_offset, bool(s.p_flags & _PF_W)) for s in loads),
            code or [(s.p_vaddr, s.p_filesz) for s in loads if s.p_flags & _PF_X],
        )

    def _tag(self, name: str) -> int:
        return self._elf.dynamic.get(name, [0])[0]

    @cached_property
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

    @cached_property
    def starts(self) -> Sequence[int]:
        base, pairs = self._unwind
        return [base + offset for offset in pairs[:-1:2]]

    def _size(self, index: int) -> int:
        base, pairs = self._unwind
        # In the large code model the fields have 8 bytes, and this is the start's sign.
        return self.integer(base + pairs[2 * index + 1] + 12, 4) or self.code_size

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

    def _name(self, offset: int) -> str:
        return name_in(self.read(self._tag("DT_STRTAB") + offset, 256), 0)

    @cached_property
    def exports(self) -> dict[int, str]:
        rows = _SYMBOL.iter_unpack(self._symbols[: MAX_NAMES * _SYMBOL.size])
        return {
            address: self._name(name)
            for name, info, _, section, address, _ in rows
            if section and info & 15 == _FUNC
        }

    @cached_property
    def imports(self) -> list[str]:
        rows = _SYMBOL.iter_unpack(self._symbols[: MAX_NAMES * _SYMBOL.size])
        return [self._name(name) for name, _, _, section, _, _ in rows if name and not section]

    def module_entries(self) -> list[int]:
        strings = self.read(self._tag("DT_STRTAB"), self._tag("DT_STRSZ"))
        offsets, at = set[int](), -1
        while (at := strings.find(MODULE_ENTRY.encode(), at + 1)) >= 0 and len(offsets) < MAX_NAMES:
            offsets.add(at)
        rows = _SYMBOL.iter_unpack(self._symbols if offsets else b"")
        return [row[4] for row in rows if row[0] in offsets and row[3]]

    def name_of(self, address: int) -> str:
        for symbols, strings in self._symbol_tables:
            key, at = address.to_bytes(8, "little"), -1
            while address and (at := symbols.find(key, at + 1)) >= 0:
                if at % _SYMBOL.size == 8 and symbols[at - 4] & 15 == _FUNC:
                    name = int.from_bytes(symbols[at - 8 : at - 4], "little")
                    return name_in(self.region.peek(strings + name, 1024), 0)
        return ""

    @cached_property
    def _symbol_tables(self) -> list[tuple[bytes, int]]:
        """Each table, with the offset of its names."""
        sections = self._elf.sections
        full = [s for s in sections if s.sh_type == "SHT_SYMTAB" and s.sh_link < len(sections)]
        return [
            (self._symbols, self._locate(self._tag("DT_STRTAB"))[0]),
            *(
                (self.table(s.sh_offset, s.sh_size), sections[s.sh_link].sh_offset)
                for s in full[:1]
            ),
        ]

    @cached_property
    def _relocations(self) -> list[tuple[Sequence[int], Sequence[int]]]:
        """The sorted run, then the rest: their slots, and their (slot, info, addend) words."""
        words = numbers("Q", self.read(self._tag("DT_RELA"), self._tag("DT_RELASZ")))
        del words[len(words) - len(words) % 3 :]
        # Linkers put the relative ones first, in order. They can number a million.
        split = 3 * self._tag("DT_RELACOUNT")
        rest = words[split:] + numbers("Q", self.read(*self._table_of_calls()))
        del words[split:], rest[len(rest) - len(rest) % 3 :]
        return [(words[::3], words), (rest[::3], rest)]

    def _table_of_calls(self) -> tuple[int, int]:
        """The relocations for the linker's stubs. A static executable has only their section."""
        if self._elf.dynamic:
            return self._tag("DT_JMPREL"), self._tag("DT_PLTRELSZ")
        sections = (s for s in self._elf.sections if s.sh_type == "SHT_RELA" and s.sh_addr)
        return next(((s.sh_addr, s.sh_size) for s in sections), (0, 0))

    @cached_property
    def _unsorted_slots(self) -> dict[int, int]:
        slots = self._relocations[1][0]
        return dict(zip(slots, range(len(slots)), strict=True))

    def _target(self, info: int, addend: int) -> Callee:
        kind, at = info & 0xFFFFFFFF, (info >> 32) * _SYMBOL.size
        if kind in _RELATIVE:
            return addend
        if kind not in _ABSOLUTE + _LINKAGE or at >= len(self._symbols):
            return 0
        name, info, _, section, address, _ = _SYMBOL.unpack_from(self._symbols, at)
        if not section:
            return self._name(name)
        return 0 if info & 15 == _IFUNC else int(address + addend)

    def pointer(self, slot: int) -> Callee:
        (slots, relative), (_, rest) = self._relocations
        index = bisect_left(slots, slot)
        if index < len(slots) and slots[index] == slot:
            return relative[3 * index + 2]
        index = self._unsorted_slots.get(slot, -1)
        if index >= 0:
            return self._target(rest[3 * index + 1], rest[3 * index + 2])
        return self.integer(slot)

    @cached_property
    def _read_only(self) -> list[range]:
        parts = self._elf.segments_of("PT_GNU_RELRO")[:1]
        return [range(part.p_vaddr, part.p_vaddr + part.p_memsz) for part in parts]

    def is_linkage(self, slot: int) -> bool:
        index = self._unsorted_slots.get(slot, -1)
        if index >= 0 and self._relocations[1][1][3 * index + 1] & 0xFFFFFFFF in _LINKAGE:
            return True
        return any(slot in part for part in self._read_only)

    def _targets(self) -> Iterator[Callee]:
        for _, words in self._relocations:
            yield from map(self._target, words[1 : 3 * MAX_NAMES : 3], words[2 : 3 * MAX_NAMES : 3])

    def code_pointers(self) -> set[int]:
        found = {at for at in self._targets() if isinstance(at, int) and self.code_left(at)}
        if self._elf.header.e_type == "ET_EXEC" or self._tag("DT_RELR"):
            found.update(self._aligned_code_addresses(self._data_words()))
        return found

    @cached_property
    def resolvers(self) -> list[int]:
        words, found = self._relocations[1][1], []
        infos = words[1::3]
        if any(kind in infos for kind in _IRELATIVE):
            found = [at for info, at in zip(infos, words[2::3], strict=True) if info in _IRELATIVE]
        if any(info & 15 == _IFUNC for info in set(self._symbols[4 :: _SYMBOL.size])):
            found += [row[4] for row in _SYMBOL.iter_unpack(self._symbols) if row[1] & 15 == _IFUNC]
        return found

    def initialisers(self) -> list[int]:
        arrays = [
            (self._tag(tag), self._tag(tag + "SZ")) for tag in ("DT_PREINIT_ARRAY", "DT_INIT_ARRAY")
        ]
        if not self._elf.dynamic:
            sections = self._elf.sections
            arrays = [(s.sh_addr, s.sh_size) for s in sections if s.sh_type == "SHT_INIT_ARRAY"][:1]
        slots = [at for start, size in arrays for at in range(start, start + size, 8)[:MAX_NAMES]]
        found = [self._tag("DT_INIT"), *map(self.pointer, slots)]
        return [address for address in found if isinstance(address, int)]

    def program_entry(self) -> int:
        return int(self._elf.header.e_entry)


def _search_table(frames: bytes) -> list[int]:
    """What the linker would have made of these frame descriptions. A static executable has none."""
    pairs, at = list[tuple[int, int]](), 0
    while at + _FRAME.size <= len(frames) and len(pairs) < 4 * MAX_NAMES:
        size, common_part, start = _FRAME.unpack_from(frames, at)
        if not size:
            break
        if common_part:
            pairs.append((at + 8 + start, at))
        at += 4 + size
    return [offset for pair in sorted(pairs) for offset in pair]
