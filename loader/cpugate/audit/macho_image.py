"""A Mach-O file as an image."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from macholib import mach_o

from cpugate._region import Region
from cpugate.audit._engine import POINTER_IS_LINKAGE, POINTS_HERE, POINTS_TO_IMPORT
from cpugate.audit.exports import PUBLIC, WEAK, Exports
from cpugate.audit.image import Image, Import, Segment
from cpugate.audit.macho_fixups import rebased_by_chains, rebased_by_opcodes
from cpugate.errors import FileError
from cpugate.formats.macho import MachFile
from cpugate.formats.tables import name_in, numbers, whole_entries

MAX_SECTIONS = 255
_MAX_INITIALISER_SECTIONS = 4

# From <mach-o/loader.h>.
_LC_DYLD_CHAINED_FIXUPS = 0x80000034
_VM_PROT_WRITE = 2
_SG_READ_ONLY = 0x10  # once it has been fixed up
_SECTION_TYPE = 0xFF
_S_ATTR_INSTRUCTIONS = 0x80000400  # pure, or some
_S_SYMBOL_POINTERS = (6, 7)  # non-lazy, and lazy
_S_MOD_INIT_FUNC_POINTERS = 9
_S_INIT_FUNC_OFFSETS = 0x16

# From <mach-o/nlist.h>: the structure nlist_64, whole values of its n_type, and a bit of n_desc.
_SYMBOL = struct.Struct("<IBBHQ")
_UNDEFINED = 0x01
_LOCAL = 0x0E
_EXPORTED = 0x0F
_HIDDEN = 0x1E
_N_WEAK_DEF = 0x80


def _segment_of(command: Any) -> Segment:
    is_writable = command.initprot & _VM_PROT_WRITE and not command.flags & _SG_READ_ONLY
    return Segment(
        address=int(command.vmaddr),
        size=int(command.filesize),
        offset=int(command.fileoff),
        is_writable=bool(is_writable),
        memory_size=int(max(command.filesize, command.vmsize)),
    )


class MachImage(Image):
    def __init__(self, region: Region, needed: Sequence[str]) -> None:
        self._needed = needed
        self._file = MachFile(region)
        self._sections: list[Any] = []
        self._addresses: list[int] = []  # of all segments, since fixups number them
        segments = []
        for segment, command in self._file.commands(mach_o.LC_SEGMENT_64):
            if len(self._sections) + segment.nsects > MAX_SECTIONS:
                raise FileError(f"damaged: it has more than {MAX_SECTIONS} sections")
            self._sections += self._file.sections(segment, command)
            self._addresses.append(int(segment.vmaddr))
            if segment.initprot:  # not the unmapped page at address 0
                segments.append(_segment_of(segment))
        code = [
            (int(section.addr), int(section.size))
            for section in self._sections
            if section.flags & _S_ATTR_INSTRUCTIONS
        ]
        super().__init__(region, segments, code)

    def _command(self, kind: int) -> Any:
        return next((command for command, _ in self._file.commands(kind)), None)

    def _sections_of(self, *kinds: int) -> list[Any]:
        return [section for section in self._sections if section.flags & _SECTION_TYPE in kinds]

    def boundaries(self) -> list[int]:
        return [int(section.addr) for section in self._sections]

    @cached_property
    def functions(self) -> Sequence[int]:
        command = self._command(mach_o.LC_FUNCTION_STARTS)
        rows = array("Q")
        if not command:
            return rows
        address = self.base
        shift = 0
        # Each start is a ULEB128 distance from the one before, and 0 ends the list.
        for byte in self.table(command.dataoff, command.datasize):
            if (byte == 0 and shift == 0) or shift > 63:
                break
            address += (byte & 0x7F) << shift
            if byte & 0x80:
                shift += 7
            else:
                shift = 0
                rows.extend((address, self.code_size))  # it ends where the next one starts
        return rows

    @cached_property
    def _symbols(self) -> bytes:
        command = self._command(mach_o.LC_SYMTAB)
        if not command:
            return b""
        return whole_entries(self.table(command.symoff, command.nsyms * _SYMBOL.size), _SYMBOL.size)

    @cached_property
    def _strings(self) -> bytes:
        command = self._command(mach_o.LC_SYMTAB)
        return self.table(command.stroff, command.strsize) if command else b""

    def _name(self, offset: int) -> str:
        return name_in(self._strings, offset).removeprefix("_")

    @cached_property
    def exports(self) -> Exports:
        rows = [
            (address, WEAK if details & _N_WEAK_DEF else PUBLIC, self._name(name))
            for name, kind, _, details, address in _SYMBOL.iter_unpack(self._symbols)
            if kind == _EXPORTED and address != self.base
        ]
        return Exports.of(rows)

    @cached_property
    def _imports_by_symbol(self) -> dict[int, Import]:
        # A symbol numbers its library from 1, in the order of the load commands.
        libraries = dict(enumerate(self._needed, 1))
        rows = enumerate(_SYMBOL.iter_unpack(self._symbols))
        return {
            index: Import(self._name(name), libraries.get(details >> 8, ""))
            for index, (name, kind, _, details, _) in rows
            if kind == _UNDEFINED
        }

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._imports_by_symbol.values())

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        wanted = set(addresses)
        return {
            address: self._name(name)
            for name, kind, _, _, address in _SYMBOL.iter_unpack(self._symbols)
            if address in wanted and kind in (_LOCAL, _HIDDEN, _EXPORTED)
        }

    def _bound_slots(self) -> Iterator[tuple[int, int]]:
        """Each slot that the loader binds, with the index of its symbol."""
        command = self._command(mach_o.LC_DYSYMTAB)
        sections = self._sections_of(*_S_SYMBOL_POINTERS) if command else []
        self._refuse_overlaps([(section.addr, section.size) for section in sections])
        for section in sections:
            # Each slot has eight bytes, and its entry in the table of indirect symbols has four.
            size = min(section.size, self._bytes_left(section.addr)) // 2
            symbols = numbers("I", self.table(command.indirectsymoff + 4 * section.reserved1, size))
            for index, symbol in enumerate(symbols):
                yield section.addr + 8 * index, symbol

    def _rebased(self) -> dict[int, int]:
        """The target of each slot that points into the file."""
        if command := self._command(_LC_DYLD_CHAINED_FIXUPS):
            return dict(rebased_by_chains(self, self.table(command.dataoff, command.datasize)))
        command = self._command(mach_o.LC_DYLD_INFO_ONLY) or self._command(mach_o.LC_DYLD_INFO)
        opcodes = self.table(command.rebase_off, command.rebase_size) if command else b""
        slots = rebased_by_opcodes(opcodes, self._addresses, self.region.size)
        rows = list(self._pointers_in(slots))
        return dict(zip(rows[::3], rows[1::3], strict=True))

    @cached_property
    def pointers(self) -> array[int]:
        found = {slot: (target, POINTS_HERE) for slot, target in self._rebased().items()}
        imports = {symbol: index for index, symbol in enumerate(self._imports_by_symbol)}
        for slot, symbol in self._bound_slots():
            if symbol in imports:
                found[slot] = imports[symbol], POINTS_TO_IMPORT | POINTER_IS_LINKAGE
            elif symbol * _SYMBOL.size < len(self._symbols):
                *_, address = _SYMBOL.unpack_from(self._symbols, symbol * _SYMBOL.size)
                found[slot] = address, POINTS_HERE | POINTER_IS_LINKAGE
        rows = array("Q")
        for slot, (target, kind) in found.items():
            rows.extend((slot, target, kind))
        return rows

    def initialisers(self) -> list[int]:
        found: list[int] = []
        sections = self._sections_of(_S_MOD_INIT_FUNC_POINTERS, _S_INIT_FUNC_OFFSETS)
        for section in sections[:_MAX_INITIALISER_SECTIONS]:
            if section.flags & _SECTION_TYPE == _S_MOD_INIT_FUNC_POINTERS:
                found += self._targets_in(section.addr, section.size)
            else:
                offsets = numbers("I", self.read(section.addr, section.size))
                found += (self.base + offset for offset in offsets)
        return found

    def program_entry(self) -> int:
        command = self._command(mach_o.LC_MAIN)
        return self.base + int(command.entryoff) if command else 0
