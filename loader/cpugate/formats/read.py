"""Recognise a file by its content, and read its facts."""

from __future__ import annotations

import os

from cpugate._files import damage, open_regular
from cpugate._region import Region
from cpugate.errors import CutShortError, FileError
from cpugate.formats.library import (
    ARCHIVE,
    ARM_ATTRIBUTES,
    ELF,
    LIBRARY,
    NO_BINARY,
    OBJECT,
    Inference,
    Library,
)
from cpugate.formats.names import is_named_like_a_library, split_suffix
from cpugate.stamp.reading import read_stamp
from cpugate.stamp.search import find_records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Auditor = Callable[[Region, Library], Inference]

_ELF, _ARCHIVE, _THIN_ARCHIVE = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa\xcf", b"\xfe\xed\xfa\xce")
_UNIVERSAL = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_COFF = (b"\x64\x86", b"\x4c\x01", b"\x64\xaa", b"\xc4\x01", b"\x41\xa6", b"\0\0\xff\xff")
_FIRST_JAVA_VERSION = 45  # a class file has the universal magic, then this where slices are counted
_LINKER_SCRIPT = (b"/*", b"INPUT", b"GROUP", b"OUTPUT_FORMAT")
_LLVM_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_BYTECODE = Library(damage="it holds only bytecode for -flto; judge what is linked from it")
HEAD_BYTES = 16


def may_be_binary(head: bytes) -> bool:
    """Whether a file that begins so is worth reading."""
    return head.startswith((_ELF, _ARCHIVE, _THIN_ARCHIVE, b"MZ", *_MACH_O, *_UNIVERSAL, *_COFF))


def read_file(
    path: str,
    auditor: Auditor | None = None,
    name: str = "",
    on_error: Callable[[Exception], None] = lambda error: None,
) -> tuple[Library, ...]:
    """The facts of each slice of a file; none if it is no binary and is not named like one.

    An error is passed to `on_error`, which may raise, and then reported as damage.
    """
    try:
        with open_regular(path) as file:
            region = Region.of(file)
            found = _read_slices(region, auditor)
            head = region.peek(0, HEAD_BYTES)
    except Exception as error:
        on_error(error)
        return (Library(damage=damage(error), is_cut_short=isinstance(error, CutShortError)),)
    # These are valid but hold no code: debugging symbols, an import library, a linker script.
    if found or head.startswith((_ELF, _ARCHIVE, *_MACH_O, *_UNIVERSAL, *_LINKER_SCRIPT)):
        return found
    name = os.path.basename(name or path)
    if may_be_binary(head) and split_suffix(name)[1]:
        return (Library(damage="truncated or damaged: its PE or COFF header makes no sense"),)
    if is_named_like_a_library(name):
        return (Library(damage=NO_BINARY if head else "the file is empty"),)
    return ()


def _read_slices(region: Region, auditor: Auditor | None) -> tuple[Library, ...]:
    head = region.peek(0, 8)
    parts = [region]
    if head.startswith(_UNIVERSAL) and int.from_bytes(head[4:], "big") < _FIRST_JAVA_VERSION:
        from cpugate.formats.macho import slices

        parts = slices(region)
        if not parts or not all(part.peek(0, 8).startswith((_ARCHIVE, *_MACH_O)) for part in parts):
            raise FileError("damaged: a slice of this universal binary is missing or not Mach-O")
    return tuple(filter(None, (_read_slice(part, auditor) for part in parts)))


def _read_slice(region: Region, auditor: Auditor | None) -> Library | None:
    head = region.peek(0, 8)
    if head == _THIN_ARCHIVE:
        raise FileError("a thin archive holds only the names of its members; scan those")
    if head != _ARCHIVE:
        return _read_binary(region, auditor)
    from cpugate.formats.archive import members

    found = []
    for name, part in members(region):
        try:
            is_bitcode = part.peek(0, 4) in _LLVM_BITCODE
            member = _BYTECODE if is_bitcode else _read_binary(part, auditor)
        except Exception as error:
            raise FileError(f"its member {name}: {damage(error)}") from error
        if member:
            found.append((name, member))
    if not found:
        return None
    first = next((member for _, member in found if member.architecture), _BYTECODE)
    return Library(first.format, ARCHIVE, first.architecture, first.system, members=tuple(found))


def _read_binary(region: Region, auditor: Auditor | None) -> Library | None:
    library = _read_headers(region)
    if library is None or library.architecture is None:
        return None
    parts = [region]
    if (library.format, library.kind) == (ELF, OBJECT):
        from cpugate.formats.elf import without_bytecode

        parts = without_bytecode(region)
        if not parts:
            return _BYTECODE
    records = [record for part in parts for record in find_records(part)]
    stamp = read_stamp(records, library.architecture)
    if stamp.plugin_abi and (library.format, library.kind) == (ELF, LIBRARY):
        library = _with_imports(library, region)
    library = library.replace(
        stamp=stamp,
        system=library.system.replace(os=library.system.os or stamp.os or "linux"),
        # The linker merges the attributes of all units, of guarded ones too.
        declared=tuple(
            (feature, source)
            for feature, source in library.declared
            if not (source == ARM_ATTRIBUTES and feature in stamp.guarded)
        ),
    )
    return library.replace(inference=auditor(region, library)) if auditor else library


def _with_imports(plugin: Library, region: Region) -> Library:
    from cpugate.formats.elf_file import ElfFile
    from cpugate.formats.elf_symbols import unversioned_imports

    imports = unversioned_imports(ElfFile(region))
    return plugin.replace(linkage=plugin.linkage.replace(unversioned_imports=imports))


def _read_headers(region: Region) -> Library | None:
    """Each format's library is imported only when a file of that format is met."""
    head = region.peek(0, 4)
    if head == _ELF:
        from cpugate.formats.elf import read_elf

        return read_elf(region)
    if head in _MACH_O:
        from cpugate.formats.macho import read_macho

        return read_macho(region)
    if head.startswith((b"MZ", *_COFF)):
        from cpugate.formats import pe

        return pe.read_image(region) if pe.is_image(region) else pe.read_object(region)
    return None
