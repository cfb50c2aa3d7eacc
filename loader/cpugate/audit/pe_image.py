"""A PE file as an image."""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from cpugate._region import Region
from cpugate.audit._engine import POINTER_IS_LINKAGE, POINTS_TO_IMPORT
from cpugate.audit.exports import PUBLIC, Exports
from cpugate.audit.image import Area, Image, Import, Segment
from cpugate.formats.pe import open_image
from cpugate.formats.tables import name_in, numbers, whole_entries

# The data directories, and other numbers from Microsoft's "PE Format".
_EXPORTS = 0
_IMPORTS = 1
_EXCEPTIONS = 3
_RELOCATIONS = 5
_DEBUG = 6
_TLS = 9
_MACHINE_ARM64 = 0xAA64
_SCN_MEM_EXECUTE = 0x20000000
_SCN_MEM_WRITE = 0x80000000
_REL_BASED_DIR64 = 10
_DEBUG_ENTRY = struct.Struct("<12xII4xI")  # Type, SizeOfData, PointerToRawData
_DEBUG_TYPE_POGO = 13  # it lists the groups that the linker merged into sections

# What is read of tables whose size a damaged file may overstate.
_MAX_EXPORTS = 1 << 16
_MAX_NAME_BYTES = 256
_MAX_TLS_CALLBACKS = 512
_MAX_CONSTRUCTORS = 1 << 20
_MAX_CONSTRUCTOR_TABLES = 32
_MAX_DEBUG_ENTRIES = 16
_MAX_DEBUG_BYTES = 1 << 16
# MinGW's list of constructors is looked for at the end of each of the first sections.
_MINGW_SEARCH_SECTIONS = 4
_MINGW_SEARCH_BYTES = 4 << 20

_CONSTRUCTOR_GROUP = re.compile(rb"(.{8})\.CRT\$X[CI]", re.DOTALL)
# MinGW's list of constructors runs from -1 to 0, and the list of destructors follows it.
_END_OF_CONSTRUCTORS = bytes(8) + b"\xff" * 8
_MINUS_ONE = (1 << 64) - 1


