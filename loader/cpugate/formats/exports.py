"""The symbols that a linked binary offers to others, and those that it takes from them."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

from elftools.elf.constants import P_FLAGS

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.formats import elf_symbols
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.library import ELF, PE

FUNCTION, VARIABLE, THREAD_LOCAL = "function", "variable", "thread-local variable"
RE_EXPORTED = "re-export"  # a symbol or a whole library that a Mach-O file passes on as its own
STRONG, WEAK, UNIQUE = "strong", "weak", "unique"

_ELF_BINDINGS = {
    elf_symbols.STB_GLOBAL: STRONG,
    elf_symbols.STB_WEAK: WEAK,
    elf_symbols.STB_GNU_UNIQUE: UNIQUE,
}
_SHN_ABS = 0xFFF1
_LINKERS_OWN = ("_init", "_fini", "_end", "_edata", "_etext", "__end__", "_bss_end__")
_LINKERS_PREFIXES = ("__bss_start", "__bss_end")
_LARGEST_ALIGNMENT = 4096
_PE_EXPORTS, _PE_IMPORTS, _PE_DELAYED_IMPORTS = 0, 1, 13  # data directories
# From <mach-o/nlist.h> and <mach-o/loader.h>.
_NLIST_64 = struct.Struct("<IBBHQ")
_N_EXT, _N_INDR, _N_SECT, _N_WEAK_DEF = 0x1, 0xA, 0xE, 0x80
_HAS_INSTRUCTIONS = 0x80000400


@dataclass(frozen=True)
class Export:
    name: str  # as dlsym takes it; empty for one that has only an ordinal
    kind: str
    binding: str = STRONG
    ordinal: int = 0  # of PE
    # The rest is known only of ELF.
    size: int = 0
    alignment: int = 1
    is_writable: bool = False
    has_contents: bool = False  # it does not start as zeros
    version: str = ""
    is_default_version: bool = True


@dataclass(frozen=True)
class Symbols:
    exports: tuple[Export, ...] = ()
    imports: frozenset[str] = frozenset()  # "" stands for those that have only an ordinal
    # Of ELF: those that it needs, and that name no library.
    unversioned_imports: tuple[str, ...] = ()


def read_symbols(path: str, format: str) -> Symbols:
    with open_regular(path) as file:
        region = Region.of(file)
        if format == ELF:
            return _of_elf(ElfFile(region))
        return _of_pe(region) if format == PE else _of_macho(region)


def _of_elf(elf: ElfFile) -> Symbols:
    table = elf_symbols.DynamicSymbols(elf)
    versions = table.defined_versions()
    strings = table.read_names()
    exports = []
    imports = set()
    for index, (st_name, info, section, address, size) in enumerate(table):
        name = strings[st_name : strings.find(b"\0", st_name)].decode(errors="surrogateescape")
        binding = _ELF_BINDINGS.get(info >> elf_symbols.BINDING_SHIFT)
        is_the_linkers = name in _LINKERS_OWN or name.startswith(_LINKERS_PREFIXES)
        if not binding or section == _SHN_ABS or is_the_linkers:
            continue
        if not section:
            imports.add(name)
            continue
        segment = _segment_at(elf, "PT_LOAD", address)
        flags = segment.p_flags if segment else 0
        kind = _elf_kind(info & elf_symbols.TYPE_MASK, flags)
        alignment = _LARGEST_ALIGNMENT
        if section < len(elf.sections):
            alignment = elf.sections[section].sh_addralign
        is_writable = flags & P_FLAGS.PF_W and not _segment_at(elf, "PT_GNU_RELRO", address)
        has_contents = segment and address < segment.p_vaddr + segment.p_filesz
        version, is_default_version = versions.get(index, ("", True))
        export = Export(
            name,
            kind,
            binding,
            size=size,
            alignment=max(min(address & -address, alignment), 1),
            is_writable=kind == THREAD_LOCAL or (kind == VARIABLE and bool(is_writable)),
            has_contents=kind == VARIABLE and bool(has_contents),
            version=version,
            is_default_version=is_default_version,
        )
        exports.append(export)
    return Symbols(tuple(exports), frozenset(imports), elf_symbols.unversioned_imports(elf))


def _segment_at(elf: ElfFile, kind: str, address: int) -> Any:
    for segment in elf.segments_of(kind):
        if 0 <= address - segment.p_vaddr < segment.p_memsz:
            return segment
    return None


def _elf_kind(symbol_type: int, segment_flags: int) -> str:
    if symbol_type == elf_symbols.STT_TLS:
        return THREAD_LOCAL
    if symbol_type == elf_symbols.STT_NOTYPE:  # as assembly often leaves it
        return FUNCTION if segment_flags & P_FLAGS.PF_X else VARIABLE
    is_function = symbol_type in (elf_symbols.STT_FUNC, elf_symbols.STT_GNU_IFUNC)
    return FUNCTION if is_function else VARIABLE


def _of_pe(region: Region) -> Symbols:
    import pefile

    # The whole file, since pefile searches it for the names' ends.
    image = pefile.PE(data=region.read(0, region.size), fast_load=True, max_symbol_exports=1 << 16)
    image.parse_data_directories([_PE_EXPORTS, _PE_IMPORTS, _PE_DELAYED_IMPORTS])
    directory = getattr(image, "DIRECTORY_ENTRY_EXPORT", None)
    exports = []
    for symbol in directory.symbols if directory else ():
        section = image.get_section_by_rva(symbol.address)
        is_function = symbol.forwarder or (section and section.IMAGE_SCN_MEM_EXECUTE)
        name = (symbol.name or b"").decode(errors="surrogateescape")
        exports.append(Export(name, FUNCTION if is_function else VARIABLE, ordinal=symbol.ordinal))
    imports = set()
    for table in ("DIRECTORY_ENTRY_IMPORT", "DIRECTORY_ENTRY_DELAY_IMPORT"):
        for library in getattr(image, table, ()):
            for symbol in library.imports:
                imports.add((symbol.name or b"").decode(errors="surrogateescape"))
    return Symbols(tuple(exports), frozenset(imports))


def _of_macho(region: Region) -> Symbols:
    from macholib import mach_o

    from cpugate.formats.macho import MachFile

    file = MachFile(region)
    is_code = [False]  # by a section's number, which starts at 1
    for segment, command in file.commands(mach_o.LC_SEGMENT_64):
        is_code += [
            bool(part.flags & _HAS_INSTRUCTIONS) for part in file.sections(segment, command)
        ]
    exports = [
        Export(whole.name_at(library.name), RE_EXPORTED)
        for library, whole in file.commands(mach_o.LC_REEXPORT_DYLIB)
    ]
    imports = set()
    for table, _ in file.commands(mach_o.LC_SYMTAB) if file.bits == 64 else ():
        entries = region.read(table.symoff, table.nsyms * _NLIST_64.size)
        for offset, kind, section, description, _address in _NLIST_64.iter_unpack(entries):
            if not kind & _N_EXT:
                continue
            name = region.name_at(table.stroff + offset).removeprefix("_")
            if kind == _N_EXT:
                imports.add(name)
            elif kind == _N_INDR | _N_EXT:
                exports.append(Export(name, RE_EXPORTED))
            elif kind == _N_SECT | _N_EXT and section < len(is_code):
                export = Export(
                    name,
                    FUNCTION if is_code[section] else VARIABLE,
                    WEAK if description & _N_WEAK_DEF else STRONG,
                )
                exports.append(export)
    return Symbols(tuple(exports), frozenset(imports))


def weaken_unique_symbols(data: bytearray, elf: ElfFile) -> None:
    """Make of `data`, the file's bytes, what -fno-gnu-unique would have."""
    entry_size, info_offset = (24, 4) if elf.bits == 64 else (16, 12)
    for index, (_name, info, *_rest) in enumerate(elf_symbols.DynamicSymbols(elf)):
        if info >> elf_symbols.BINDING_SHIFT == elf_symbols.STB_GNU_UNIQUE:
            weak = elf_symbols.STB_WEAK << elf_symbols.BINDING_SHIFT | info & elf_symbols.TYPE_MASK
            data[elf.offset_of(elf.tag("DT_SYMTAB")) + index * entry_size + info_offset] = weak
