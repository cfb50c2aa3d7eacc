"""An ELF file's tables, through pyelftools' structures, with every read bounded."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from elftools.elf.structs import ELFStructs

from cpugate._files import Region
from cpugate.errors import FileError

MAX_DYNAMIC_ENTRIES = 20_000
MAX_NOTES = 200_000


@cache
def _structs(little_endian: bool, bits: int, *kind: object) -> Any:
    structs = ELFStructs(little_endian, bits)
    structs.create_basic_structs()
    if kind:
        structs.create_advanced_structs(*kind)
    return structs


class ElfFile:
    """Whatever a loader needs is found from the segments, since sections may be stripped."""

    def __init__(self, region: Region) -> None:
        self.region = region
        word_size, order = region.read(4, 2, "the ELF header")
        if word_size not in (1, 2) or order not in (1, 2):
            raise FileError("damaged: the ELF header has no word size or byte order")
        self.bits, self.byte_order = 32 * word_size, "little" if order == 1 else "big"
        header = self.parse(_structs(order == 1, self.bits).Elf_Ehdr, 0, "the ELF header")
        self.header = header
        self.structs = _structs(
            order == 1, self.bits, header.e_type, header.e_machine, header.e_ident.EI_OSABI
        )
        self.segments = self._table(
            self.structs.Elf_Phdr, header.e_phoff, header.e_phnum, header.e_phentsize, "segment"
        )
        # Mapping a segment past the end of the file is SIGBUS at its first use.
        for segment in self.segments_of("PT_LOAD"):
            if segment.p_filesz:
                region.part(segment.p_offset, segment.p_filesz, "a segment")
        if header.e_shoff:
            region.part(header.e_shoff, header.e_shnum * header.e_shentsize, "the section table")

    def parse(self, struct: Any, offset: int, what: str) -> Any:
        return struct.parse(self.region.read(offset, struct.sizeof(), what))

    def _table(self, struct: Any, offset: int, count: int, stride: int, what: str) -> list[Any]:
        if count and stride != struct.sizeof():
            raise FileError(f"damaged: a {what} header has {stride} bytes, not {struct.sizeof()}")
        data = self.region.read(offset, count * stride, f"the {what} table") if count else b""
        return [struct.parse(data[at * stride : (at + 1) * stride]) for at in range(count)]

    def segments_of(self, kind: str) -> list[Any]:
        return [segment for segment in self.segments if segment.p_type == kind]

    @cached_property
    def sections(self) -> list[Any]:
        header = self.header
        count = header.e_shnum if header.e_shoff else 0
        return self._table(
            self.structs.Elf_Shdr, header.e_shoff, count, header.e_shentsize, "section"
        )

    def offset_of(self, address: int) -> int:
        for segment in self.segments_of("PT_LOAD"):
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise FileError(f"damaged: no segment holds the address {address:#x}")

    @cached_property
    def dynamic(self) -> dict[str, list[int]]:
        """The values of each tag of the dynamic segment, such as "DT_NEEDED"."""
        tags: dict[str, list[int]] = {}
        struct = self.structs.Elf_Dyn
        for segment in self.segments_of("PT_DYNAMIC")[:1]:
            for index in range(segment.p_filesz // struct.sizeof()):
                if index == MAX_DYNAMIC_ENTRIES:
                    raise FileError(f"it has more than the limit of {index} dynamic entries")
                offset = segment.p_offset + index * struct.sizeof()
                entry = self.parse(struct, offset, "the dynamic segment")
                if entry.d_tag == "DT_NULL":
                    break
                tags.setdefault(entry.d_tag, []).append(entry.d_val)
        return tags

    def dynamic_string(self, index: int) -> str:
        if "DT_STRTAB" not in self.dynamic:
            raise FileError("damaged: the dynamic segment has no string table")
        return self.region.name_at(self.offset_of(self.dynamic["DT_STRTAB"][0]) + index)

    def dynamic_strings(self, tag: str) -> tuple[str, ...]:
        return tuple(map(self.dynamic_string, self.dynamic.get(tag, ())))

    def needed_versions(self) -> Iterator[str]:
        """The symbol versions without which the loader refuses the file."""
        budget = iter(range(MAX_DYNAMIC_ENTRIES))

        def chain(struct: Any, offset: int, link: str) -> Iterator[tuple[int, Any]]:
            for _ in budget:
                entry = self.parse(struct, offset, "a symbol version")
                yield offset, entry
                if not entry[link]:
                    return
                offset += entry[link]
            raise FileError(f"it has more than the limit of {MAX_DYNAMIC_ENTRIES} symbol versions")

        for address in self.dynamic.get("DT_VERNEED", [])[:1]:
            for offset, need in chain(self.structs.Elf_Verneed, self.offset_of(address), "vn_next"):
                for _, version in chain(self.structs.Elf_Vernaux, offset + need.vn_aux, "vna_next"):
                    if not version.vna_flags & 2:  # VER_FLG_WEAK
                        yield self.dynamic_string(version.vna_name)

    def notes(self) -> Iterator[tuple[bytes, object, Region]]:
        """Each note's owner, type and contents."""
        areas = [(s.p_offset, s.p_filesz, s.p_align) for s in self.segments_of("PT_NOTE")]
        if not self.segments:
            sections = (s for s in self.sections if s.sh_type == "SHT_NOTE")
            areas = [(s.sh_offset, s.sh_size, s.sh_addralign) for s in sections]
        budget = iter(range(MAX_NOTES))
        for start, size, alignment in areas:
            area, at, mask = self.region.part(start, size, "a note"), 0, 7 if alignment == 8 else 3
            for _ in budget:
                if at + 12 > size:
                    break
                note = self.structs.Elf_Nhdr.parse(area.read(at, 12))
                contents = at + 12 + note.n_namesz + mask & ~mask
                if contents + note.n_descsz > size:
                    break  # tools that rewrite files leave such tails, and loaders bear them
                owner = area.peek(at + 12, min(note.n_namesz, 32)).rstrip(b"\0")
                yield owner, note.n_type, area.part(contents, note.n_descsz)
                at = contents + note.n_descsz + mask & ~mask
