"""Decode a CPU's raw answers. Pure, so that recorded machines replay in tests.

The answers are gathered as "words": integers under the names that the feature tables use, such as
"7.0.ebx" or "hwcap2".
"""

from __future__ import annotations

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import NOT_ENABLED, Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    from cpugate.cpu.architectures import Architecture
    from cpugate.cpu.target import System

    class Hardware(Protocol):
        """The primitives of the C extension."""

        def cpuid(self, leaf: int, subleaf: int, /) -> tuple[int, int, int, int]: ...
        def xgetbv(self) -> int: ...
        def hwcaps(self) -> tuple[int, int, str, int]: ...
        def sve_bits(self) -> int: ...
        def sysctl(self, name: str, /) -> int | None: ...
        def processor_feature(self, number: int, /) -> bool: ...


# From Intel's Software Developer's Manual, volume 2A, "CPUID".
_XSAVE_LEAF = 0xD
_AMX_LEAF = 0x1E
_AVX10_LEAF = 0x24
_FIRST_EXTENDED_LEAF = 0x80000000
_LAST_EXTENDED_LEAF = 0x8000FFFF
_OSXSAVE = 1 << 27  # in leaf 1, ECX
_AVX10 = 1 << 19  # in leaf 7, subleaf 1, EDX
_AVX512_STATE = 0xE0  # in XCR0
_WINDOWS_FEATURE_NUMBERS = range(128)
# What every Apple silicon Mac has, for the macOS versions that have no sysctl for it.
_APPLE_SILICON = "CRC32 AES PMULL SHA1 SHA256 SHA3 SHA512 LSE RDM LRCPC LRCPC2 JSCVT FCMA FRINTTS"
_APPLE_SILICON += " FP16 FHM DotProd DPB DPB2 DIT SSBS SB FlagM FlagM2"


def detect(architecture: Architecture, system: System, hardware: Hardware) -> Target:
    table = feature_table(architecture.isa)
    words = _read_words(architecture, system, hardware)
    reported = reported_features(architecture, words)
    enabled_state = words.get("xcr0", 0)
    disabled = {name for name in reported if table.rows[name].state & ~enabled_state}
    features = table.usable(reported - disabled)
    sve_bits = hardware.sve_bits() if "sve" in features else 0
    withheld = tuple((name, NOT_ENABLED) for name in sorted(disabled))
    return Target("host", architecture, features, sve_bits, system, withheld, is_host=True)


def reported_features(architecture: Architecture, words: dict[str, int]) -> set[str]:
    """The features whose bits are set, whether or not their prerequisites are."""
    reported = set(architecture.baseline_features)
    for row in feature_table(architecture.isa).rows.values():
        for word, bit in row.places:
            if words.get(word, 0) & (1 << bit):
                reported.add(row.name)
    return reported


def up_to(version: int) -> int:
    """A word in which bit n says "version n or later"."""
    return (2 << version) - 1


def macos_words(sysctl: Callable[[str], int | None]) -> dict[str, int]:
    words = {f"FEAT_{name}": 1 for name in _APPLE_SILICON.split()}
    names: set[str] = set()
    for row in feature_table("aarch64").rows.values():
        names.update(word for word, _bit in row.places if word.startswith("FEAT_"))
    for name in names:
        answer = sysctl(f"hw.optional.arm.{name}")
        if answer is not None:
            words[name] = answer
    return words


def _read_words(architecture: Architecture, system: System, hardware: Hardware) -> dict[str, int]:
    if architecture.isa == "x86":
        return _x86_words(system.os, hardware)
    if system.os == "macos":
        return macos_words(hardware.sysctl)
    if system.os == "windows":
        present = filter(hardware.processor_feature, _WINDOWS_FEATURE_NUMBERS)
        return {"windows": sum(1 << number for number in present)}
    return _auxiliary_vector_words(hardware)


def _x86_words(os: str, hardware: Hardware) -> dict[str, int]:
    words: dict[str, int] = {}

    def read(leaf: int, subleaf: int) -> None:
        values = hardware.cpuid(leaf, subleaf)
        for register, value in zip(("eax", "ebx", "ecx", "edx"), values, strict=True):
            words[f"{leaf:x}.{subleaf}.{register}"] = value

    def eax_of(leaf: int) -> int:
        """For the leaves used here, that is the highest leaf of a range, or the highest subleaf."""
        return hardware.cpuid(leaf, 0)[0]

    # A leaf past the highest repeats another leaf's answer, so it must not be read.
    highest = eax_of(0)
    if highest >= 1:
        read(1, 0)
    if highest >= 7:
        read(7, 0)
        if words["7.0.eax"] >= 1:
            read(7, 1)
    if highest >= _XSAVE_LEAF:
        read(_XSAVE_LEAF, 1)
    if highest >= _AMX_LEAF and eax_of(_AMX_LEAF) >= 1:
        read(_AMX_LEAF, 1)
    if highest >= _AVX10_LEAF and words.get("7.1.edx", 0) & _AVX10:
        ebx = hardware.cpuid(_AVX10_LEAF, 0)[1]
        words["avx10"] = up_to(ebx & 0xFF)
    highest_extended = eax_of(_FIRST_EXTENDED_LEAF)
    for leaf in (0x80000001, 0x80000008, 0x80000021):
        if leaf <= highest_extended <= _LAST_EXTENDED_LEAF:
            read(leaf, 0)

    if words.get("1.0.ecx", 0) & _OSXSAVE:  # without it, XGETBV is an illegal instruction
        words["xcr0"] = hardware.xgetbv()
        # macOS turns the AVX-512 state on at a thread's first use of it.
        if os == "macos" and hardware.sysctl("hw.optional.avx512f"):
            words["xcr0"] |= _AVX512_STATE
    return words


def _auxiliary_vector_words(hardware: Hardware) -> dict[str, int]:
    hwcap, hwcap2, platform, *later_words = hardware.hwcaps()
    words = {"hwcap": hwcap, "hwcap2": hwcap2}
    for number, word in enumerate(later_words, start=3):
        words[f"hwcap{number}"] = word
    if platform.startswith("v") and platform[1:2].isdigit():  # "v7l"
        words["arm"] = up_to(int(platform[1]))
    return words
