"""A Mach-O file as an image."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from macholib import mach_o

from cpugate._region import Region
from cpugate.audit.image import (
    LINKAGE,
    POINTS_HERE,
    POINTS_TO_IMPORT,
    Export,
    Image,
    Import,
    Segment,
    name_in,
    numbers,
)
from cpugate.audit.macho_fixups import rebased_by_chains, rebased_by_opcodes
from cpugate.errors import FileError
from cpugate.formats.macho import MachFile

MAX_SECTIONS = 255
_SYMBOL = struct.Struct("<IBBHQ")
_SEGMENT_BYTES, _SECTION_BYTES = 72, 80
_INSTRUCTIONS, _WRITE = 0x80000400, 2
_SYMBOL_POINTERS, _INITIALISER_POINTERS, _INITIALISER_OFFSETS = (6, 7), 9, 0x16
_UNDEFINED, _LOCAL, _EXPORTED, _HIDDEN, _WEAK = 0x01, 0x0E, 0x0F, 0x1E, 0x80
_READ_ONLY_AFTER_FIXUPS, _CHAINED_FIXUPS = 0x10, 0x80000034


class MachImage(Image):
    def __init__(self, region: Region, needed: Sequence[str]) -> None:
        self._needed = needed
        self._file = file = MachFile(region)
        segments = []
        self._sections: list[Any] = []
        self._addresses: list[int] = []  # of all segments, since fixups number them
        for segment, whole in file.commands(mach_o.LC_SEGMENT_64):
            if len(self._sections) + segment.nsects > MAX_SECTIONS:
                raise FileError(f"damaged: it has more than {MAX_SECTIONS} sections")
            address, size, offset = map(int, (segment.vmaddr, segment.filesize, segment.fileoff))
            is_writable = segment.initprot & _WRITE and not segment.flags & _READ_ONLY_AFTER_FIXUPS
            self._addresses.append(address)
            if segment.initprot:  # not the unmapped page at address 0
                segments.append(
                    Segment(
                        address, size, offset, bool(is_writable), max(size, int(segment.vmsize))
                    )
                )
            self._sections += [
                file.parse(mach_o.section_64, whole, _SEGMENT_BYTES + index * _SECTION_BYTES)
                for index in range(segment.nsects)
            ]
        code = [(int(s.addr), int(s.size)) for s in self._sections if s.flags & _INSTRUCTIONS]
        super().__init__(region, segments, code)

    def _command(self, kind: int) -> Any:
        return next((command for command, _ in self._file.commands(kind)), None)

    def _sections_of(self, *kinds: int) -> list[Any]:
        return [section for section in self._sections if section.flags & 0xFF in kinds]

    def boundaries(self) -> list[int]:
        return [int(section.addr) for section in self._sections]

    def functions(self) -> Sequence[int]:
        command = self._command(mach_o.LC_FUNCTION_STARTS)
        found, address, shift = array("Q"), self.base, 0
        # Each is a ULEB128 distance from the one before.
        for byte in self.table(command.dataoff, command.datasize) if command else b"":
            if not (byte or shift) or shift > 63:
                break
            address += (byte & 0x7F) << shift
            shift = shift + 7 if byte & 0x80 else 0
            if not shift:
                found.extend((address, self.code_size))
        return found

    @cached_property
    def _symbols(self) -> tuple[bytes, bytes]:
        """The table, and its names."""
        command = self._command(mach_o.LC_SYMTAB)
        if not command:
            return b"", b""
        data = self.table(command.symoff, command.nsyms * _SYMBOL.size)
        return data[: len(data) - len(data) % _SYMBOL.size], self.table(
            command.stroff, command.strsize
        )

    def _name(self, offset: int) -> str:
        return name_in(self._symbols[1], offset).removeprefix("_")

    @cached_property
    def exports(self) -> list[Export]:
        rows = _SYMBOL.iter_unpack(self._symbols[0])
        return [
            Export(address, self._name(name), bool(details & _WEAK))
            for name, kind, _, details, address in rows
            if kind == _EXPORTED and address != self.base
        ]

    @cached_property
    def _imports_by_symbol(self) -> dict[int, Import]:
        # A symbol numbers its library from 1, in the order of the load commands.
        libraries = dict(enumerate(self._needed, 1))
        rows = enumerate(_SYMBOL.iter_unpack(self._symbols[0]))
        return {
            index: Import(self._name(name), libraries.get(details >> 8, ""))
            for index, (name, kind, _, details, _) in rows
            if kind == _UNDEFINED
        }

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._imports_by_symbol.values())

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        wanted, rows = set(addresses), _SYMBOL.iter_unpack(self._symbols[0])
        kinds = (_LOCAL, _HIDDEN, _EXPORTED)
        return {
            at: self._name(name) for name, kind, _, _, at in rows if at in wanted and kind in kinds
        }

    def _bound_slots(self) -> Iterator[tuple[int, int]]:
        """Each slot that the loader binds, with the index of its symbol."""
        command = self._command(mach_o.LC_DYSYMTAB)
        sections = self._sections_of(*_SYMBOL_POINTERS) if command else []
        self._within_the_file([(section.addr, section.size) for section in sections])
        for section in sections:
            size = min(section.size, self._locate(section.addr)[1]) // 2
            indices = numbers("I", self.table(command.indirectsymoff + 4 * section.reserved1, size))
            yield from ((section.addr + 8 * at, index) for at, index in enumerate(indices))

    def _rebased(self) -> dict[int, int]:
        if command := self._command(_CHAINED_FIXUPS):
            return dict(rebased_by_chains(self, self.table(command.dataoff, command.datasize)))
        command = self._command(mach_o.LC_DYLD_INFO_ONLY) or self._command(mach_o.LC_DYLD_INFO)
        opcodes = self.table(command.rebase_off, command.rebase_size) if command else b""
        rows = list(
            self._pointers_in(rebased_by_opcodes(opcodes, self._addresses, self.region.size))
        )
        return dict(zip(rows[::3], rows[1::3], strict=True))

    @cached_property
    def pointers(self) -> array[int]:
        found = {slot: (target, POINTS_HERE) for slot, target in self._rebased().items()}
        imports = {symbol: index for index, symbol in enumerate(self._imports_by_symbol)}
        for slot, symbol in self._bound_slots():
            if symbol in imports:
                found[slot] = imports[symbol], POINTS_TO_IMPORT | LINKAGE
            elif symbol * _SYMBOL.size < len(self._symbols[0]):
                address = _SYMBOL.unpack_from(self._symbols[0], symbol * _SYMBOL.size)[4]
                found[slot] = address, POINTS_HERE | LINKAGE
        return array("Q", (each for slot, rest in found.items() for each in (slot, *rest)))

    def initialisers(self) -> list[int]:
        found: list[int] = []
        for section in self._sections_of(_INITIALISER_POINTERS, _INITIALISER_OFFSETS)[:4]:
            if section.flags & 0xFF == _INITIALISER_POINTERS:
                found += self._targets_in([(section.addr, section.size)])
            else:
                offsets = numbers("I", self.read(section.addr, section.size))
                found += (self.base + offset for offset in offsets)
        return found

    def program_entry(self) -> int:
        command = self._command(mach_o.LC_MAIN)
        return self.base + int(command.entryoff) if command else 0
