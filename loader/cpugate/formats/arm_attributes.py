"""The build attributes of a 32-bit ARM file, read as features."""

from __future__ import annotations

import io

from elftools.elf.sections import ARMAttribute
from elftools.elf.structs import ELFStructs

from cpugate.formats.elf_file import ElfFile
from cpugate.formats.library import ARM_ATTRIBUTES

_MAX_BYTES = 65536

# The values of each tag, from Arm's "Addenda to the ABI" (addenda32). M-profile values have no row.
_DEMANDS: dict[str, dict[int, str]] = {
    "TAG_CPU_ARCH": {
        3: "armv5",
        **dict.fromkeys((4, 5), "armv5 edsp"),
        **dict.fromkeys((6, 7, 9), "armv6"),
        **dict.fromkeys((8, 10), "armv7"),  # 8 is ARMv6T2, which an ARM1176 can't run
        **dict.fromkeys((14, 18, 19, 20, 22), "armv8"),
    },
    "TAG_FP_ARCH": {
        **dict.fromkeys((1, 2), "vfp"),
        3: "vfpd32",
        4: "vfpv3",
        **dict.fromkeys((5, 7), "vfpv4 vfpd32"),
        **dict.fromkeys((6, 8), "vfpv4"),
    },
    "TAG_ADVANCED_SIMD_ARCH": {1: "neon", 2: "neon vfpv4", 3: "neon armv8", 4: "neon armv8"},
    "TAG_DIV_USE": {2: "idiva"},
}


def demanded_features(elf: ElfFile) -> tuple[tuple[str, str], ...]:
    features: list[str] = []
    structs = ELFStructs(elf.byte_order == "little", elf.bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    for section in elf.sections_of("SHT_ARM_ATTRIBUTES")[:1]:
        data = elf.region.read(section.sh_offset, min(section.sh_size, _MAX_BYTES), ARM_ATTRIBUTES)
        # The format's letter, the subsection's length, the vendor, then the whole file's tag.
        if data[:1] != b"A" or data[5:12] != b"aeabi\0\1":
            continue
        stream = io.BytesIO(data)
        stream.seek(11)
        end = 11 + ARMAttribute(structs, stream).value
        while stream.tell() < min(end, len(data)):
            try:
                attribute = ARMAttribute(structs, stream)
            except Exception:  # a tag newer than pyelftools; ours have low numbers and come first
                break
            features += _DEMANDS.get(attribute.tag, {}).get(attribute.value, "").split()
    return tuple((feature, ARM_ATTRIBUTES) for feature in dict.fromkeys(features))
