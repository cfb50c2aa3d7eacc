"""The features that an x86 instruction needs. It takes iced-x86, of the extra `audit`."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

import iced_x86 as iced

from cpugate.cpu.features import feature_table

_ICED_NAMES = {
    number: name for name, number in vars(iced.CpuidFeature).items() if name[0].isupper()
}
# iced-x86's names, where the feature table has no such spelling.
_SPELLINGS = {"D3NOW": "3dnow", "D3NOWEXT": "3dnowext", "HLE_OR_RTM": "rtm"}
_IN_EVERY_CPU = re.compile(
    r"INTEL\d+.*|X64|FPU.*|CPUID|CX8|TSC|RDPMC|CLFSH|PAUSE|MULTIBYTENOP|SYSCALL"
)
# An older CPU runs TZCNT as BSF, and compilers emit it for that. It takes the others for NOP.
_HARMLESS_NAMES = """
    TZCNT ENDBR32 ENDBR64 RDSSPD RDSSPQ CLDEMOTE PREFETCH PREFETCHW PREFETCHWT1 PREFETCHIT0
    PREFETCHIT1
"""
_HARMLESS = frozenset(getattr(iced.Mnemonic, name) for name in _HARMLESS_NAMES.split())
# The 8086 had these, but the first x86-64 CPUs left them out of 64-bit mode.
_LAHF_AND_SAHF = (iced.Mnemonic.LAHF, iced.Mnemonic.SAHF)

_PREFIXES = bytes.fromhex("26 2e 36 3e 64 65 66 67 f0 f2 f3") + bytes(range(0x40, 0x50))
_REX = 0x40
_REX2 = 0xD5
_ESCAPE = 0x0F
_SHORT_VEX = 0xC5
_VEX = 0xC4
_EVEX = 0x62
_EVEX_B4 = 0x08  # in the first byte after 62
_EVEX_NOT_X4 = 0x04  # in the second
_APX_MAP = 4
_IMPLIED_PREFIXES = ("", "66", "f3", "f2")
_LONGEST = 15

# What iced-x86 1.21 does not know, from Intel's specifications of APX, AVX10.2 and its instruction
# set extensions. The columns are the encoding, the map, the prefixes, the opcodes and the features.
# fmt: off
_NEWER = (
    ("evex", 1, "- 66", "90 91",                "apx_f"),  # KMOV
    ("evex", 1, "- 66 f2", "92 93",             "apx_f"),
    ("evex", 2, "-", "f2 f3",                   "apx_f"),  # BMI
    ("evex", 2, "- f3 f2", "f5",                "apx_f"),
    ("evex", 2, "f2", "f6",                     "apx_f"),
    ("evex", 2, "- 66 f3 f2", "f7",             "apx_f"),
    ("evex", 3, "f2", "f0",                     "apx_f"),  # RORX
    ("evex", 2, "66", "e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 ea eb ec ed ee ef", "apx_f cmpccxadd"),
    ("evex", 2, "- 66", "49",                   "apx_f amx_tile"),
    ("evex", 2, "66 f3 f2", "4b",               "apx_f amx_tile"),
    ("evex", 2, "f2", "4a",                     "apx_f amx_movrs"),
    ("evex", 1, "f3 f2", "2e 2f",               "avx10_2"),
    ("evex", 1, "f3", "7e",                     "avx10_2"),
    ("evex", 1, "66", "d6",                     "avx10_2"),
    ("evex", 2, "- f3 f2", "50 51",             "avx10_2"),
    ("evex", 2, "-", "52",                      "avx10_2"),
    ("evex", 2, "66", "67",                     "avx10_2"),
    ("evex", 2, "- f3 f2", "74",                "avx10_2"),
    ("evex", 2, "- 66 f3", "d2 d3",             "avx10_2"),
    ("evex", 3, "f3", "42",                     "avx10_2"),
    ("evex", 3, "f2", "08 26 52 56 66 c2",      "avx10_2"),
    ("evex", 3, "- 66", "52 53",                "avx10_2"),
    ("evex", 5, "- f3 f2", "18 1b 74",          "avx10_2"),
    ("evex", 5, "f2", "1e",                     "avx10_2"),
    ("evex", 5, "66", "2f 51 58 59 5c 5d 5e 5f", "avx10_2"),
    ("evex", 5, "- 66 f2", "68 69 6a 6b 6c 6d", "avx10_2"),
    ("evex", 5, "f3", "2e 2f 6c 6d 6e 7e",      "avx10_2"),
    ("evex", 6, "-", "2c 42 4c 4e 98 9a 9c 9e a8 aa ac ae b8 ba bc be", "avx10_2"),
    ("evex", 2, "f3 f2", "da",                  "avx10_2 sm4"),
    ("evex", 5, "f3 f2", "6f",                  "avx10_2 movrs"),
    ("legacy", 2, "- 66", "8a 8b",              "movrs"),
    ("evex", 6, "-", "80 81",                   "avx512_bmm"),
    ("vex",  5, "- 66 f3 f2", "fd",             "amx_fp8"),
    ("vex",  2, "66", "48",                     "amx_tf32"),
    ("vex",  2, "66 f2", "4a",                  "amx_movrs"),
    ("evex", 2, "- 66 f3 f2", "6d",             "amx_avx512"),
    ("evex", 2, "66 f3", "4a",                  "amx_avx512"),
    ("evex", 3, "- 66 f3 f2", "07",             "amx_avx512"),
    ("evex", 3, "f3 f2", "77",                  "amx_avx512"),
)
# fmt: on


class _Opcode(NamedTuple):
    encoding: str
    map: int
    prefix: str  # the one that is part of the opcode
    number: int


def features_of(instruction: Any) -> frozenset[str]:
    """Of an `iced_x86.Instruction`. A feature that the table lacks has the manual's name."""
    if instruction.mnemonic in _HARMLESS:
        return frozenset()
    features = set(filter(None, map(_feature, instruction.cpuid_features())))
    if instruction.mnemonic in _LAHF_AND_SAHF and instruction.code_size == iced.CodeSize.CODE64:
        features.add("lahf_lm")
    return frozenset(features)


