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
        self.bits = 32 * word_size
        self.byte_order = "little" if order == 1 else "big"
        header = self._parse(self._layout("Ehdr"), 0, "the ELF header")
        self.header = header
        self.segments = self._table(
            "Phdr", header.e_phoff, header.e_phnum, header.e_phentsize, "segment"
        )
        # Mapping a segment past the end of the file is SIGBUS at its first use.
        for segment in self.segments_of("PT_LOAD"):
            if segment.p_filesz:
                region.require_segment(segment.p_offset, segment.p_filesz)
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
        return [layout.parse(data, index * stride) for index in range(count)]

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

    def sections_of(self, *kinds: str) -> list[Any]:
        return [section for section in self.sections if section.sh_type in kinds]

    def offset_of(self, address: int) -> int:
        for segment in self.segments_of("PT_LOAD"):
            if 0 <= address - segment.p_vaddr < segment.p_filesz:
                return int(address - segment.p_vaddr + segment.p_offset)
        raise FileError(f"damaged: no segment holds the address {address:#x}")

    def within_file(self, offset: int, size: int) -> Region:
        """As many of these bytes as the file holds."""
        start = min(offset, self.region.size)
        return self.region.part(start, min(size, self.region.size - start))

    def mapped(self, address: int, size: int) -> Region:
        """As many of the bytes at an address as one segment takes from the file."""
        for segment in self.segments_of("PT_LOAD"):
            skipped = address - segment.p_vaddr
            if 0 <= skipped < segment.p_filesz:
                return self.region.part(
                    segment.p_offset + skipped, min(size, segment.p_filesz - skipped)
                )
        return self.region.part(0, 0)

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

    def tag(self, name: str) -> int:
        """The first value of a tag of the dynamic segment; 0 if it has none."""
        return self.dynamic.get(name, [0])[0]

    def dynamic_string(self, index: int) -> str:
        if "DT_STRTAB" not in self.dynamic:
            raise FileError("damaged: the dynamic segment has no string table")
        return self.region.name_at(self.offset_of(self.tag("DT_STRTAB")) + index)

    def dynamic_strings(self, tag: str) -> tuple[str, ...]:
        return tuple(map(self.dynamic_string, self.dynamic.get(tag, ())))

    def version_needs(self) -> Iterator[tuple[Any, Any]]:
        """Each version that the file's symbols ask for: the library's Verneed, and the Vernaux."""
        budget = iter(range(MAX_DYNAMIC_ENTRIES))

        def chain(layout: Layout, offset: int, link: str) -> Iterator[tuple[int, Any]]:
            for _ in budget:
                entry = self._parse(layout, offset, "a symbol version")
                yield offset, entry
                if not getattr(entry, link):
                    return
                offset += getattr(entry, link)
            raise FileError(f"it has more than the limit of {MAX_DYNAMIC_ENTRIES} symbol versions")

        if "DT_VERNEED" not in self.dynamic:
            return
        versions = self._layout("Vernaux")
        first = self.offset_of(self.tag("DT_VERNEED"))
        for offset, need in chain(self._layout("Verneed"), first, "vn_next"):
            for _, version in chain(versions, offset + need.vn_aux, "vna_next"):
                yield need, version

    def needed_versions(self) -> Iterator[tuple[str, str]]:
        """The symbol versions without which the loader refuses the file, after their libraries."""
        for need, version in self.version_needs():
            if not version.vna_flags & VER_FLAGS.VER_FLG_WEAK:
                yield self.dynamic_string(need.vn_file), self.dynamic_string(version.vna_name)

    def defined_versions(self) -> Iterator[str]:
        if "DT_VERDEF" not in self.dynamic:
            return
        definitions = self._layout("Verdef")
        names = self._layout("Verdaux")
        offset = self.offset_of(self.tag("DT_VERDEF"))
        for _ in range(min(self.tag("DT_VERDEFNUM"), MAX_DYNAMIC_ENTRIES)):
            entry = self._parse(definitions, offset, "a symbol version")
            name = self._parse(names, offset + entry.vd_aux, "a symbol version")
            yield self.dynamic_string(name.vda_name)
            offset += entry.vd_next

    def _note_areas(self) -> list[tuple[int, int, int]]:
        """The offset, size and alignment of each. An object has sections only."""
        if self.segments:
            return [
                (segment.p_offset, segment.p_filesz, segment.p_align)
                for segment in self.segments_of("PT_NOTE")
            ]
        return [
            (section.sh_offset, section.sh_size, section.sh_addralign)
            for section in self.sections_of("SHT_NOTE")
        ]

    def notes(self) -> Iterator[tuple[bytes, object, Region]]:
        """Each note's owner, type and contents."""
        budget = iter(range(MAX_NOTES))
        layout = self._layout("Nhdr")
        for start, size, declared_alignment in self._note_areas():
            area = self.region.part(start, size, "a note")
            alignment = 8 if declared_alignment == 8 else 4
            offset = 0
            for _ in budget:
                owner_offset = offset + layout.size
                if owner_offset > size:
                    break
                note = layout.parse(area.read(offset, layout.size))
                contents = aligned(owner_offset + note.n_namesz, alignment)
                if contents + note.n_descsz > size:
                    break  # patchelf and the like leave such remains, and loaders ignore them
                owner = area.peek(owner_offset, min(note.n_namesz, 32)).rstrip(b"\0")
                yield owner, note.n_type, area.part(contents, note.n_descsz)
                offset = aligned(contents + note.n_descsz, alignment)


def aligned(offset: int, alignment: int) -> int:
    """Rounded up to a multiple of `alignment`."""
    return offset + -offset % alignment
