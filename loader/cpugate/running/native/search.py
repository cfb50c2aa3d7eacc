"""Search one file for its sites. loader/native/sites does the work, from the tables made here."""

from __future__ import annotations

import re
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from cpugate._files import damage, open_regular
from cpugate._region import Region
from cpugate.audit._engine import POINTER_KIND_MASK, POINTS_BY_RESOLVER, POINTS_TO_IMPORT
from cpugate.audit.elf_image import ElfImage
from cpugate.errors import FileError
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.elf_symbols import (
    STT_FUNC,
    STT_GNU_IFUNC,
    STT_OBJECT,
    TYPE_MASK,
    DynamicSymbols,
    section_symbols,
)
from cpugate.running.native import _finder, forms
from cpugate.running.native.sites import LACKING, QUESTION, READER, CodeRead, Sites

_X86_64_ELF = re.compile(rb"\x7fELF\x02\x01.{12}\x3e\x00", re.DOTALL)
_MAX_FILE_BYTES = 1 << 32  # offsets have 32 bits
_GO_FIPS_SECTION = ".go.fipsinfo"  # the ranges that Go's self-test hashes
_QUESTIONS = re.compile(rb"\x0f\xa2|\x0f\x01\xd0")  # CPUID and XGETBV
# Functions of other libraries that read the bytes which their first or second argument points to.
_READING_IMPORT = re.compile(
    r"_*(mem(cpy|move|cmp|chr|mem)|bcmp|p?write|fwrite)(_chk|64)?"
    r"|.*(crc|adler|hash|digest|checksum|hmac|sha\d|md\d|xxh).*",
    re.IGNORECASE,
)


def search(path: str, features: frozenset[str]) -> Sites | None:
    """None if it is no ELF file for x86-64."""
    with open_regular(path) as file:
        region = Region.of(file)
        if not _X86_64_ELF.match(region.peek(0, 20)):
            return None
        if region.size >= _MAX_FILE_BYTES:
            raise FileError(f"it is larger than the limit of {_MAX_FILE_BYTES} bytes")
        try:
            return _search(region, features)
        except Exception as error:  # the parser of ELF has errors of its own
            raise FileError(damage(error)) from error


def _search(region: Region, features: frozenset[str]) -> Sites:
    elf = ElfFile(region)
    image = ElfImage(region)
    sections = tuple(
        (part.start, elf.offset_of(part.start), image.read(part.start, len(part)))
        for part in image.code
    )
    if not sections:
        return Sites()
    functions, objects = _symbols(elf)
    known_functions = image.functions
    slots, resolvers = _slots(image)
    called_by_loader = [image.program_entry(), *image.initialisers(), *image.finalisers()]
    offsets, originals, function_starts, reads, doubtful_bytes = _finder.find(
        sections=sections,
        known_functions=_table(known_functions),
        entries=_table([*called_by_loader, *resolvers, *functions]),
        objects=_table(objects),
        slots=_table(slots),
        base=image.base,
        entry=image.program_entry(),
        is_fixed=image.is_fixed,
        names_all_functions=bool(elf.sections_of("SHT_SYMTAB")),
        has_unwind_tables=_has_unwind_tables(known_functions, image),
        table_of_code=image.area_of_section(_GO_FIPS_SECTION),
        describe=lambda code: _describe(code, features),
    )
    sites = Sites(offsets, originals, b"", function_starts, doubtful_bytes, _watched(reads))
    sites = replace(sites, marks=_marks(sites, sections))
    if originals:  # or else there is no mark that a reader could see
        for offset in {CodeRead(*fields).function for fields in reads}:
            sites = sites.with_mark(offset, region.peek(offset, 1)[0], READER)
    return sites


_describe = cache(forms.describe)  # most forms recur in each file, often with the same bytes


def _table(numbers: Iterable[int]) -> bytes:
    return array("Q", numbers).tobytes()


def _has_unwind_tables(functions: Sequence[int], image: ElfImage) -> bool:
    """The entry and the linker's stubs, which are whole sections, have them in any file."""
    rows = zip(functions[::2], functions[1::2], strict=True)
    return any(
        start != image.program_entry() and range(start, start + size) not in image.code
        for start, size in rows
    )


def _watched(reads: Iterable[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
    """A function reads a table of code at several places, of which the first is enough."""
    watched = {}
    for fields in sorted(reads, reverse=True):
        read = CodeRead(*fields)
        watched[read.function if read.kind == _finder.READS_TABLE_OF_CODE else fields] = fields
    return tuple(watched.values())


def _symbols(elf: ElfFile) -> tuple[list[int], list[int]]:
    """The addresses of functions, and of objects."""
    functions = []
    objects = []
    for table in (DynamicSymbols(elf), *section_symbols(elf, "SHT_SYMTAB")):
        for _name, info, section, address, _size in table:
            if section and info & TYPE_MASK in (STT_FUNC, STT_GNU_IFUNC):
                functions.append(address)
            elif section and info & TYPE_MASK == STT_OBJECT:
                objects.append(address)
    return functions, objects


def _slots(image: ElfImage) -> tuple[list[int], list[int]]:
    """Rows of a slot and what it points to; and the functions that work out an ifunc."""
    rows: list[int] = []
    resolvers = []
    pointers = image.pointers
    for slot, target, kind in zip(pointers[::3], pointers[1::3], pointers[2::3], strict=True):
        if kind & POINTER_KIND_MASK == POINTS_BY_RESOLVER:
            resolvers.append(target)
        elif kind & POINTER_KIND_MASK != POINTS_TO_IMPORT:
            rows += (slot, target)
        elif _READING_IMPORT.fullmatch(image.imports[target].name):
            rows += (slot, _finder.READING_IMPORT)
    return rows, resolvers


def _marks(sites: Sites, sections: Collection[tuple[int, int, bytes]]) -> bytes:
    marks = bytearray([LACKING]) * len(sites.originals)
    for _address, offset, code in sections:
        for question in _QUESTIONS.finditer(code):
            index = sites.index_of(offset + question.start())
            if index is not None:
                marks[index] = QUESTION
    return bytes(marks)
