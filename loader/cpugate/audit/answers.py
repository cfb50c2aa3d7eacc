"""What a target would answer when code asks about the CPU. Pure.

The bits come from the feature tables. A bit that they don't name is not known, so that a branch on
a CPU's model or on its caches goes both ways.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import FeatureTable, feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.targets.named import named_target

# The engine's kinds of question.
_CPUID, _XCR, _AUXV, _WINDOWS, _SYSCTL, _ID_REGISTER = range(6)
_ALL = (1 << 64) - 1
_ANY_SUBLEAF, _WITH_SUBLEAVES, _EXTENDED = 0xFF, (0x7, 0x1E, 0x24), 0x80000000
_REGISTERS = ("eax", "ebx", "ecx", "edx")
_AUXILIARY_WORDS = {"hwcap": 16, "hwcap2": 26, "hwcap3": 29}
_HWCAP_CPUID = 11  # the kernel lets a process read the identification registers
_XSAVE_BIT = 26  # the table's bit for "xsave" is OSXSAVE, which says that it is enabled too

# fmt: off
# IsProcessorFeaturePresent's numbers, from winnt.h, that the tables lack.
_WINDOWS_NUMBERS = {
    "x86": {3: "mmx", 6: "sse", 10: "sse2", 13: "sse3", 14: "cx16", 17: "xsave", 28: "rdrand",
            36: "ssse3", 37: "sse4_1", 38: "sse4_2", 39: "avx", 40: "avx2", 41: "avx512f",
            60: "bmi2"},
    "aarch64": {19: "asimd", 29: "fp"},
}
# macOS's names under `hw.optional`, besides the tables' `arm.FEAT_*`.
_SYSCTL_NAMES = {
    "x86": {"avx1_0": "avx", "avx2_0": "avx2", "supplementalsse3": "ssse3", **{
        name: name for name in ("sse2", "sse3", "sse4_1", "sse4_2", "aes", "fma", "f16c", "bmi1",
        "bmi2", "adx", "rdrand", "avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl",
        "avx512ifma", "avx512vbmi")}},
    "aarch64": {"neon": "asimd", "AdvSIMD": "asimd", "floatingpoint": "fp", "neon_fp16": "asimdhp",
        "armv8_crc32": "crc32", "armv8_1_atomics": "atomics", "armv8_2_fhm": "asimdfhm",
        "armv8_2_sha3": "sha3", "armv8_2_sha512": "sha512", "armv8_3_compnum": "fcma"},
}
# By a register's CRm and op2: where each field of four bits starts, and the features that count
# its value up. From Arm's manual: ID_AA64PFR0_EL1, ID_AA64ISAR0_EL1, ID_AA64ISAR1_EL1.
_ID_FIELDS = {
    4 << 3: {16: "fphp", 20: "asimdhp", 32: "sve"},
    6 << 3: {4: "aes pmull", 8: "sha1", 12: "sha2 sha512", 16: "crc32", 20: "atomics atomics",
             28: "asimdrdm", 32: "sha3", 36: "sm3", 40: "sm4", 44: "asimddp", 48: "asimdfhm"},
    6 << 3 | 1: {12: "jscvt", 16: "fcma", 20: "lrcpc ilrcpc", 32: "frint", 44: "bf16", 52: "i8mm"},
}
# fmt: on

Row = tuple[int, int, int, int]  # the kind of question, the question, the bits, those known


@dataclass(frozen=True)
class Cpu:
    isa: str
    features: frozenset[str]  # what runs
    reported: frozenset[str]  # what CPUID claims, with or without the operating system's support

    def reporting(self, names: frozenset[str]) -> Cpu:
        return replace(self, reported=names)


def plainest_cpu(architecture: Architecture) -> Cpu:
    features = frozenset(architecture.baseline.split())
    return Cpu(architecture.isa, features, features)


def cpu_of(target: Target) -> Cpu:
    isa, features = target.architecture.isa, target.features
    if isa != "x86" or "xsave" in features:
        return Cpu(isa, features, features)
    # Without XSAVE the CPU still claims AVX, which is why a check must look at both.
    name, *changes = target.name.split(",")
    claimed = {feature for feature, _ in target.withheld}
    if "-xsave" in changes:
        try:
            removed = [change[1:] for change in changes if change[0] == "-" and change != "-xsave"]
            claimed |= named_target(name).without(removed).features
        except ConfigError:  # a recorded machine
            pass
    rows = feature_table(isa).rows
    return Cpu(isa, features, features | {each for each in claimed if rows[each].state})


def answers(cpu: Cpu) -> list[int]:
    """The engine's table of answers."""
    table = feature_table(cpu.isa)
    words = _words(table, cpu.reported)
    rows = [*(_x86(table, cpu, words) if cpu.isa == "x86" else _arm(cpu, words))]
    usable = cpu.features & cpu.reported
    rows += [(_WINDOWS, n, name in usable, _ALL) for n, name in _WINDOWS_NUMBERS[cpu.isa].items()]
    rows += [_sysctl(key, name in usable) for key, name in _SYSCTL_NAMES[cpu.isa].items()]
    return [number for row in rows for number in row]


