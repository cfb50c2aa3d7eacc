"""What a target would answer when code asks about the CPU. Pure.

The bits come from the feature tables. A bit that they don't name is not known, so that a branch on
a CPU's caches goes both ways. So does one on its model, unless the target's name tells that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from cpugate.audit import _engine
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import FeatureTable, feature_table
from cpugate.cpu.target import Target
from cpugate.formats.library import Reply
from cpugate.targets.identity import (
    AMD,
    INTEL,
    X86Identity,
    named_aarch64_identity,
    named_x86_identity,
    reported_x86_features,
)

_ALL_BITS = (1 << 64) - 1
_LEAVES_WITH_SUBLEAVES = (0x7, 0xD, 0x1E, 0x24)
_FIRST_EXTENDED_LEAF = 0x80000000
# Every target is taken to have the leaves up to these: XSAVE's, and that of the address sizes.
_LEAST_BASIC_LEAF = 0xD
_LEAST_EXTENDED_LEAF = 0x80000008
_X87_AND_SSE_STATE = 0b11  # in XCR0
_REGISTERS = ("eax", "ebx", "ecx", "edx")
_AUXILIARY_WORDS = {"hwcap": 16, "hwcap2": 26, "hwcap3": 29}
_HWCAP_CPUID = 11  # the kernel lets a process read the identification registers
_MIDR = 0  # its CRm and op2
_MIDR_KNOWN_BITS = 0xFFFFFFFF_FF0FFFF0  # all but the variant and the revision
_UNHEARD_OF_CORE = (0, 0)  # Arm reserves this implementer for software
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
    4 << 3: {16: "fphp", 20: "asimdhp", 32: "sve", 48: "dit"},
    6 << 3: {4: "aes pmull", 8: "sha1", 12: "sha2 sha512", 16: "crc32", 20: "atomics atomics",
             28: "asimdrdm", 32: "sha3", 36: "sm3", 40: "sm4", 44: "asimddp", 48: "asimdfhm",
             52: "flagm flagm2", 60: "rng"},
    6 << 3 | 1: {0: "dcpop dcpodp", 12: "jscvt", 16: "fcma", 20: "lrcpc ilrcpc", 32: "frint",
                 36: "sb", 44: "bf16", 52: "i8mm"},
}
# fmt: on


class _Answer(NamedTuple):
    """A row of the engine's table."""

    kind: int
    question: int
    bits: int
    known: int = _ALL_BITS


@dataclass
class _Word:
    """A register or a word that reports features, of which some bits are known."""

    bits: int = 0
    known: int = 0

    def add_bit(self, number: int, is_set: bool) -> None:
        self.known |= 1 << number
        if is_set:
            self.bits |= 1 << number


@dataclass(frozen=True)
class Cpu:
    isa: str
    features: frozenset[str]  # what runs
    reported: frozenset[str]  # what CPUID claims, with or without the operating system's support
    x86_model: X86Identity | None = None
    arm_model: tuple[int, int] | None = None  # the implementer and the part
    replies: tuple[Reply, ...] = ()  # what the libraries that a file links return on it

    def reporting(self, names: frozenset[str]) -> Cpu:
        return replace(self, reported=names)


def plainest_cpu(architecture: Architecture) -> Cpu:
    features = frozenset(architecture.baseline.split())
    # On x86 any model would be some vendor's, for whose chips code may assume more.
    arm_model = _UNHEARD_OF_CORE if architecture.isa == "aarch64" else None
    return Cpu(architecture.isa, features, features, arm_model=arm_model)


def cpu_of(target: Target) -> Cpu:
    isa = target.architecture.isa
    if isa == "x86":
        return Cpu(isa, target.features, reported_x86_features(target), named_x86_identity(target))
    return Cpu(isa, target.features, target.features, arm_model=named_aarch64_identity(target))


def answers(cpu: Cpu, imports: Mapping[str, int]) -> list[int]:
    """The engine's table of answers. `imports` has the index of each that a library replies to."""
    table = feature_table(cpu.isa)
    words = _words(table, cpu.reported)
    if cpu.isa == "x86":
        rows = [*_cpuid_answers(table, cpu, words), _xcr_answer(table, cpu)]
    else:
        rows = [*_arm_system_answers(words), *_id_register_answers(cpu)]
    usable = cpu.features & cpu.reported
    for number, feature in _WINDOWS_NUMBERS[cpu.isa].items():
        rows.append(_Answer(_engine.ASK_WINDOWS, number, feature in usable))
    for name, feature in _SYSCTL_NAMES[cpu.isa].items():
        rows.append(_sysctl_answer(name, feature in usable))
    for name, argument, bits, known, _is_sure in cpu.replies:
        if name in imports:
            question = imports[name] << _engine.IMPORT_SHIFT | argument
            rows.append(_Answer(_engine.ASK_LIBRARY, question, bits, known))
    return [number for row in rows for number in row]


def _words(table: FeatureTable, reported: frozenset[str]) -> dict[str, _Word]:
    """Each word that the table names, such as "7.0.ebx" or "hwcap"."""
    words: dict[str, _Word] = defaultdict(_Word)
    for row in table.rows.values():
        for place in row.reported.split():
            name, _, bit = place.partition(":")
            # A later row may borrow an earlier one's bit, for want of one of its own.
            is_taken = words[name].known & (1 << int(bit))
            if not is_taken:
                words[name].add_bit(int(bit), row.name in reported)
    return words


