"""A PE file as an image."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from cpugate._files import Region
from cpugate.audit.image import (
    MAX_NAMES,
    MAX_SCANNED_BYTES,
    Callee,
    Image,
    Segment,
    name_in,
    numbers,
)
from cpugate.formats.pe import open_image

_EXPORTS, _IMPORTS, _EXCEPTIONS, _DEBUG, _TLS = 0, 1, 3, 6, 9
_ARM64, _EXECUTE, _WRITE, _DEBUG_GROUPS = 0xAA64, 0x20000000, 0x80000000, 13
_CONSTRUCTOR_GROUP = re.compile(rb"(.{8})\.CRT\$X[CI]", re.DOTALL)
# MinGW's list of constructors runs from -1 to 0, and the list of destructors follows it.
_END_OF_CONSTRUCTORS = bytes(8) + b"\xff" * 8


class PeImage(Image):
    mixes_targets = omits_leaves = True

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
                ),
            )
            for section in self._pe.sections
        ]
        super().__init__(
            region,
            (segment for _, segment in self._sections),
            (part[:2] for section, part in self._sections if section.Characteristics & _EXECUTE),
        )

    def _directory(self, index: int) -> bytes:
        for entry in self._pe.OPTIONAL_HEADER.DATA_DIRECTORY[index : index + 1]:
            return self.read(self._base + entry.VirtualAddress, entry.Size)
        return b""

    @cached_property
    def _unwind(self) -> tuple[Sequence[int], Sequence[int]]:
        words = numbers("I", self._directory(_EXCEPTIONS))
        stride = 2 if self._pe.FILE_HEADER.Machine == _ARM64 else 3
        return words[:-1:stride], words[1::stride]

    @cached_property
    def starts(self) -> Sequence[int]:
        return [self._base + offset for offset in self._unwind[0]]

    def _size(self, index: int) -> int:
        start, second = (column[index] for column in self._unwind)
        if self._pe.FILE_HEADER.Machine != _ARM64:
            return second - start
        is_packed = second & 3
        words = second >> 2 & 0x7FF if is_packed else self.integer(self._base + second, 4) & 0x3FFFF
        return 4 * words

    @cached_property
    def exports(self) -> dict[int, str]:
        fields = numbers("I", self._directory(_EXPORTS)[20:40])
        if len(fields) < 5:
            return {}
        count, named, *tables = fields
        addresses = numbers("I", self.read(self._base + tables[0], 4 * min(count, 1 << 16)))
        names = numbers("I", self.read(self._base + tables[1], 4 * min(named, 1 << 16)))
        ordinals = numbers("H", self.read(self._base + tables[2], 2 * len(names)))
        return {
            address: name_in(self.read(self._base + name, 256), 0)
            for name, ordinal in zip(names, ordinals, strict=False)
            if ordinal < len(addresses)
            and self.code_left(address := self._base + addresses[ordinal])
        }

    @cached_property
    def _import_slots(self) -> dict[int, str]:
        self._pe.parse_data_directories([_IMPORTS])
        return {
            symbol.address: (symbol.name or b"").decode("utf-8", "replace")
            for library in getattr(self._pe, "DIRECTORY_ENTRY_IMPORT", ())
            for symbol in library.imports
        }

    @cached_property
    def imports(self) -> list[str]:
        return list(self._import_slots.values())

    def pointer(self, slot: int) -> Callee:
        return self._import_slots.get(slot) or self.integer(slot)

    def is_linkage(self, slot: int) -> bool:
        return slot in self._import_slots

    def code_pointers(self) -> set[int]:
        # The image's base is high, so no other number is mistaken for an address.
        return set(filter(self.code_left, self._data_words()))

    def initialisers(self) -> list[int]:
        found = [*self._tls_callbacks(), *self._crt_constructors(), *self._mingw_constructors()]
        return [*found, self.program_entry()]

    def program_entry(self) -> int:
        return self._base + int(self._pe.OPTIONAL_HEADER.AddressOfEntryPoint)

    def _pointers(self, address: int, size: int = 8 * MAX_NAMES) -> Sequence[int]:
        return numbers("Q", self.read(address, min(size, 8 * MAX_NAMES)))

    def _tls_callbacks(self) -> Iterator[int]:
        table = int.from_bytes(self._directory(_TLS)[24:32], "little")
        return takewhile(self.code_left, self._pointers(table))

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
            yield from self._pointers(address, size)

    def _mingw_constructors(self) -> Iterator[int]:
        """Linkers put the list at the end of the code, or of the constants."""
        for section, (address, size, *_) in self._sections[:4]:
            if section.Name.startswith((b".text", b".rdata")):
                start = address + max(size - MAX_SCANNED_BYTES, 0)
                data = self.read(start, MAX_SCANNED_BYTES)
                end = data.rfind(_END_OF_CONSTRUCTORS)
                words = numbers("Q", data[end % 8 : max(end, 0)])[::-1]
                found = list(takewhile(self.code_left, words))
                if list(words[len(found) : len(found) + 1]) == [(1 << 64) - 1]:
                    yield from found