class PeImage(Image):
    def __init__(self, region: Region) -> None:
        self._pe = open_image(region)
        self._base: int = self._pe.OPTIONAL_HEADER.ImageBase
        self._sections = [(section, self._segment_of(section)) for section in self._pe.sections]
        code = [
            segment.area
            for section, segment in self._sections
            if section.Characteristics & _SCN_MEM_EXECUTE
        ]
        super().__init__(region, (segment for _, segment in self._sections), code)
        self.base = self._base  # jump tables count from it

    def _segment_of(self, section: Any) -> Segment:
        memory_size = section.Misc_VirtualSize or section.SizeOfRawData
        return Segment(
            address=self._base + section.VirtualAddress,
            size=min(section.SizeOfRawData, memory_size),
            offset=section.PointerToRawData,
            is_writable=bool(section.Characteristics & _SCN_MEM_WRITE),
            memory_size=memory_size,
        )

    def _directory(self, index: int) -> bytes:
        directories = self._pe.OPTIONAL_HEADER.DATA_DIRECTORY
        if index >= len(directories):
            return b""
        return self.read(self._base + directories[index].VirtualAddress, directories[index].Size)

    @cached_property
    def functions(self) -> Sequence[int]:
        words = numbers("I", self._directory(_EXCEPTIONS))
        rows = array("Q")
        if self._pe.FILE_HEADER.Machine == _MACHINE_ARM64:
            for start, unwind in sorted(zip(words[::2], words[1::2], strict=False)):
                rows.extend((self._base + start, self._arm_size(unwind)))
        else:
            for start, stop in sorted(zip(words[::3], words[1::3], strict=False)):
                rows.extend((self._base + start, max(stop - start, 0)))
        return rows

    def _arm_size(self, unwind: int) -> int:
        """The word either holds a function's unwind data, or says where that is."""
        is_packed = unwind & 3
        if is_packed:
            instructions = (unwind >> 2) & 0x7FF
        else:
            instructions = self.integer(self._base + unwind, 4) & 0x3FFFF
        return 4 * instructions

    def boundaries(self) -> list[int]:
        return []

    @cached_property
    def exports(self) -> Exports:
        fields = numbers("I", self._directory(_EXPORTS)[20:40])
        if len(fields) < 5:
            return Exports.of([])
        count, name_count, address_table, name_table, ordinal_table = fields
        addresses = numbers(
            "I", self.read(self._base + address_table, 4 * min(count, _MAX_EXPORTS))
        )
        names = numbers("I", self.read(self._base + name_table, 4 * min(name_count, _MAX_EXPORTS)))
        ordinals = numbers("H", self.read(self._base + ordinal_table, 2 * len(names)))
        offsets = dict(zip(ordinals, names, strict=False))
        rows = []
        for ordinal, address in enumerate(addresses):
            if address:
                name = self._name(offsets[ordinal]) if ordinal in offsets else ""
                rows.append((self._base + address, PUBLIC, name))
        return Exports.of(rows)

    def _name(self, offset: int) -> str:
        return name_in(self.read(self._base + offset, _MAX_NAME_BYTES), 0)

    @cached_property
    def _import_slots(self) -> dict[int, Import]:
        self._pe.parse_data_directories([_IMPORTS])
        return {
            symbol.address: Import(name_in(symbol.name or b"", 0), name_in(library.dll, 0))
            for library in getattr(self._pe, "DIRECTORY_ENTRY_IMPORT", ())
            for symbol in library.imports
        }

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._import_slots.values())

    def _relocated_slots(self) -> Iterator[int]:
        table = self._directory(_RELOCATIONS)
        block = 0
        while block + 8 <= len(table):
            page, size = numbers("I", table[block : block + 8])
            for entry in numbers("H", table[block + 8 : block + size]):
                if entry >> 12 == _REL_BASED_DIR64:
                    yield self._base + page + (entry & 0xFFF)
            block += max(size, 8)

    def _slots_that_look_like_pointers(self) -> Iterator[int]:
        """The image's base is high, so no other number is mistaken for an address."""
        addresses = range(self._base, self._base + self._pe.OPTIONAL_HEADER.SizeOfImage)
        for segment in self.segments:
            if not self.is_code(segment.address):
                yield from (
                    slot for slot, word in self._words_in(*segment.area) if word in addresses
                )

    @cached_property
    def pointers(self) -> array[int]:
        if self._directory(_RELOCATIONS):
            slots = self._relocated_slots()
        else:
            slots = self._slots_that_look_like_pointers()
        rows = array("Q", self._pointers_in(slots))
        for index, slot in enumerate(self._import_slots):
            rows.extend((slot, index, POINTS_TO_IMPORT | POINTER_IS_LINKAGE))
        return rows

    def initialisers(self) -> list[int]:
        return [*self._tls_callbacks(), *self._crt_constructors(), *self._mingw_constructors()]

    def program_entry(self) -> int:
        return self._base + int(self._pe.OPTIONAL_HEADER.AddressOfEntryPoint)

    def _tls_callbacks(self) -> Iterator[int]:
        table = int.from_bytes(self._directory(_TLS)[24:32], "little")  # AddressOfCallBacks
        return takewhile(self.is_code, numbers("Q", self.read(table, 8 * _MAX_TLS_CALLBACKS)))

    def _crt_constructors(self) -> Iterator[int]:
        """They have a section, or else Microsoft's linker notes where it merged them."""
        tables = [
            segment.area for section, segment in self._sections if section.Name.startswith(b".CRT")
        ]
        tables += self._merged_constructor_tables()
        for address, size in tables[:_MAX_CONSTRUCTOR_TABLES]:
            yield from numbers("Q", self.read(address, min(size, 8 * _MAX_CONSTRUCTORS)))

    def _merged_constructor_tables(self) -> Iterator[Area]:
        entries = self._directory(_DEBUG)[: _MAX_DEBUG_ENTRIES * _DEBUG_ENTRY.size]
        for kind, size, offset in _DEBUG_ENTRY.iter_unpack(
            whole_entries(entries, _DEBUG_ENTRY.size)
        ):
            if kind == _DEBUG_TYPE_POGO:
                groups = self.region.peek(offset, min(size, _MAX_DEBUG_BYTES))
                for place in _CONSTRUCTOR_GROUP.findall(groups):
                    start, length = numbers("I", place)
                    yield self._base + start, length

    def _mingw_constructors(self) -> Iterator[int]:
        """Linkers put the list at the end of the code, or of the constants."""
        for section, segment in self._sections[:_MINGW_SEARCH_SECTIONS]:
            if not section.Name.startswith((b".text", b".rdata")):
                continue
            start = segment.address + max(segment.size - _MINGW_SEARCH_BYTES, 0)
            data = self.read(start, _MINGW_SEARCH_BYTES)
            end = data.rfind(_END_OF_CONSTRUCTORS)
            if end < 0:
                continue
            words = numbers("Q", data[end % 8 : end])
            words.reverse()  # they run from last to first
            found = list(takewhile(self.is_code, words))
            if len(found) < len(words) and words[len(found)] == _MINUS_ONE:
                yield from found
