"""Write cpu/aarch64_encodings.py from what LLVM's disassembler accepts with each set of features.

Usage: python -m scripts.generators.aarch64_encodings PATH/libLLVM.so

It takes a few minutes, and an LLVM that knows every feature of the table. All values of a word's
upper 22 bits are tried. The lower 10 mostly name two registers, so they are only sampled, unless
the samples differ in what they need.
"""

import ctypes
import random
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cpugate.cpu.features import UNPLACED, feature_table

TABLE = feature_table("aarch64")
OUTPUT = Path(__file__).parents[2] / "loader/cpugate/cpu/aarch64_encodings.py"
LOW_BITS = 10
HIGH_BITS = 32 - LOW_BITS
# Among the upper bits, those that pick the manual's chapter. A row keeps to one, to be readable.
GROUP_BITS = range(26 - LOW_BITS, 29 - LOW_BITS)
# Rn and Rd. The first two differ in bit 4, which is where an opcode most often goes on.
SAMPLES = (0x044, 0x0D0, 0x000, 0x3FF, 0x3E0, 0x01F, 0x208, 0x02D, 0x118, 0x063, 0x001, 0x002)
# LLVM reads any word of this top byte as MSR or SYS, so `aarch64_instructions` lists them itself.
SYSTEM = 0xD5
# LLVM's names for a feature, where they are not the compilers' flag.
LLVM_NAMES = {
    "fp": "fp-armv8",
    "asimd": "neon",
    "dcpop": "ccpp",
    "dcpodp": "ccdp",
    "flagm2": "altnzcv",
    "rng": "rand",
    "atomics": "lse lor",  # Linux has no bit for LORegions, which came in the same version
    "asimdrdm": "rdm",
    "ilrcpc": "rcpc-immo",
    "jscvt": "jsconv",
    "fcma": "complxnum",
    "paca": "pauth",
    "frint": "fptoint",
    "fphp": "fullfp16",
    "asimdhp": "fullfp16",
    "smei16i64": "sme-i16i64",
    "smef64f64": "sme-f64f64",
}
# One feature of LLVM's is two of Linux's. The second is for the instructions that match.
SPLITS = {
    "aes": ("pmull", r"pmull"),
    "sha1": ("sha2", r"sha256"),
    "sha3": ("sha512", r"sha512"),
    "sm3": ("sm4", r"sm4"),
    "fphp": ("asimdhp", r".*\.([248]h|h\[)"),
}
# Two features of LLVM's together are one of Linux's.
JOINS = {("bf16", "sve"): ("svebf16",), ("i8mm", "sve"): ("svei8mm",)}
OPERAND_NUMBERS = re.compile(r"(?<=[ {\[][a-z])\d+|#[-\w.]+|(?<=[\[:])\d+")
NAMES_SAMPLED = 400

Needs = tuple[str, ...]


class Pattern(NamedTuple):
    mask: int
    value: int


class Kind(NamedTuple):
    """What some values of the upper bits have in common."""

    needs: Needs
    low: Pattern = Pattern(0, 0)


class Llvm:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            self._library[f"LLVMInitializeAArch64{part}"]()
        self._library.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
        self._disassemble = self._library.LLVMDisasmInstruction
        self._text = ctypes.create_string_buffer(200)
        self._contexts: dict[frozenset[str], ctypes.c_void_p] = {}
        self.baseline = self.with_features([])
        self.everything = self._context("+all")

    @property
    def version(self) -> str:
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        self._library.LLVMGetVersion(ctypes.byref(major), ctypes.byref(minor), None)
        return f"{major.value}.{minor.value}"

    def with_features(self, names: Iterable[str]) -> ctypes.c_void_p:
        features = frozenset(["asimd", *names])
        if features not in self._contexts:
            words = [
                word for name in TABLE.with_prerequisites(features) for word in llvm_names(name)
            ]
            self._contexts[features] = self._context(",".join(f"+{word}" for word in words))
        return self._contexts[features]

    def text(self, word: int, context: ctypes.c_void_p) -> str:
        """Empty if it is no instruction with that context's features."""
        code = word.to_bytes(4, "little")
        if not self._disassemble(context, code, 4, None, self._text, len(self._text)):
            return ""
        return " ".join(self._text.value.decode().split())

    def _context(self, features: str) -> ctypes.c_void_p:
        create = self._library.LLVMCreateDisasmCPUFeatures
        return ctypes.c_void_p(create(b"aarch64", b"", features.encode(), None, 0, None, None))


@cache
def llvm_names(feature: str) -> list[str]:
    return (LLVM_NAMES.get(feature) or TABLE.rows[feature].flag or feature).split()


