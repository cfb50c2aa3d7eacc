"""An ELF file's symbols: its tables of them, and look-ups by name or by address."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import compress, count
from operator import itemgetter, not_
from struct import Struct

from cpugate._region import Region
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.tables import SHORT_NAME_BYTES, name_in, numbers, read_table, whole_entries

# st_info has a symbol's type in its low four bits, and its binding above them.
TYPE_MASK = 0xF
STT_NOTYPE = 0
STT_OBJECT = 1
STT_FUNC = 2
STT_FILE = 4
STT_TLS = 6
STT_GNU_IFUNC = 10
BINDING_SHIFT = 4
STB_GLOBAL = 1
STB_WEAK = 2
STB_GNU_UNIQUE = 10

# st_name, st_info, st_shndx, st_value, st_size. A file may have a million, so they are plain
# tuples. A symbol is undefined if its st_shndx is 0.
Symbol = tuple[int, int, int, int, int]
_FROM_32_BIT_ORDER = itemgetter(0, 3, 4, 1, 2)
_MAX_HASH_CHAIN_BYTES = 4096
_HIDDEN_VERSION = 0x8000


def _symbol_layout(elf: ElfFile) -> Struct:
    order = "<" if elf.byte_order == "little" else ">"
    return Struct(order + ("IBxHQQ" if elf.bits == 64 else "IIIBxH"))


class SymbolTable:
    """As much of a table as the file holds."""

    def __init__(self, elf: ElfFile, entries: Region, strings: Region) -> None:
        self._layout = _symbol_layout(elf)
        self._is_64_bit = elf.bits == 64
        self._byte_order = elf.byte_order
        self._entries = whole_entries(read_table(entries, 0, entries.size), self._layout.size)
        self._strings = strings

    def __len__(self) -> int:
        return len(self._entries) // self._layout.size

    def __iter__(self) -> Iterator[Symbol]:
        rows = self._layout.iter_unpack(self._entries)
        return rows if self._is_64_bit else map(_FROM_32_BIT_ORDER, rows)

    def __getitem__(self, index: int) -> Symbol:
        row = self._layout.unpack_from(self._entries, index * self._layout.size)
        return row if self._is_64_bit else _FROM_32_BIT_ORDER(row)

    def infos(self) -> bytes:
        """Each symbol's st_info."""
        return self._entries[4 if self._is_64_bit else 12 :: self._layout.size]

    def values(self) -> array[int]:
        """Each symbol's st_value."""
        if self._is_64_bit:
            return numbers("Q", self._entries, self._byte_order)[1::3]
        return numbers("I", self._entries, self._byte_order)[1::4]

    def undefined(self) -> dict[int, int]:
        """The st_name of each named symbol that the file does not define, by its index."""
        halves = numbers("H", self._entries, self._byte_order)
        sections = halves[3::12] if self._is_64_bit else halves[7::8]
        names = {index: self[index][0] for index in compress(count(), map(not_, sections))}
        return {index: name for index, name in names.items() if name}

    def read_names(self) -> bytes:
        return read_table(self._strings, 0, self._strings.size)

    def name(self, st_name: int) -> str:
        """Raises FileError if the string table has no such name."""
        return self._strings.name_at(st_name)

    def short_name(self, st_name: int) -> str:
        """A long name is cut, and a missing one is empty."""
        return name_in(self._strings.peek(st_name, SHORT_NAME_BYTES), 0)


class DynamicSymbols(SymbolTable):
    """The table that the loader uses. It is found without sections, which may be stripped."""

    def __init__(self, elf: ElfFile) -> None:
        size = _dynamic_symbol_count(elf) * _symbol_layout(elf).size
        entries = elf.mapped(elf.tag("DT_SYMTAB"), size)
        strings = elf.mapped(elf.tag("DT_STRTAB"), elf.tag("DT_STRSZ"))
        super().__init__(elf, entries, strings)
        self._elf = elf

    def defined_versions(self) -> dict[int, tuple[str, bool]]:
        """By a symbol's index: its version of this file's, and whether that is its default one."""
        elf = self._elf
        if not elf.tag("DT_VERSYM"):
            return {}
        # They are numbered in order. The first is the file's own name, and stands for no version.
        names = dict(list(enumerate(elf.defined_versions(), start=1))[1:])
        versions = _numbers_at(elf, "H", elf.tag("DT_VERSYM"), 2 * len(self))
        return {
            index: (names[version & ~_HIDDEN_VERSION], not version & _HIDDEN_VERSION)
            for index, version in enumerate(versions)
            if version & ~_HIDDEN_VERSION in names
        }

    def libraries(self) -> dict[int, str]:
        """By a symbol's index: the library that its version says it comes from, if it has one."""
        elf = self._elf
        if not elf.tag("DT_VERSYM"):
            return {}
        library_of_version = {
            version.vna_other: self.short_name(need.vn_file)
            for need, version in elf.version_needs()
        }
        versions = _numbers_at(elf, "H", elf.tag("DT_VERSYM"), 2 * len(self))
        return {
            index: library_of_version[version]
            for index, version in enumerate(versions)
            if version in library_of_version
        }


