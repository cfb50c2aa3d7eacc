"""Decode a CPU's raw answers. Pure, so that recorded machines replay in tests."""

from __future__ import annotations

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target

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


_EXTENDED = 0x80000000
_OSXSAVE, _AVX10 = 1 << 27, 1 << 19
_AVX512_STATE = 0xE0
_WINDOWS_FEATURE_NUMBERS = range(128)
# What every Apple silicon Mac has, for the macOS versions that have no sysctl for it.
_APPLE_SILICON = "CRC32 AES PMULL SHA1 SHA256 SHA3 SHA512 LSE RDM LRCPC LRCPC2 JSCVT FCMA FRINTTS"
_APPLE_SILICON += " FP16 FHM DotProd"


def detect(architecture: Architecture, system: System, hardware: Hardware) -> Target:
    table = feature_table(architecture.isa)
    if architecture.isa == "x86":
        words = _x86_words(system.os, hardware)
    elif system.os == "macos":
        words = macos_words(hardware.sysctl)
    elif system.os == "windows":
        present = filter(hardware.processor_feature, _WINDOWS_FEATURE_NUMBERS)
        words = {"windows": sum(1 << number for number in present)}
    else:
        words = _auxiliary_words(hardware)

    reported = reported_features(architecture, words)
    disabled = {name for name in reported if table.rows[name].state & ~words.get("xcr0", 0)}
    features = table.usable(reported - disabled)
    return Target(
        "host",
        architecture,
        features,
        hardware.sve_bits() if "sve" in features else 0,
        system,
        tuple((name, "the operating system has not enabled it") for name in sorted(disabled)),
        is_host=True,
    )


def reported_features(architecture: Architecture, words: dict[str, int]) -> set[str]:
    """The features whose bits are set, whether or not their prerequisites are."""
    reported = set(architecture.baseline.split())
    for row in feature_table(architecture.isa).rows.values():
        for place in row.reported.split():
            word, bit = place.split(":")
            if words.get(word, 0) >> int(bit) & 1:
                reported.add(row.name)
    return reported


def up_to(version: int) -> int:
    """A word in which bit n says "version n or later"."""
    return (2 << version) - 1


def _x86_words(os: str, hardware: Hardware) -> dict[str, int]:
    words: dict[str, int] = {}

    def read(leaf: int, subleaf: int) -> None:
        registers = zip(("eax", "ebx", "ecx", "edx"), hardware.cpuid(leaf, subleaf), strict=True)
        words.update((f"{leaf:x}.{subleaf}.{name}", value) for name, value in registers)

    # A leaf past the highest repeats another leaf's answer.
    highest = hardware.cpuid(0, 0)[0]
    if highest >= 1:
        read(1, 0)
    if highest >= 7:
        read(7, 0)
        if words["7.0.eax"] >= 1:
            read(7, 1)
    if highest >= 0x1E and hardware.cpuid(0x1E, 0)[0] >= 1:
        read(0x1E, 1)
    if highest >= 0x24 and words.get("7.1.edx", 0) & _AVX10:
        words["avx10"] = up_to(hardware.cpuid(0x24, 0)[1] & 0xFF)
    highest_extended = hardware.cpuid(_EXTENDED, 0)[0]
    for leaf in (_EXTENDED + 1, _EXTENDED + 0x21):
        if leaf <= highest_extended <= _EXTENDED + 0xFFFF:
            read(leaf, 0)
    if words.get("1.0.ecx", 0) & _OSXSAVE:
        words["xcr0"] = hardware.xgetbv()
        # macOS turns the AVX-512 state on at a thread's first use of it.
        if os == "macos" and hardware.sysctl("hw.optional.avx512f"):
            words["xcr0"] |= _AVX512_STATE
    return words


def macos_words(sysctl: Callable[[str], int | None]) -> dict[str, int]:
    rows = feature_table("aarch64").rows.values()
    names = {place.partition(":")[0] for row in rows for place in row.reported.split()}
    words = {f"FEAT_{name}": 1 for name in _APPLE_SILICON.split()}
    for name in names:
        answer = sysctl(f"hw.optional.arm.{name}") if name.startswith("FEAT_") else None
        if answer is not None:
            words[name] = answer
    return words


def _auxiliary_words(hardware: Hardware) -> dict[str, int]:
    hwcap, hwcap2, platform, *later = hardware.hwcaps()
    words = {"hwcap": hwcap, "hwcap2": hwcap2}
    words.update((f"hwcap{number}", word) for number, word in enumerate(later, 3))
    if platform[:1] == "v" and platform[1:2].isdigit():  # "v7l"
        words["arm"] = up_to(int(platform[1]))
    return words