def features_of_newer(code: bytes) -> frozenset[str]:
    """Of a 64-bit instruction that iced-x86 can't decode. Empty if we don't know it either."""
    older = without_apx(code)
    if older != code:
        instruction = iced.Decoder(64, older, iced.DecoderOptions.NO_INVALID_CHECK).decode()
        features = features_of_newer(older) if instruction.is_invalid else features_of(instruction)
        return features | {"apx_f"} if features or not instruction.is_invalid else frozenset()
    opcode = _opcode(code)
    if opcode and (opcode.encoding, opcode.map) == ("evex", _APX_MAP):
        return frozenset(["apx_f"])
    return _newer_features().get(opcode, frozenset())


def may_be_newer(code: bytes) -> bool:
    """Whether undecodable bytes lie where instructions are still being added."""
    return _opcode(without_apx(code)) is not None


def without_apx(code: bytes) -> bytes:
    """The same 64-bit instruction on the first 16 registers, if it has a REX2 or an EVEX prefix."""
    prefixes, rest = _split(code)
    if rest[0] == _REX2:
        escape = [_ESCAPE] if rest[1] & 0x80 else []
        return prefixes + bytes([_REX | rest[1] & 0xF, *escape]) + rest[2:]
    has_memory_operand = rest[5] < 0xC0
    is_extended = rest[1] & _EVEX_B4 or (has_memory_operand and not rest[2] & _EVEX_NOT_X4)
    if rest[0] == _EVEX and is_extended:
        return prefixes + bytes([_EVEX, rest[1] & ~_EVEX_B4, rest[2] | _EVEX_NOT_X4]) + rest[3:]
    return code


def _split(code: bytes) -> tuple[bytes, bytes]:
    """The legacy prefixes, and the rest, which is padded so that any field can be read."""
    rest = code.lstrip(_PREFIXES)
    return code[: len(code) - len(rest)], rest.ljust(_LONGEST, b"\0")


def _opcode(code: bytes) -> _Opcode | None:
    """None for the one-byte map. The layouts are those of Intel's manual, volume 2, chapter 2."""
    prefixes, rest = _split(code)
    if rest[0] == _EVEX:
        return _Opcode("evex", rest[1] & 0x7, _IMPLIED_PREFIXES[rest[2] & 3], rest[4])
    if rest[0] == _VEX:
        return _Opcode("vex", rest[1] & 0x1F, _IMPLIED_PREFIXES[rest[2] & 3], rest[3])
    if rest[0] == _SHORT_VEX:
        return _Opcode("vex", 1, _IMPLIED_PREFIXES[rest[1] & 3], rest[2])
    if rest[0] != _ESCAPE:
        return None
    present = [prefix for prefix in _IMPLIED_PREFIXES if bytes.fromhex(prefix) in prefixes]
    if rest[1] in (0x38, 0x3A):
        return _Opcode("legacy", 2 if rest[1] == 0x38 else 3, present[-1], rest[2])
    return _Opcode("legacy", 1, present[-1], rest[1])


@cache
def _newer_features() -> dict[_Opcode | None, frozenset[str]]:
    features: dict[_Opcode | None, frozenset[str]] = {}
    for encoding, opcode_map, prefixes, numbers, names in _NEWER:
        for prefix in prefixes.split():
            for number in bytes.fromhex(numbers):
                opcode = _Opcode(encoding, opcode_map, prefix.strip("-"), number)
                features[opcode] = frozenset(names.split())
    return features


@cache
def _feature(number: int) -> str:
    spelling = _ICED_NAMES[number]
    if _IN_EVERY_CPU.fullmatch(spelling):
        return ""
    return feature_table("x86").find(_SPELLINGS.get(spelling.upper(), spelling)) or spelling.lower()