def unversioned_imports(elf: ElfFile) -> tuple[str, ...]:
    """The symbols that the file can't load without, and that name no library as their source."""
    table = DynamicSymbols(elf)
    versioned = table.libraries()
    return tuple(
        table.short_name(st_name)
        for index, (st_name, info, section, _, _) in enumerate(table)
        if not section and info >> BINDING_SHIFT == STB_GLOBAL and index not in versioned
    )


def exported_names(elf: ElfFile) -> set[str]:
    table = DynamicSymbols(elf)
    return {table.short_name(st_name) for st_name, _, section, _, _ in table if section}


def _numbers_at(elf: ElfFile, typecode: str, address: int, size: int) -> list[int]:
    data = read_table(elf.mapped(address, size), 0, size)
    return numbers(typecode, data, elf.byte_order).tolist()


def _uint32_at(elf: ElfFile, address: int) -> int:
    found = _numbers_at(elf, "I", address, 4)
    return found[0] if found else 0


def _dynamic_symbol_count(elf: ElfFile) -> int:
    """The dynamic segment does not give it, but each kind of hash table shows it."""
    if hash_table := elf.tag("DT_HASH"):
        return _uint32_at(elf, hash_table + 4)  # nchain
    hash_table = elf.tag("DT_GNU_HASH")
    if not hash_table:
        return 0
    bucket_count = _uint32_at(elf, hash_table)
    first_hashed = _uint32_at(elf, hash_table + 4)
    bloom_words = _uint32_at(elf, hash_table + 8)
    buckets = hash_table + 16 + bloom_words * elf.bits // 8
    last_chain = max(_numbers_at(elf, "I", buckets, 4 * bucket_count), default=0)
    if last_chain < first_hashed:
        # Nothing is exported, and the count is kept nowhere; the names follow the symbols.
        size = elf.tag("DT_STRTAB") - elf.tag("DT_SYMTAB")
        return max(first_hashed, size // _symbol_layout(elf).size)
    chain = buckets + 4 * (bucket_count + last_chain - first_hashed)
    for length, entry in enumerate(_numbers_at(elf, "I", chain, _MAX_HASH_CHAIN_BYTES), 1):
        if entry & 1:  # the chain's last
            return last_chain + length
    return last_chain


def section_symbols(elf: ElfFile, *section_types: str) -> Iterator[SymbolTable]:
    """The tables in the sections of these types, such as "SHT_SYMTAB"."""
    for section in elf.sections_of(*section_types):
        if section.sh_link < len(elf.sections):
            linked = elf.sections[section.sh_link]
            entries = elf.within_file(section.sh_offset, section.sh_size)
            yield SymbolTable(elf, entries, elf.within_file(linked.sh_offset, linked.sh_size))


class FunctionNames:
    """Which function holds an address. It needs the file only while it is made."""

    def __init__(self, elf: ElfFile) -> None:
        has_thumb_bit = elf.header.e_machine == "EM_ARM"
        self._is_stripped = not elf.sections_of("SHT_SYMTAB")
        # By its start: a function's size, its table of strings, and its name's offset in that.
        self._functions: dict[int, tuple[int, bytes, int]] = {}
        for table in section_symbols(elf, "SHT_SYMTAB", "SHT_DYNSYM"):
            strings = table.read_names()
            for name, info, section, start, size in table:
                if not section or info & TYPE_MASK not in (STT_FUNC, STT_GNU_IFUNC):
                    continue
                if has_thumb_bit:
                    start &= ~1
                if start not in self._functions or size > self._functions[start][0]:
                    self._functions[start] = (size, strings, name)
        self._starts = sorted(self._functions)

    def at(self, address: int) -> str:
        """Empty if no symbol covers it."""
        following = bisect_right(self._starts, address)
        if not following:
            return ""
        start = self._starts[following - 1]
        size, strings, name = self._functions[start]
        # Assembly often gives no size. In a stripped file, any unnamed function may lie between.
        is_inside = address < start + size if size else not self._is_stripped
        end = strings.find(b"\0", name)
        return strings[name:end].decode(errors="replace") if is_inside else ""


def exported_objects(elf: ElfFile, *names: str) -> dict[str, int]:
    """The addresses of those of these variables that the file defines and exports."""
    found = {}
    for table in section_symbols(elf, "SHT_DYNSYM"):
        for st_name, info, section, address, _ in table:
            if section and info & TYPE_MASK == STT_OBJECT:
                name = table.name(st_name)
                if name in names:
                    found[name] = address
    return found


def address_at(elf: ElfFile, offset: int) -> int:
    """The address that this byte of the file has, before the file is moved by its loader."""
    for segment in elf.segments_of("PT_LOAD"):
        if 0 <= offset - segment.p_offset < segment.p_filesz:
            return int(offset - segment.p_offset + segment.p_vaddr)
    return offset
