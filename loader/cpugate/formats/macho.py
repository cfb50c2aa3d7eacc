"""What the headers of a Mach-O file say, by Apple's <mach-o/loader.h> and <mach-o/fat.h>."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from cpugate._region import Region
from cpugate.cpu.architectures import architecture_of
from cpugate.cpu.target import System
from cpugate.errors import FileError
from cpugate.formats.library import EXECUTABLE, LIBRARY, MACH_O, OBJECT, Library, Linkage
from cpugate.targets.named import named_target

MAX_COMMANDS = 20_000
_ISAS = {7: "x86", 12: "arm", 18: "power"}
_ARM64 = 0x0100000C
_X86_64 = 0x01000007
_HASWELL_SUBTYPE = 8
_KINDS = {
    mach_o.MH_OBJECT: OBJECT,
    mach_o.MH_EXECUTE: EXECUTABLE,
    mach_o.MH_DYLIB: LIBRARY,
    mach_o.MH_BUNDLE: LIBRARY,
}
_NEEDING = (
    mach_o.LC_LOAD_DYLIB,
    mach_o.LC_LOAD_WEAK_DYLIB,
    mach_o.LC_REEXPORT_DYLIB,
    mach_o.LC_LOAD_UPWARD_DYLIB,
)
# fmt: off
_PLATFORMS = {
    1: "macos", 2: "ios", 3: "tvos", 4: "watchos", 5: "bridgeos", 6: "maccatalyst",
    7: "ios-simulator", 8: "tvos-simulator", 9: "watchos-simulator", 10: "driverkit",
    11: "visionos", 12: "visionos-simulator",
}
# fmt: on


def slices(region: Region) -> list[Region]:
    """The parts of a universal binary."""
    header = mach_o.fat_header.from_str(region.read(0, 8))
    entry = mach_o.fat_arch64 if header.magic == mach_o.FAT_MAGIC_64 else mach_o.fat_arch
    size = sizeof(entry)
    parts = []
    for index in range(header.nfat_arch):
        row = entry.from_str(region.read(8 + index * size, size, "the slice table"))
        parts.append(region.part(row.offset, row.size, "a slice"))
    return parts


class MachFile:
    """A thin file's header and load commands."""

    def __init__(self, region: Region) -> None:
        self.region = region
        magic = region.read(0, 4)
        self.byte_order = "big" if magic[0] == 0xFE else "little"
        self.bits = 64 if 0xCF in magic else 32
        layout = mach_o.mach_header_64 if self.bits == 64 else mach_o.mach_header
        self.header = self.parse(layout, region, 0)
        self._table = region.part(sizeof(layout), self.header.sizeofcmds, "the load commands")

    def parse(self, layout: Any, region: Region, offset: int) -> Any:
        data = region.read(offset, sizeof(layout), "a header")
        return layout.from_str(data, _endian_=">" if self.byte_order == "big" else "<")

    def commands(self, *kinds: int) -> Iterator[tuple[Any, Region]]:
        """The commands of these kinds: each one's fields, and all of its bytes."""
        if self.header.ncmds > MAX_COMMANDS:
            raise FileError(f"it has more than the limit of {MAX_COMMANDS} load commands")
        offset = 0
        for _ in range(self.header.ncmds):
            command = self.parse(mach_o.load_command, self._table, offset)
            if command.cmdsize < 8:
                raise FileError("damaged: a load command has no size")
            whole = self._table.part(offset, command.cmdsize, "a load command")
            if command.cmd in kinds:
                yield self.parse(mach_o.LC_REGISTRY[command.cmd], whole, 8), whole
            offset += command.cmdsize

    def sections(self, segment: Any, command: Region) -> Iterator[Any]:
        """The sections of an LC_SEGMENT_64, from what `commands` gives for it."""
        first = sizeof(mach_o.load_command) + sizeof(mach_o.segment_command_64)
        for index in range(segment.nsects):
            yield self.parse(mach_o.section_64, command, first + index * sizeof(mach_o.section_64))


def read_macho(region: Region) -> Library | None:
    file = MachFile(region)
    header = file.header
    if header.filetype not in _KINDS:
        return None  # debugging symbols, core dumps and the like
    for segment, _ in file.commands(mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
        region.require_segment(segment.fileoff, segment.filesize)
    cpu = int(header.cputype)
    isa = "aarch64" if cpu == _ARM64 else _ISAS.get(cpu & 0xFFFFFF, f"cpu-{cpu:#x}")
    is_haswell = cpu == _X86_64 and header.cpusubtype & 0xFFFFFF == _HASWELL_SUBTYPE
    declared = sorted(named_target("x86-64-v3").features) if is_haswell else []
    os, minimum = _system(file)

    def names(*kinds: int) -> tuple[str, ...]:
        return tuple(whole.name_at(command.name) for command, whole in file.commands(*kinds))

    return Library(
        MACH_O,
        _KINDS[header.filetype],
        architecture_of(isa, file.bits, file.byte_order),
        System(os),
        declared=tuple((feature, "CPU subtype (x86_64h)") for feature in declared),
        minimum_os=minimum,
        linkage=Linkage(
            names(*_NEEDING),
            "".join(names(mach_o.LC_ID_DYLIB)[:1]),
            tuple(whole.name_at(command.path) for command, whole in file.commands(mach_o.LC_RPATH)),
        ),
    )


def _system(file: MachFile) -> tuple[str, tuple[int, ...]]:
    found = [
        (_PLATFORMS.get(command.platform, f"apple-platform-{command.platform}"), command.minos)
        for command, _ in file.commands(mach_o.LC_BUILD_VERSION)
    ]
    # The older LC_VERSION_MIN commands have no simulator platform; an x86 CPU implies one.
    is_x86 = _ISAS.get(file.header.cputype & 0xFFFFFF) == "x86"
    simulator = "-simulator" if is_x86 else ""
    for kind, os in (
        (mach_o.LC_VERSION_MIN_MACOSX, "macos"),
        (mach_o.LC_VERSION_MIN_IPHONEOS, "ios" + simulator),
        (mach_o.LC_VERSION_MIN_TVOS, "tvos" + simulator),
        (mach_o.LC_VERSION_MIN_WATCHOS, "watchos" + simulator),
    ):
        found += [(os, command.version) for command, _ in file.commands(kind)]
    if not found:
        return "macos", ()
    os, packed = found[0]
    return os, (int(packed) >> 16, int(packed) >> 8 & 0xFF)