def _words(table: FeatureTable, reported: frozenset[str]) -> dict[str, list[int]]:
    """The bits of each word that the table names, and which of them it does name."""
    words: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for row in table.rows.values():
        for word, _, number in (each.partition(":") for each in row.reported.split()):
            # A later row may borrow an earlier one's bit, for want of one of its own.
            if not words[word][1] >> int(number) & 1:
                words[word][0] |= (row.name in reported) << int(number)
                words[word][1] |= 1 << int(number)
    return words


def _sysctl(name: str, value: int) -> Row:
    question = 0
    for letter in f"hw.optional.{name}".encode():
        question = (question * 257 + letter) % (1 << 56)
    return _SYSCTL, question, value, _ALL


def _x86(table: FeatureTable, cpu: Cpu, words: dict[str, list[int]]) -> Iterator[Row]:
    claims_xsave = any(name == "xsave" or table.rows[name].state for name in cpu.reported)
    words["1.0.ecx"][0] |= claims_xsave << _XSAVE_BIT
    words["1.0.ecx"][1] |= 1 << _XSAVE_BIT
    # Checks skip the feature leaves of a vendor that they don't know.
    vendor = b"AuthenticAMD" if "sse4a" in cpu.features else b"GenuineIntel"
    for at, register in enumerate(("ebx", "edx", "ecx")):
        words[f"0.0.{register}"] = [int.from_bytes(vendor[4 * at : 4 * at + 4], "little"), _ALL]
    claimed = [
        int(word.split(".")[0], 16) for word, (bits, _) in words.items() if bits and "." in word
    ]
    words["0.0.eax"] = [max(0xD, *(leaf for leaf in claimed if leaf < _EXTENDED)), _ALL]
    words["7.0.eax"] = [1, _ALL]
    words[f"{_EXTENDED:x}.0.eax"] = [max(_EXTENDED + 8, *claimed), _ALL]

    leaves = {tuple(word.split(".")[:2]) for word in words if "." in word}
    for leaf_text, subleaf_text in sorted(leaves):
        leaf = int(leaf_text, 16)
        subleaf = int(subleaf_text, 16) if leaf in _WITH_SUBLEAVES else _ANY_SUBLEAF
        for index, register in enumerate(_REGISTERS):
            bits, known = words[f"{leaf_text}.{subleaf_text}.{register}"]
            yield _CPUID, leaf << 16 | subleaf << 8 | index, bits, known
    enabled, named = 3, 3  # x87 and SSE
    for row in table.rows.values():
        enabled |= row.state * (row.name in cpu.features)
        named |= row.state
    yield _XCR, 0, enabled, named


def _arm(cpu: Cpu, words: dict[str, list[int]]) -> Iterator[Row]:
    words["hwcap"][0] |= 1 << _HWCAP_CPUID
    words["hwcap"][1] |= 1 << _HWCAP_CPUID
    for word, (bits, known) in words.items():
        if word in _AUXILIARY_WORDS:
            yield _AUXV, _AUXILIARY_WORDS[word], bits, known
        elif word.startswith("FEAT_"):
            yield _sysctl(f"arm.{word}", bits)
        elif word == "windows":
            numbers = (number for number in range(known.bit_length()) if known >> number & 1)
            yield from ((_WINDOWS, number, bits >> number & 1, _ALL) for number in numbers)
    for register, fields in _ID_FIELDS.items():
        values = {at: sum(n in cpu.reported for n in names.split()) for at, names in fields.items()}
        bits = sum(value << at for at, value in values.items())
        yield _ID_REGISTER, register, bits, sum(15 << at for at in fields)
