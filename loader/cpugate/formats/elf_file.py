"""An ELF file's tables, with every read bounded."""

from __future__ import annotations

from elftools.elf.constants import VER_FLAGS

from cpugate.errors import FileError
from cpugate.formats.elf_layouts import Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from cpugate._region import Region

MAX_DYNAMIC_ENTRIES = 20_000
MAX_NOTES = 200_000


class ElfFile:
    """Whatever a loader needs is found from the segments, since sections may be stripped."""

    def __init__(self, region: Region) -> None:
        self.region = region
        word_size, order = region.read(4, 2, "the ELF header")
        if word_size not in (1, 2) or order not in (1, 2):
            raise FileError("damaged: the ELF header has no word size or byte order")
        self.bits, self.byte_order = 32 * word_size, "little" if order == 1 else "big"
        self.header = header = self._parse(self._layout("Ehdr"), 0, "the ELF header")
        self.segments = self._table(
            "Phdr", header.e_phoff, header.e_phnum, header.e_phentsize, "segment"
        )
        # Mapping a segment past the end of the file is SIGBUS at its first use.
        for segment in self.segments_of("PT_LOAD"):
            if segment.p_filesz:
                region.part(segment.p_offset, segment.p_filesz, "a segment")
        if header.e_shoff:
            region.part(header.e_shoff, header.e_shnum * header.e_shentsize, "the section table")
        self._sections: list[Any] | None = None
        self.dynamic = self._read_dynamic()

    def _layout(self, name: str) -> Layout:
        return Layout(name, self.bits, self.byte_order)

    def _parse(self, layout: Layout, offset: int, what: str) -> Any:
        return layout.parse(self.region.read(offset, layout.size, what))

    def _table(self, name: str, offset: int, count: int, stride: int, what: str) -> list[Any]:
        layout = self._layout(name)
        if count and stride != layout.size:
            raise FileError(f"damaged: a {what} header has {stride} bytes, not {layout.size}")
        data = self.region.read(offset, count * stride, f"the {what} table") if count else b""
        return [layout.parse(data, at * stride) for at in range(count)]

    def segments_of(self, kind: str) -> list[Any]:
        return [segment for segment in self.segments if segment.p_type == kind]

    @property
    def sections(self) -> list[Any]:
        if self._sections is None:
            header = self.header
            count = header.e_shnum if header.e_shoff else 0
            self._sections = self._table(
                "Shdr", header.e_shoff, count, header.e_shentsize, "section"
            )
        return self._sections

    def offset_of(self, address: int) -> int:
        for segment in self.segments_of("PT_LOAD"):
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise FileError(f"damaged: no segment holds the address {address:#x}")

    def _read_dynamic(self) -> dict[str, list[int]]:
        """The values of each tag of the dynamic segment, such as "DT_NEEDED"."""
        tags: dict[str, list[int]] = {}
        layout = self._layout("Dyn")
        for segment in self.segments_of("PT_DYNAMIC")[:1]:
            for index in range(segment.p_filesz // layout.size):
                if index == MAX_DYNAMIC_ENTRIES:
                    raise FileError(f"it has more than the limit of {index} dynamic entries")
                offset = segment.p_offset + index * layout.size
                entry = self._parse(layout, offset, "the dynamic segment")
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

        def chain(layout: Layout, offset: int, link: str) -> Iterator[tuple[int, Any]]:
            for _ in budget:
                entry = self._parse(layout, offset, "a symbol version")
                yield offset, entry
                if not getattr(entry, link):
                    return
                offset += getattr(entry, link)
            raise FileError(f"it has more than the limit of {MAX_DYNAMIC_ENTRIES} symbol versions")

        files, versions = self._layout("Verneed"), self._layout("Vernaux")
        for address in self.dynamic.get("DT_VERNEED", [])[:1]:
            for offset, need in chain(files, self.offset_of(address), "vn_next"):
                for _, version in chain(versions, offset + need.vn_aux, "vna_next"):
                    if not version.vna_flags & VER_FLAGS.VER_FLG_WEAK:
                        yield self.dynamic_string(version.vna_name)

    def defined_versions(self) -> Iterator[str]:
        definitions, names = self._layout("Verdef"), self._layout("Verdaux")
        for address in self.dynamic.get("DT_VERDEF", [])[:1]:
            offset = self.offset_of(address)
            for _ in range(min(self.dynamic.get("DT_VERDEFNUM", [0])[0], MAX_DYNAMIC_ENTRIES)):
                entry = self._parse(definitions, offset, "a symbol version")
                name = self._parse(names, offset + entry.vd_aux, "a symbol version")
                yield self.dynamic_string(name.vda_name)
                offset += entry.vd_next

    def notes(self) -> Iterator[tuple[bytes, object, Region]]:
        """Each note's owner, type and contents."""
        areas = [(s.p_offset, s.p_filesz, s.p_align) for s in self.segments_of("PT_NOTE")]
        if not self.segments:
            sections = (s for s in self.sections if s.sh_type == "SHT_NOTE")
            areas = [(s.sh_offset, s.sh_size, s.sh_addralign) for s in sections]
        budget, layout = iter(range(MAX_NOTES)), self._layout("Nhdr")
        for start, size, alignment in areas:
            area, at, mask = self.region.part(start, size, "a note"), 0, 7 if alignment == 8 else 3
            for _ in budget:
                if at + 12 > size:
                    break
                note = layout.parse(area.read(at, 12))
                contents = at + 12 + note.n_namesz + mask & ~mask
                if contents + note.n_descsz > size:
                    break  # patchelf and the like leave such remains, and loaders ignore them
                owner = area.peek(at + 12, min(note.n_namesz, 32)).rstrip(b"\0")
                yield owner, note.n_type, area.part(contents, note.n_descsz)
                at = contents + note.n_descsz + mask & ~mask
