"""A PE file as an image."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from cpugate._region import Region
from cpugate.audit.image import (
    LINKAGE,
    POINTS_TO_IMPORT,
    Export,
    Image,
    Import,
    Segment,
    name_in,
    numbers,
)
from cpugate.formats.pe import open_image

_EXPORTS, _IMPORTS, _EXCEPTIONS, _RELOCATIONS, _DEBUG, _TLS = 0, 1, 3, 5, 6, 9
_DIR64, _MOST_CONSTRUCTORS, _CONSTRUCTORS_WITHIN = 10, 1 << 20, 4 << 20
_ARM64, _EXECUTE, _WRITE, _DEBUG_GROUPS = 0xAA64, 0x20000000, 0x80000000, 13
_CONSTRUCTOR_GROUP = re.compile(rb"(.{8})\.CRT\$X[CI]", re.DOTALL)
# MinGW's list of constructors runs from -1 to 0, and the list of destructors follows it.
_END_OF_CONSTRUCTORS = bytes(8) + b"\xff" * 8


class PeImage(Image):
    def __init__(self, region: Region) -> None:
        self._pe = open_image(region)
        self._base: int = self._pe.OPTIONAL_HEADER.ImageBase
        self._sections = [
            (
                section,
                Segment(
                    self._base + section.VirtualAddress,
                    min(section.SizeOfRawData, section.Misc_VirtualSize or section.SizeOfRawData),
                    section.PointerToRawData,
                    bool(section.Characteristics & _WRITE),
                    section.Misc_VirtualSize or section.SizeOfRawData,
                ),
            )
            for section in self._pe.sections
        ]
        super().__init__(
            region,
            (segment for _, segment in self._sections),
            (part[:2] for section, part in self._sections if section.Characteristics & _EXECUTE),
        )
        self.base = self._base  # jump tables count from it

    def _directory(self, index: int) -> bytes:
        for entry in self._pe.OPTIONAL_HEADER.DATA_DIRECTORY[index : index + 1]:
            return self.read(self._base + entry.VirtualAddress, entry.Size)
        return b""

    def functions(self) -> Sequence[int]:
        words, rows = numbers("I", self._directory(_EXCEPTIONS)), array("Q")
        is_arm = self._pe.FILE_HEADER.Machine == _ARM64
        stride = 2 if is_arm else 3
        for start, second in sorted(zip(words[::stride], words[1::stride], strict=False)):
            size = self._arm_size(second) if is_arm else max(second - start, 0)
            rows.extend((self._base + start, size))
        return rows

    def _arm_size(self, unwind: int) -> int:
        is_packed = unwind & 3
        words = unwind >> 2 & 0x7FF if is_packed else self.integer(self._base + unwind, 4) & 0x3FFFF
        return 4 * words

    def boundaries(self) -> list[int]:
        return []

    @cached_property
    def exports(self) -> list[Export]:
        fields = numbers("I", self._directory(_EXPORTS)[20:40])
        if len(fields) < 5:
            return []
        count, named, *tables = fields
        addresses = numbers("I", self.read(self._base + tables[0], 4 * min(count, 1 << 16)))
        names = numbers("I", self.read(self._base + tables[1], 4 * min(named, 1 << 16)))
        ordinals = numbers("H", self.read(self._base + tables[2], 2 * len(names)))
        offsets = dict(zip(ordinals, names, strict=False))
        return [
            Export(self._base + address, self._name(offsets[ordinal]) if ordinal in offsets else "")
            for ordinal, address in enumerate(addresses)
            if address
        ]

    def _name(self, offset: int) -> str:
        return name_in(self.read(self._base + offset, 256), 0)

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
        table, at = self._directory(_RELOCATIONS), 0
        while at + 8 <= len(table):
            page, size = numbers("I", table[at : at + 8])
            entries = numbers("H", table[at + 8 : at + size])
            yield from (self._base + page + (e & 0xFFF) for e in entries if e >> 12 == _DIR64)
            at += max(size, 8)

    @cached_property
    def pointers(self) -> array[int]:
        slots = self._relocated_slots()
        if not self._directory(_RELOCATIONS):
            # The image's base is high, so no other number is mistaken for an address.
            addresses = range(self._base, self._base + self._pe.OPTIONAL_HEADER.SizeOfImage)
            areas = (each[:2] for each in self.segments if not self.is_code(each.address))
            slots = (
                at for area in areas for at, word in self._words_in(*area) if word in addresses
            )
        rows = array("Q", self._pointers_in(slots))
        for index, slot in enumerate(self._import_slots):
            rows.extend((slot, index, POINTS_TO_IMPORT | LINKAGE))
        return rows

    def initialisers(self) -> list[int]:
        return [*self._tls_callbacks(), *self._crt_constructors(), *self._mingw_constructors()]

    def program_entry(self) -> int:
        return self._base + int(self._pe.OPTIONAL_HEADER.AddressOfEntryPoint)

    def _words(self, address: int, size: int = 4096) -> Sequence[int]:
        return numbers("Q", self.read(address, min(size, 8 * _MOST_CONSTRUCTORS)))

    def _tls_callbacks(self) -> Iterator[int]:
        table = int.from_bytes(self._directory(_TLS)[24:32], "little")
        return takewhile(self.is_code, self._words(table))

    def _crt_constructors(self) -> Iterator[int]:
        """They have a section, or else Microsoft's linker notes where it merged them."""
        tables = [part[:2] for section, part in self._sections if section.Name.startswith(b".CRT")]
        entries = numbers("I", self._directory(_DEBUG)[: 28 * 16])
        for kind, size, offset in zip(entries[3::7], entries[4::7], entries[6::7], strict=False):
            if kind == _DEBUG_GROUPS:
                groups = _CONSTRUCTOR_GROUP.findall(self.region.peek(offset, min(size, 1 << 16)))
                places = (numbers("I", group) for group in groups)
                tables += [(self._base + start, length) for start, length in places]
        for address, size in tables[:32]:
            yield from self._words(address, size)

    def _mingw_constructors(self) -> Iterator[int]:
        """Linkers put the list at the end of the code, or of the constants."""
        for section, (address, size, *_) in self._sections[:4]:
            if section.Name.startswith((b".text", b".rdata")):
                start = address + max(size - _CONSTRUCTORS_WITHIN, 0)
                data = self.read(start, _CONSTRUCTORS_WITHIN)
                end = data.rfind(_END_OF_CONSTRUCTORS)
                words = numbers("Q", data[end % 8 : max(end, 0)])[::-1]
                found = list(takewhile(self.is_code, words))
                if list(words[len(found) : len(found) + 1]) == [(1 << 64) - 1]:
                    yield from found