def _sysctl_answer(name: str, value: int) -> _Answer:
    question = _engine.question_of_name(f"hw.optional.{name}".encode())
    return _Answer(_engine.ASK_SYSCTL, question, value)


def _add_vendor(cpu: Cpu, words: dict[str, _Word]) -> None:
    """Checks skip the feature leaves of a vendor that they don't know."""
    likely_vendor = AMD if "sse4a" in cpu.features else INTEL
    vendor = (cpu.x86_model.vendor if cpu.x86_model else likely_vendor).encode()
    for index, register in enumerate(("ebx", "edx", "ecx")):
        letters = vendor[4 * index : 4 * index + 4]
        words[f"0.0.{register}"] = _Word(int.from_bytes(letters, "little"), _ALL_BITS)


def _signature(identity: X86Identity) -> _Word:
    """EAX of leaf 1. The family and the model each have a field for what four bits can't hold."""
    family = min(identity.family, 0xF)
    extended_family = identity.family - family
    extended_model, model = divmod(identity.model, 0x10)
    bits = extended_family << 20 | extended_model << 16 | family << 8 | model << 4
    return _Word(bits | identity.stepping, _ALL_BITS)


def _add_highest_leaves(words: dict[str, _Word]) -> None:
    """Checks ask for a leaf only if the CPU says that it has so many."""
    in_use = [name for name, word in words.items() if word.bits and "." in name]
    leaves = [int(name.split(".")[0], 16) for name in in_use]
    basic = [leaf for leaf in leaves if leaf < _FIRST_EXTENDED_LEAF]
    words["0.0.eax"] = _Word(max(_LEAST_BASIC_LEAF, *basic), _ALL_BITS)
    words["7.0.eax"] = _Word(1, _ALL_BITS)  # the highest subleaf
    words[f"{_FIRST_EXTENDED_LEAF:x}.0.eax"] = _Word(max(_LEAST_EXTENDED_LEAF, *leaves), _ALL_BITS)


def _cpuid_answers(table: FeatureTable, cpu: Cpu, words: dict[str, _Word]) -> Iterator[_Answer]:
    claims_xsave = any(name == "xsave" or table.rows[name].state for name in cpu.reported)
    words["1.0.ecx"].add_bit(_XSAVE_BIT, claims_xsave)
    _add_vendor(cpu, words)
    _add_highest_leaves(words)
    if cpu.x86_model:
        words["1.0.eax"] = _signature(cpu.x86_model)
    leaves = {tuple(name.split(".")[:2]) for name in words if "." in name}
    for leaf_text, subleaf_text in sorted(leaves):
        leaf = int(leaf_text, 16)
        subleaf = _engine.CPUID_ANY_SUBLEAF
        if leaf in _LEAVES_WITH_SUBLEAVES:
            subleaf = int(subleaf_text, 16)
        question = (leaf << _engine.CPUID_LEAF_SHIFT) | (subleaf << _engine.CPUID_SUBLEAF_SHIFT)
        for index, register in enumerate(_REGISTERS):
            word = words[f"{leaf_text}.{subleaf_text}.{register}"]
            yield _Answer(_engine.ASK_CPUID, question | index, word.bits, word.known)


def _xcr_answer(table: FeatureTable, cpu: Cpu) -> _Answer:
    """The registers that the operating system saves."""
    enabled = _X87_AND_SSE_STATE
    known = _X87_AND_SSE_STATE
    for row in table.rows.values():
        known |= row.state
        if row.name in cpu.features:
            enabled |= row.state
    return _Answer(_engine.ASK_XCR, 0, enabled, known)


def _arm_system_answers(words: dict[str, _Word]) -> Iterator[_Answer]:
    words["hwcap"].add_bit(_HWCAP_CPUID, True)
    for name, word in words.items():
        if name in _AUXILIARY_WORDS:
            yield _Answer(_engine.ASK_AUXV, _AUXILIARY_WORDS[name], word.bits, word.known)
        elif name.startswith("FEAT_"):
            yield _sysctl_answer(f"arm.{name}", word.bits)
        elif name == "windows":  # each bit stands for the question with its number
            for number in range(word.known.bit_length()):
                if word.known & (1 << number):
                    yield _Answer(_engine.ASK_WINDOWS, number, (word.bits >> number) & 1)


def _id_register_answers(cpu: Cpu) -> Iterator[_Answer]:
    if cpu.arm_model:
        implementer, part = cpu.arm_model
        bits = implementer << 24 | 0xF << 16 | part << 4  # 0xF: the features have registers
        yield _Answer(_engine.ASK_ID_REGISTER, _MIDR, bits, _MIDR_KNOWN_BITS)
    for register, fields in _ID_FIELDS.items():
        word = _Word()
        for first_bit, features in fields.items():
            value = sum(feature in cpu.reported for feature in features.split())
            word.bits |= value << first_bit
            word.known |= 0xF << first_bit
        yield _Answer(_engine.ASK_ID_REGISTER, register, word.bits, word.known)
