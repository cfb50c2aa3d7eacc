"""Which named CPU a chip is, by the numbers that it reports."""

from __future__ import annotations

from collections.abc import Iterator

from cpugate.cpu.target import Target
from cpugate.targets import catalog

# Models of Intel's family 6, in hex, as in Linux's asm/intel-family.h.
# fmt: off
_INTEL = {
    "core2": "0f 16", "penryn": "17 1d", "nehalem": "1a 1e 1f 2e", "westmere": "25 2c 2f",
    "sandybridge": "2a 2d", "ivybridge": "3a 3e", "haswell": "3c 3f 45 46",
    "broadwell": "3d 47 4f 56", "skylake": "4e 5e 8e 9e a5 a6", "skylake-avx512": "55",
    "cannonlake": "66", "icelake-client": "7d 7e", "icelake-server": "6a 6c", "tigerlake": "8c 8d",
    "rocketlake": "a7", "alderlake": "97 9a b7 ba be bf d7", "meteorlake": "aa ac b5",
    "arrowlake": "c5", "arrowlake-s": "c6", "lunarlake": "bd", "pantherlake": "cc d5",
    "sapphirerapids": "8f", "emeraldrapids": "cf", "graniterapids": "ad", "graniterapids-d": "ae",
    "sierraforest": "af", "grandridge": "b6", "clearwaterforest": "dd",
    "bonnell": "1c 26 27 35 36", "silvermont": "37 4a 4c 4d 5a 5d 75", "goldmont": "5c 5f",
    "goldmont-plus": "7a", "tremont": "86 8a 96 9c", "mic-knl": "57", "knm": "85",
}
# Two later generations share one model, and differ in their steppings.
_SKYLAKE_SERVER = 0x55
_SKYLAKE_STEPPINGS = {"cooperlake": 10, "cascadelake": 5}
# AMD's: the family, the first and the last model, and the name. The first row that fits counts.
_AMD = (
    (0x10, 0x00, 0xFF, "k10"), (0x12, 0x00, 0xFF, "k10"),
    (0x14, 0x00, 0xFF, "btver1"), (0x16, 0x00, 0xFF, "btver2"),
    (0x15, 0x00, 0x01, "bulldozer"), (0x15, 0x02, 0x2F, "piledriver"),
    (0x15, 0x30, 0x5F, "steamroller"), (0x15, 0x60, 0x7F, "excavator"),
    (0x17, 0x00, 0x2F, "zen"), (0x17, 0x30, 0xFF, "zen2"),
    (0x19, 0x10, 0x1F, "zen4"), (0x19, 0x60, 0xAF, "zen4"), (0x19, 0x00, 0x5F, "zen3"),
    (0x1A, 0x00, 0x4F, "zen5"), (0x1A, 0x60, 0x7F, "zen5"),
)
# The implementer and the part of MIDR_EL1, as in Linux's arm64 asm/cputype.h.
_ARM = {
    0x41: {
        0xD03: "cortex-a53", 0xD04: "cortex-a35", 0xD05: "cortex-a55", 0xD07: "cortex-a57",
        0xD08: "cortex-a72", 0xD09: "cortex-a73", 0xD0A: "cortex-a75", 0xD0B: "cortex-a76",
        0xD0C: "neoverse-n1", 0xD0D: "cortex-a77", 0xD40: "neoverse-v1", 0xD41: "cortex-a78",
        0xD42: "cortex-a78ae", 0xD44: "cortex-x1", 0xD46: "cortex-a510", 0xD47: "cortex-a710",
        0xD48: "cortex-x2", 0xD49: "neoverse-n2", 0xD4D: "cortex-a715", 0xD4E: "cortex-x3",
        0xD4F: "neoverse-v2", 0xD80: "cortex-a520", 0xD81: "cortex-a720", 0xD82: "cortex-x4",
        0xD83: "neoverse-v3ae", 0xD84: "neoverse-v3", 0xD85: "cortex-x925", 0xD87: "cortex-a725",
        0xD8E: "neoverse-n3",
    },
    0x46: {0x001: "a64fx"},
    0x48: {0xD01: "tsv110"},
    0x61: {**dict.fromkeys(range(0x20, 0x2A), "m1"), **dict.fromkeys(range(0x30, 0x3A), "m2")},
    0xC0: {0xAC3: "ampere1", 0xAC4: "ampere1a"},
}
# fmt: on
_VECTORS = frozenset(["avx", "avx2", "avx512f"])


def x86_chip(
    vendor: str, family: int, model: int, stepping: int = 0, listed: frozenset[str] = frozenset()
) -> Target | None:
    """`vendor` is CPUID's, such as "GenuineIntel", or the maker's name.

    `listed` are features that the machine is known to have. A hypervisor may report any numbers,
    so a chip that lacks the machine's vectors is not the one.
    """
    name = None
    if "intel" in vendor.lower() and family == 6:
        name = _intel_name(model, stepping)
    elif "amd" in vendor.lower():
        name = _amd_name(family, model)
    if name == "tremont" and "avx512f" in listed:
        name = "Icelake-Server"  # QEMU's, which has had Tremont's model number from the start
    chip = catalog.find(name) if name else None
    return chip if chip and listed & _VECTORS <= chip.features else None


def x86_models() -> Iterator[tuple[str, bool, int, int, int]]:
    """Each chip's name, whether it is Intel's, and the first family, model and stepping it has."""
    for name, models in _INTEL.items():
        yield name, True, 6, int(models.split()[0], 16), 0
    for name, stepping in _SKYLAKE_STEPPINGS.items():
        yield name, True, 6, _SKYLAKE_SERVER, stepping
    for family, first_model, _last_model, name in _AMD:
        yield name, False, family, first_model, 0


def _intel_name(model: int, stepping: int) -> str | None:
    for name, first_stepping in _SKYLAKE_STEPPINGS.items():
        if model == _SKYLAKE_SERVER and stepping >= first_stepping:
            return name
    for name, models in _INTEL.items():
        if f"{model:02x}" in models.split():
            return name
    return None


def _amd_name(family: int, model: int) -> str | None:
    for row_family, first_model, last_model, name in _AMD:
        if family == row_family and first_model <= model <= last_model:
            return name
    return None


def aarch64_models() -> Iterator[tuple[str, int, int]]:
    """Each core's name, implementer and part."""
    for implementer, parts in _ARM.items():
        for part, name in parts.items():
            yield name, implementer, part


def aarch64_chip(implementer: int, part: int) -> Target | None:
    name = _ARM.get(implementer, {}).get(part)
    return catalog.find(name) if name else None