class Survey:
    """Sorts the values of the upper bits by their kinds."""

    def __init__(self, llvm: Llvm) -> None:
        self._llvm = llvm
        self._needs_by_form: dict[tuple[int, str], Needs] = {}
        self._kinds_by_samples: dict[object, list[Kind]] = {}

    def kinds(self, high: int) -> list[Kind]:
        llvm = self._llvm
        word = high << LOW_BITS
        if word >> 24 == SYSTEM:
            return []
        if all(llvm.text(word | low, llvm.baseline) for low in SAMPLES[:2]):
            return [Kind(())]
        samples = tuple(self._needs(word | low) for low in SAMPLES)
        distinct = {needs for needs in samples if needs is not None}
        if len(distinct) <= 1:
            return list(map(Kind, distinct))
        key = (word >> 24, samples)
        if key not in self._kinds_by_samples:
            self._kinds_by_samples[key] = list(self._kinds_by_low_bits(word))
        return self._kinds_by_samples[key]

    def _kinds_by_low_bits(self, word: int) -> Iterator[Kind]:
        sets: dict[Needs | None, int] = defaultdict(int)
        for low in range(1 << LOW_BITS):
            sets[self._needs(word | low)] |= 1 << low
        for needs, members in list(sets.items()):
            if needs is not None:
                for pattern in cover(members, members | sets[None], LOW_BITS):
                    yield Kind(needs, pattern)

    def _needs(self, word: int) -> Needs | None:
        text = self._llvm.text(word, self._llvm.everything)
        if not text:
            return None
        form = (word >> 24, OPERAND_NUMBERS.sub("", text))
        if form not in self._needs_by_form:
            self._needs_by_form[form] = self._least_features(word, text)
        return self._needs_by_form[form]

    def _least_features(self, word: int, text: str) -> Needs:
        """The best are dropped first, so what both SVE and SME offer is counted as SVE's."""
        llvm = self._llvm
        kept = set(TABLE.rows)
        if not llvm.text(word, llvm.with_features(kept)):
            return (UNPLACED,)
        for name in reversed(TABLE.rows):
            if llvm.text(word, llvm.with_features(kept - {name})):
                kept.remove(name)
        for name, (second, pattern) in SPLITS.items():
            if name in kept and re.match(pattern, text):
                kept.remove(name)
                kept.add(second)
        needs = tuple(TABLE.plainest_first(kept))
        return JOINS.get(needs, needs)


def cover(wanted: int, allowed: int, width: int) -> Iterator[Pattern]:
    """Patterns that match all of `wanted`, and only `allowed`. Bit n of a set stands for n."""
    while wanted:
        seed = wanted.bit_length() - 1
        # Which bits are freed first decides how far a pattern can grow.
        orders = (range(width), range(width - 1, -1, -1), [*range(6, width), *range(6)])
        grown = [grow(seed, allowed, order) for order in orders]
        pattern, members = max(grown, key=lambda found: (found[1] & wanted).bit_count())
        wanted &= ~members
        yield pattern


def grow(seed: int, allowed: int, order: Iterable[int]) -> tuple[Pattern, int]:
    """The pattern of `seed` with as many bits free as stay within `allowed`, and its set."""
    members = 1 << seed
    mask = 0
    for position in order:
        bit = 1 << position
        mirrored = members >> bit if seed & bit else members << bit
        if position not in GROUP_BITS and mirrored & allowed == mirrored:
            members |= mirrored
        else:
            mask |= bit
    return Pattern(mask, seed & mask), members


def sets_by_kind(llvm: Llvm) -> dict[Kind, int]:
    survey = Survey(llvm)
    bitmaps: dict[Kind, bytearray] = defaultdict(lambda: bytearray(1 << HIGH_BITS >> 3))
    for high in range(1 << HIGH_BITS):
        for kind in survey.kinds(high):
            bitmaps[kind][high >> 3] |= 1 << (high & 7)
    return {kind: int.from_bytes(bitmap, "little") for kind, bitmap in bitmaps.items()}


def mnemonics(llvm: Llvm, pattern: Pattern) -> list[str]:
    generator = random.Random(pattern.value)
    lows = [*SAMPLES, *(generator.getrandbits(LOW_BITS) for _ in range(NAMES_SAMPLED))]
    found = set()
    for low in lows:
        free = generator.getrandbits(HIGH_BITS) << LOW_BITS | low
        text = llvm.text(pattern.value | free & ~pattern.mask, llvm.everything)
        found.update(re.findall(r"^\w+", text))
    return sorted(found)


def row(llvm: Llvm, pattern: Pattern) -> str:
    digits = ""
    for position in reversed(range(32)):
        digits += str(pattern.value >> position & 1) if pattern.mask >> position & 1 else "."
        if position % 8 == 0:
            digits += " "
    names = " ".join(mnemonics(llvm, pattern))
    return f"{digits} {textwrap.shorten(names, 99 - len(digits), placeholder=' ...')}"


def as_text(llvm: Llvm, sets: dict[Kind, int]) -> str:
    patterns: dict[Needs, list[Pattern]] = defaultdict(list)
    for (needs, low), members in sets.items():
        if needs != (UNPLACED,):
            for high in cover(members, members, HIGH_BITS):
                mask = high.mask << LOW_BITS | low.mask
                patterns[needs].append(Pattern(mask, high.value << LOW_BITS | low.value))
    sections = []
    for needs in sorted(patterns, key=TABLE.rank_key):
        # The engine tries rows in turn, and the widest are the commonest instructions.
        ordered = sorted(patterns[needs], key=lambda found: (found.mask.bit_count(), found.value))
        rows = [row(llvm, pattern) for pattern in ordered]
        sections.append("\n".join([f"[{' '.join(needs)}]", *rows]))
    return "\n\n".join(sections)


def write(llvm: Llvm, sets: dict[Kind, int]) -> None:
    OUTPUT.write_text(
        '"""Generated by scripts/generators/aarch64_encodings.py. Do not edit.\n\n'
        "A heading lists the features that its rows need. A row is a word's bits, from the highest "
        "down,\nwith a dot for either value; and then the mnemonics that have this encoding.\n"
        f'"""\n\n# From LLVM {llvm.version}.\nENCODINGS = """\n{as_text(llvm, sets)}\n"""\n'
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    llvm = Llvm(sys.argv[1])
    write(llvm, sets_by_kind(llvm))


if __name__ == "__main__":
    main()
