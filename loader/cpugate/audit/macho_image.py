"""A Mach-O file as an image."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from macholib import mach_o

from cpugate._files import Region
from cpugate.audit.image import MAX_NAMES, Callee, Image, Segment, name_in, numbers
from cpugate.errors import FileError
from cpugate.formats.macho import MachFile

MAX_SECTIONS = 255
_SYMBOL = struct.Struct("<IBBHQ")
_SEGMENT_BYTES, _SECTION_BYTES = 72, 80
_INSTRUCTIONS, _WRITE = 0x80000400, 2
_SYMBOL_POINTERS, _INITIALISER_POINTERS, _INITIALISER_OFFSETS = (6, 7), 9, 0x16
_UNDEFINED, _LOCAL, _EXPORTED = 0x01, 0x0E, 0x0F


class MachImage(Image):
    def __init__(self, region: Region) -> None:
        self._file = file = MachFile(region)
        segments = []
        self._sections: list[Any] = []
        for segment, whole in file.commands(mach_o.LC_SEGMENT_64):
            if len(self._sections) + segment.nsects > MAX_SECTIONS:
                raise FileError(f"damaged: it has more than {MAX_SECTIONS} sections")
            address, size, offset = map(int, (segment.vmaddr, segment.filesize, segment.fileoff))
            segments.append(Segment(address, size, offset, bool(segment.initprot & _WRITE)))
            self._sections += [
                file.parse(mach_o.section_64, whole, _SEGMENT_BYTES + index * _SECTION_BYTES)
                for index in range(segment.nsects)
            ]
        code = [(int(s.addr), int(s.size)) for s in self._sections if s.flags & _INSTRUCTIONS]
        super().__init__(region, segments, code)
        self._base = next((part.address for part in self.segments if part.offset == 0), 0)

    def _command(self, kind: int) -> Any:
        return next((command for command, _ in self._file.commands(kind)), None)

    def _sections_of(self, *kinds: int) -> list[Any]:
        return [section for section in self._sections if section.flags & 0xFF in kinds]

    @cached_property
    def starts(self) -> Sequence[int]:
        command = self._command(mach_o.LC_FUNCTION_STARTS)
        found, address, shift = [], self._base, 0
        # Each is a ULEB128 distance from the one before.
        for byte in self.table(command.dataoff, command.datasize) if command else b"":
            if not (byte or shift) or shift > 63:
                break
            address += (byte & 0x7F) << shift
            shift = shift + 7 if byte & 0x80 else 0
            if not shift:
                found.append(address)
        return found

    def _size(self, index: int) -> int:
        return self.code_size

    @cached_property
    def _symbols(self) -> tuple[bytes, int]:
        """The table, and the offset of its names."""
        command = self._command(mach_o.LC_SYMTAB)
        if not command:
            return b"", 0
        data = self.table(command.symoff, command.nsyms * _SYMBOL.size)
        return data[: len(data) - len(data) % _SYMBOL.size], int(command.stroff)

    def _name(self, offset: int) -> str:
        return name_in(self.region.peek(self._symbols[1] + offset, 256), 0).removeprefix("_")

    def _symbols_of(self, kind: int) -> Iterator[tuple[int, int]]:
        rows = _SYMBOL.iter_unpack(self._symbols[0])
        return ((address, name) for name, type_, _, _, address in rows if type_ == kind)

    @cached_property
    def exports(self) -> dict[int, str]:
        return {
            at: self._name(name) for at, name in self._symbols_of(_EXPORTED) if self.code_left(at)
        }

    @cached_property
    def imports(self) -> list[str]:
        return [self._name(name) for _, name in self._symbols_of(_UNDEFINED)]

    @cached_property
    def _local_names(self) -> dict[int, int]:
        hidden = _LOCAL | 0x10
        return dict([*self._symbols_of(_LOCAL), *self._symbols_of(hidden)])

    def name_of(self, address: int) -> str:
        name = self._local_names.get(address)
        return self._name(name) if name else super().name_of(address)

    @cached_property
    def _bound_slots(self) -> dict[int, int]:
        """The index of the symbol that the loader binds each slot to."""
        command, slots = self._command(mach_o.LC_DYSYMTAB), dict[int, int]()
        for section in self._sections_of(*_SYMBOL_POINTERS) if command else ():
            count = min(section.size // 8, 4 * MAX_NAMES - len(slots))
            indices = numbers(
                "I", self.table(command.indirectsymoff + 4 * section.reserved1, 4 * count)
            )
            slots.update((section.addr + 8 * at, index) for at, index in enumerate(indices))
        return slots

    def _rebased(self, word: int) -> int:
        """A chained fixup keeps links in its high bits, and may count from the image's base."""
        address = word & (1 << 36) - 1
        if word >> 63 or not address:
            return 0
        return address if address >= self._base else self._base + address

    def pointer(self, slot: int) -> Callee:
        at = self._bound_slots.get(slot, -1) * _SYMBOL.size
        if not 0 <= at < len(self._symbols[0]):
            return self._rebased(self.integer(slot))
        name, kind, _, _, address = _SYMBOL.unpack_from(self._symbols[0], at)
        return self._name(name) if kind == _UNDEFINED else int(address)

    def is_linkage(self, slot: int) -> bool:
        return slot in self._bound_slots

    def code_pointers(self) -> set[int]:
        words = (
            word
            for section in self._sections
            if section.segname.startswith(b"__DATA") and section.offset
            for word in numbers("Q", self.read(section.addr, min(section.size, 8 * MAX_NAMES)))
        )
        return set(filter(self.is_start, map(self._rebased, words)))

    def initialisers(self) -> list[int]:
        found: list[int] = []
        for section in self._sections_of(_INITIALISER_POINTERS, _INITIALISER_OFFSETS)[:4]:
            data = self.read(section.addr, min(section.size, 8 * MAX_NAMES))
            if section.flags & 0xFF == _INITIALISER_POINTERS:
                found += map(self._rebased, numbers("Q", data))
            else:
                found += (self._base + offset for offset in numbers("I", data))
        return found

    def program_entry(self) -> int:
        command = self._command(mach_o.LC_MAIN)
        return self._base + int(command.entryoff) if command else 0
