"""What the headers of a PE file or a COFF object say, by Microsoft's "PE Format"."""

from __future__ import annotations

import struct
from typing import Any

from cpugate._region import Region
from cpugate.cpu.architectures import ARCHITECTURES, Architecture, architecture_of
from cpugate.cpu.target import System
from cpugate.formats.library import EXECUTABLE, LIBRARY, OBJECT, PE, Library, Linkage

_MACHINES = {0x8664: "x86_64", 0x14C: "x86", 0xAA64: "aarch64", 0x1C4: "arm"}
# ARM64EC is ARM code that only Windows on ARM runs. Its images claim to be x86-64.
_ARM64EC_MACHINE = 0xA641
_ARM64EC = Architecture("arm64ec", "arm64ec", 64, "little")
_LOAD_CONFIG = 10  # a data directory
_CHPE_METADATA_POINTER = 200  # an offset in it
_PE32_PLUS = 0x20B
_BIG_OBJECT = b"\0\0\xff\xff\2\0"
_WINDOWS = System("windows")


class _LazyBytes:
    """A bytes-like view for pefile that reads on demand, so the file is not loaded or mapped."""

    def __init__(self, region: Region) -> None:
        self._region = region

    def __len__(self) -> int:
        return self._region.size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self._region.size)
        return self._region.peek(start, stop - start)


def is_image(region: Region) -> bool:
    offset = int.from_bytes(region.peek(0x3C, 4), "little")
    return region.peek(0, 2) == b"MZ" and region.peek(offset, 4) == b"PE\0\0"


def open_image(region: Region) -> Any:
    """A `pefile.PE` whose headers are read, and whose sections all lie in the file."""
    import pefile

    image = pefile.PE(data=_LazyBytes(region), fast_load=True)
    table = image.OPTIONAL_HEADER.get_file_offset() + image.FILE_HEADER.SizeOfOptionalHeader
    region.part(table, 40 * image.FILE_HEADER.NumberOfSections, "the section table")
    for section in image.sections:
        if section.SizeOfRawData:
            region.part(section.PointerToRawData, section.SizeOfRawData, "a section")
    return image


def read_image(region: Region) -> Library:
    image = open_image(region)
    image.parse_data_directories([1], import_dllnames_only=True)
    needed = [entry.dll.decode() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    kind = LIBRARY if image.FILE_HEADER.IMAGE_FILE_DLL else EXECUTABLE
    bits = 64 if image.PE_TYPE == _PE32_PLUS else 32
    architecture = (
        _ARM64EC if _is_arm64ec(image) else _architecture(image.FILE_HEADER.Machine, bits)
    )
    return Library(PE, kind, architecture, _WINDOWS, linkage=Linkage(tuple(needed)))


def read_object(region: Region) -> Library | None:
    """A COFF object has no magic number, so recognise it by a consistent header."""
    header = region.peek(0, 20)
    if len(header) < 20:
        return None
    machine, sections, _, symbols_at, symbols, optional_size, _ = struct.unpack("<HHIIIHH", header)
    if header.startswith(_BIG_OBJECT):
        machine = int.from_bytes(header[6:8], "little")
    elif optional_size or not 20 < 20 + 40 * sections <= symbols_at <= region.size - 18 * symbols:
        return None
    if machine == _ARM64EC_MACHINE:
        return Library(PE, OBJECT, _ARM64EC, _WINDOWS)
    return Library(PE, OBJECT, _architecture(machine), _WINDOWS) if machine in _MACHINES else None


def _is_arm64ec(image: Any) -> bool:
    directory = image.OPTIONAL_HEADER.DATA_DIRECTORY[_LOAD_CONFIG : _LOAD_CONFIG + 1]
    address = directory[0].VirtualAddress if directory else 0
    if _MACHINES.get(image.FILE_HEADER.Machine) != "x86_64" or not address:
        return False
    size = image.get_dword_at_rva(address) or 0
    has_field = size >= _CHPE_METADATA_POINTER + 8
    return has_field and bool(image.get_qword_at_rva(address + _CHPE_METADATA_POINTER))


def _architecture(machine: int, bits: int = 0) -> Architecture:
    if machine in _MACHINES:
        return ARCHITECTURES[_MACHINES[machine]]
    return architecture_of(f"machine-{machine:#x}", bits, "little")
