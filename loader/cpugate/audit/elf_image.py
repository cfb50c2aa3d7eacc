"""An ELF file as an image."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

from elftools.elf.constants import P_FLAGS, SH_FLAGS

from cpugate._region import Region
from cpugate.audit import _engine, elf_unwind
from cpugate.audit._engine import (
    POINTER_IS_LINKAGE,
    POINTS_BY_RESOLVER,
    POINTS_HERE,
    POINTS_TO_IMPORT,
)
from cpugate.audit.columns import indices_among, indices_in_range
from cpugate.audit.exports import PUBLIC, RESOLVER, WEAK, Exports
from cpugate.audit.image import Area, Image, Import, Segment
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import (
    BINDING_SHIFT,
    STB_GLOBAL,
    STT_FUNC,
    STT_GNU_IFUNC,
    STT_NOTYPE,
    STT_OBJECT,
    TYPE_MASK,
    DynamicSymbols,
    section_symbols,
)
from cpugate.formats.tables import name_in, numbers

# Relocation types: x86-64's, then AArch64's.
_RELOCATIONS = {
    **dict.fromkeys((8, 1027), _engine.RELOCATES_TO_ADDEND),  # RELATIVE
    **dict.fromkeys((37, 1032), _engine.RELOCATES_BY_RESOLVER),  # IRELATIVE
    **dict.fromkeys((1, 257), _engine.RELOCATES_TO_SYMBOL),  # 64, ABS64
    **dict.fromkeys((6, 7, 1025, 1026), _engine.RELOCATES_FOR_LINKAGE),  # GLOB_DAT, JUMP_SLOT
}
_RELOCATION_KINDS = bytes(
    _RELOCATIONS.get(number, _engine.RELOCATES_TO_NO_POINTER)
    for number in range(max(_RELOCATIONS) + 1)
)
_TLS_MODULE_OR_DESCRIPTOR = {16, 36, 1028, 1031}
_TLS_INDEX_BYTES = 16
_SECTION_NAME_BYTES = 32  # enough for those that are looked for
_MAX_PADDING_BYTES = 4096
_LOADERS_SECTIONS = ("SHT_DYNSYM", "SHT_RELA", "SHT_GNU_HASH")
_UNWINDERS_SECTIONS = (".eh_frame", ".eh_frame_hdr", ".gcc_except_table")
_DATA_SECTIONS = ("SHT_PROGBITS", "SHT_INIT_ARRAY", "SHT_PREINIT_ARRAY", "SHT_FINI_ARRAY")


def _area_of(section: Any) -> Area:
    return section.sh_addr, section.sh_size


def _export_kind(st_info: int) -> int | None:
    kind = st_info & TYPE_MASK
    if kind == STT_GNU_IFUNC:
        return RESOLVER
    if kind not in (STT_FUNC, STT_OBJECT, STT_NOTYPE):
        return None
    return PUBLIC if st_info >> BINDING_SHIFT == STB_GLOBAL else WEAK


_EXPORT_KINDS = [_export_kind(st_info) for st_info in range(256)]
_POINTER_KINDS = bytes(
    POINTS_BY_RESOLVER if kind == RESOLVER else POINTS_HERE for kind in _EXPORT_KINDS
)


class ElfImage(Image):
    def __init__(self, region: Region) -> None:
        self._elf = ElfFile(region)
        self.is_fixed = self._elf.header.e_type == "ET_EXEC"
        loads = self._elf.segments_of("PT_LOAD")
        segments = [segment for load in loads for segment in self._split_at_relro(load)]
        # An executable segment often holds constants too, so sections are the better guide.
        code = [
            _area_of(section)
            for section in self._elf.sections
            if section.sh_flags & SH_FLAGS.SHF_EXECINSTR
        ]
        mapped = [(load.p_vaddr, load.p_filesz) for load in loads if load.p_flags & P_FLAGS.PF_X]
        super().__init__(region, segments, code or mapped)
        if unflagged := self._unflagged_code(mapped):
            self._set_code(code + unflagged)

    def _unflagged_code(self, mapped: list[Area]) -> list[Area]:
        """The loader ignores sections: what it maps to run is code if a function starts there."""
        edges = {edge for part in self.code for edge in (part.start, part.stop)}
        for section in self._elf.sections:
            if section.sh_flags & SH_FLAGS.SHF_ALLOC:
                edges |= {section.sh_addr, section.sh_addr + section.sh_size}
        others = []
        for address, size in mapped:
            inside = sorted(edge for edge in edges if address < edge < address + size)
            for start, stop in pairwise([address, *inside, address + size]):
                if not self.is_code(start) and not self._is_padding(start, stop):
                    others.append((start, stop))
        if not others:
            return []
        starts = [*self.functions[::2], self.program_entry(), self._elf.tag("DT_INIT")]
        starts += [
            address
            for _, info, section, address, _ in self._symbols
            if section and info & TYPE_MASK == STT_FUNC
        ]
        starts = sorted(filter(None, starts))
        return [
            (start, stop - start)
            for start, stop in others
            if bisect_left(starts, start) < bisect_left(starts, stop)
        ]

    def _is_padding(self, start: int, stop: int) -> bool:
        return stop - start <= _MAX_PADDING_BYTES and len(set(self.read(start, stop - start))) <= 1

    def _loaders_tables(self) -> list[Area]:
        sections = [*self._elf.sections_of(*_LOADERS_SECTIONS)]
        sections += filter(None, map(self._section_named, _UNWINDERS_SECTIONS))
        areas = [*map(_area_of, sections), self._tagged_area("DT_STRTAB", "DT_STRSZ")]
        return [
            (address, size)
            for address, size in sorted(areas)
            if address and not self._overlaps_code(address, size)
        ]

    def _overlaps_code(self, address: int, size: int) -> bool:
        return any(part.start < address + size and address < part.stop for part in self.code)

    def _split_at_relro(self, load: Any) -> tuple[Segment, Segment]:
        """The loader may make the start of a segment read-only, once it has relocated it."""
        relro = self._elf.segments_of("PT_GNU_RELRO")
        protected = 0
        if relro and relro[0].p_vaddr == load.p_vaddr:
            protected = min(relro[0].p_memsz, load.p_memsz)
        in_file = min(load.p_filesz, load.p_memsz)
        start = Segment(
            address=load.p_vaddr,
            size=min(protected, in_file),
            offset=load.p_offset,
            is_writable=False,
            memory_size=protected,
        )
        rest = Segment(
            address=load.p_vaddr + protected,
            size=max(in_file - protected, 0),
            offset=load.p_offset + protected,
            is_writable=bool(load.p_flags & P_FLAGS.PF_W),
            memory_size=load.p_memsz - protected,
        )
        return start, rest

    def _tagged_area(self, address_tag: str, size_tag: str) -> Area:
        return self._elf.tag(address_tag), self._elf.tag(size_tag)

    def _section_named(self, name: str) -> Any:
        """The first that is not empty, or None."""
        sections = self._elf.sections
        if self._elf.header.e_shstrndx >= len(sections):
            return None
        names = sections[self._elf.header.e_shstrndx].sh_offset
        for section in sections:
            text = self.region.peek(names + section.sh_name, _SECTION_NAME_BYTES)
            if section.sh_size and name_in(text, 0) == name:
                return section
        return None

    def area_of_section(self, name: str) -> Area:
        """Empty if there is none."""
        section = self._section_named(name)
        return _area_of(section) if section else (0, 0)

    @cached_property
    def functions(self) -> Sequence[int]:
        for segment in self._elf.segments_of("PT_GNU_EH_FRAME"):
            if elf_unwind.has_search_table(self, segment.p_vaddr):
                return elf_unwind.functions_by_search_table(self, segment.p_vaddr)
        if section := self._section_named(".eh_frame"):
            return elf_unwind.functions_by_descriptions(self, _area_of(section))
        return ()

    def boundaries(self) -> list[int]:
        found = [
            section.sh_addr
            for section in self._elf.sections
            if section.sh_flags & SH_FLAGS.SHF_ALLOC
        ]
        # Code hands the address of such slots to the C library. With them must not go the rest of
        # the global offset table, which points to nearly everything.
        for table in self._relocation_tables():
            data = self.read(*table)
            words = numbers("Q", data)
            kinds = numbers("I", data)[2::6]  # the low half of each r_info
            for slot in compress(words[::3], map(_TLS_MODULE_OR_DESCRIPTOR.__contains__, kinds)):
                found.append(slot + _TLS_INDEX_BYTES)
        return found

    @cached_property
    def _symbols(self) -> DynamicSymbols:
        return DynamicSymbols(self._elf)

    @cached_property
    def exports(self) -> Exports:
        addresses = array("Q")
        kinds = bytearray()
        name_offsets = array("Q")
        for name, info, section, address, _ in self._symbols:
            kind = _EXPORT_KINDS[info]
            if kind is None or not section or not address:
                continue
            # Assembly language often gives a function no type.
            if info & TYPE_MASK != STT_NOTYPE or self.is_code(address):
                addresses.append(address)
                kinds.append(kind)
                name_offsets.append(name)
        return Exports(addresses, bytes(kinds), name_offsets, self._symbols.read_names)

    @cached_property
    def _imports_by_symbol(self) -> dict[int, Import]:
        libraries = self._symbols.libraries()
        return {
            index: Import(self._symbols.short_name(name), libraries.get(index, ""))
            for index, name in self._symbols.undefined().items()
        }

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._imports_by_symbol.values())

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        unnamed = set(addresses)
        if not unnamed:
            return {}
        found = super().names_of(unnamed)
        unnamed -= found.keys()
        # The full table is large, so it is read only for what the exports leave open.
        symbols = next(section_symbols(self._elf, "SHT_SYMTAB"), None) if unnamed else None
        if symbols is None:
            return found
        for index in indices_among(symbols.values(), unnamed):
            name, info, _, address, _ = symbols[index]
            if address in unnamed and info & TYPE_MASK in (STT_FUNC, STT_OBJECT):
                found[address] = symbols.short_name(name)
                unnamed.remove(address)
        return found

    def _relocation_tables(self) -> list[Area]:
        if self._elf.dynamic:
            return [
                self._tagged_area("DT_RELA", "DT_RELASZ"),
                self._tagged_area("DT_JMPREL", "DT_PLTRELSZ"),
            ]
        # A static executable has only sections, for its ifuncs: .rela.dyn and .rela.plt.
        loaded = [section for section in self._elf.sections_of("SHT_RELA") if section.sh_addr]
        return [_area_of(section) for section in loaded[:2]]

    def _relocations(self) -> array[int]:
        """The rows of `pointers` for the slots that have a relocation."""
        kinds = bytearray(self._symbols.infos().translate(_POINTER_KINDS))
        targets = self._symbols.values()
        for index, symbol in enumerate(self._imports_by_symbol):
            kinds[symbol] = POINTS_TO_IMPORT
            targets[symbol] = index
        linking = _RELOCATION_KINDS, bytes(kinds), targets.tobytes()
        rows = array("Q")
        for table in self._relocation_tables():
            rows.frombytes(_engine.elf_pointers(self.read(*table), *linking))
        return rows

    def _packed_slots(self) -> Iterator[int]:
        """DT_RELR: an even word is a slot, and an odd one a bitmap of the 63 that follow."""
        slot = 0
        for word in numbers("Q", self.read(*self._tagged_area("DT_RELR", "DT_RELRSZ"))):
            if word & 1:
                yield from (slot + 8 * bit for bit in range(1, 64) if (word >> bit) & 1)
                slot += 8 * 63
            else:
                slot = word
                yield slot

    def _data_areas(self) -> list[Area]:
        sections = self._elf.sections_of(*_DATA_SECTIONS)
        areas = [_area_of(section) for section in sections if section.sh_flags & SH_FLAGS.SHF_ALLOC]
        if not areas:
            areas = [segment.area for segment in self.segments]
        data = [(address, size) for address, size in areas if not self.is_code(address)]
        self._refuse_overlaps(data)
        return data

    def _unmarked_pointers(self, relocated: set[int]) -> Iterator[int]:
        """Nothing marks the pointers of a fixed image, so any word that may be one counts."""
        last = self.segments[-1]
        addresses = range(self.base, last.address + last.memory_size)
        for area in self._data_areas():
            for slot, word in self._words_in(*area):
                if word in addresses and slot not in relocated:
                    yield from (slot, word, POINTS_HERE)

    @cached_property
    def pointers(self) -> array[int]:
        rows = self._relocations()
        if self.is_fixed:
            rows.extend(self._unmarked_pointers(relocated=set(rows[::3])))
        rows.extend(self._pointers_in(self._packed_slots()))
        # Rust and -fno-plt call through the global offset table, where nothing is ever stored.
        got = self._section_named(".got")
        if got and got.sh_type == "SHT_PROGBITS":
            slots = range(got.sh_addr, got.sh_addr + got.sh_size)
            for row in indices_in_range(rows[::3], slots):
                rows[3 * row + 2] |= POINTER_IS_LINKAGE
        return rows

    def initialisers(self) -> list[int]:
        found = [self._elf.tag("DT_INIT")]
        if self._elf.dynamic:
            found += self._targets_in(*self._tagged_area("DT_PREINIT_ARRAY", "DT_PREINIT_ARRAYSZ"))
            found += self._targets_in(*self._tagged_area("DT_INIT_ARRAY", "DT_INIT_ARRAYSZ"))
        elif sections := self._elf.sections_of("SHT_INIT_ARRAY"):
            found += self._targets_in(*_area_of(sections[0]))
        return found

    def thread_locals(self) -> list[int]:
        return [part.p_vaddr for part in self._elf.segments_of("PT_TLS") if part.p_filesz]

    def finalisers(self) -> list[int]:
        destructors = self._targets_in(*self._tagged_area("DT_FINI_ARRAY", "DT_FINI_ARRAYSZ"))
        return [self._elf.tag("DT_FINI"), *destructors]

    def program_entry(self) -> int:
        return int(self._elf.header.e_entry)
