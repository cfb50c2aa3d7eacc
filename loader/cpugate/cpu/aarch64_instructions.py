"""The features that an AArch64 instruction needs, by its encoding."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from cpugate.cpu.aarch64_encodings import ENCODINGS

# System instructions, which disassemblers read on any CPU, in the form of `ENCODINGS`. After the
# fixed bits come L, op0, op1, CRn, CRm and op2, as in Arm's manual, chapter C5. Where op1 is not
# 011, the kernel decides whether a process may, whatever the CPU. So it is with SMC and DCPS3.
_SYSTEM = """
[]
1101010100 0 00 011 0010 .... ... 11111  hint
1101010100 0 00 011 0011 .... 010 11111  clrex
1101010100 0 00 011 0011 .... 10. 11111  dmb dsb
1101010100 0 00 011 0011 .... 110 11111  isb
1101010100 0 00 011 0100 .... 11. 11111  msr
1101010100 0 01 011 0111 010. 001 .....  dc ic
1101010100 0 01 011 0111 101. 001 .....  dc
1101010100 0 01 011 0111 1110 001 .....  dc
1101010100 . 11 011 0000 0000 001 .....  mrs
1101010100 . 11 011 0000 0000 111 .....  mrs
1101010100 . 11 011 0100 0010 00. .....  mrs msr
1101010100 . 11 011 0100 0100 00. .....  mrs msr
1101010100 . 11 011 1001 11.. ... .....  mrs msr
1101010100 . 11 011 1101 0000 01. .....  mrs msr
1101010100 . 11 011 1110 0000 0.. .....  mrs msr
1101010100 . 11 011 1110 001. 0.. .....  mrs msr
1101010100 . 11 011 1110 1... ... .....  mrs msr
1101010100 . .1 .0. .... .... ... .....  mrs msr sys
1101010100 . .1 .10 .... .... ... .....  mrs msr sys
11010100 000..... ........ ...00011  smc
11010100 101..... ........ ...00011  dcps3
[dcpop]
1101010100 0 01 011 0111 1100 001 .....  dc
[dcpodp]
1101010100 0 01 011 0111 1101 001 .....  dc
[dit]
1101010100 0 00 011 0100 .... 010 11111  msr
1101010100 . 11 011 0100 0010 101 .....  mrs msr
[ssbs]
1101010100 0 00 011 0100 .... 001 11111  msr
1101010100 . 11 011 0100 0010 110 .....  mrs msr
[sb]
1101010100 0 00 011 0011 0000 111 11111  sb
[flagm]
1101010100 0 00 000 0100 0000 000 11111  cfinv
[flagm2]
1101010100 0 00 000 0100 0000 001 11111  xaflag
1101010100 0 00 000 0100 0000 010 11111  axflag
[rng]
1101010100 1 11 011 0010 0100 00. .....  mrs
[mte]
1101010100 0 00 011 0100 .... 100 11111  msr
1101010100 . 11 011 0100 0010 111 .....  mrs msr
1101010100 0 01 011 0111 0100 011 .....  dc
1101010100 0 01 011 0111 0100 100 .....  dc
1101010100 0 01 011 0111 1.10 011 .....  dc
1101010100 0 01 011 0111 1.10 101 .....  dc
1101010100 0 01 011 0111 110. 011 .....  dc
1101010100 0 01 011 0111 110. 101 .....  dc
[wfxt]
1101010100 0 00 011 0001 0000 00. .....  wfet wfit
[f8cvt]
1101010100 . 11 011 0100 0100 010 .....  mrs msr
[sme]
1101010100 0 00 011 0100 0... 011 11111  smstart smstop
1101010100 . 11 011 0100 0010 010 .....  mrs msr
1101010100 . 11 011 1101 0000 101 .....  mrs msr
"""
_AS_MASK = str.maketrans("01.", "110")


class Encoding(NamedTuple):
    mask: int
    value: int
    needs: tuple[str, ...]
    mnemonics: str = ""


def mask_and_value(pattern: str) -> tuple[int, int]:
    """Of a word's leading bits, such as "0.001110 111", where a dot stands for either value."""
    digits = pattern.replace(" ", "").ljust(32, ".")
    return int(digits.translate(_AS_MASK), 2), int(digits.replace(".", "0"), 2)


@cache
def encodings() -> list[Encoding]:
    """The first row that matches counts. A word that none matches is not placed."""
    rows = []
    needs: tuple[str, ...] = ()
    for line in (_SYSTEM + ENCODINGS).splitlines():
        if line.startswith("["):
            needs = tuple(line.strip("[]").split())
        elif line:
            pattern, _, mnemonics = line.partition("  ")
            rows.append(Encoding(*mask_and_value(pattern), needs, mnemonics))
    return rows


def encoding_of(word: int) -> Encoding | None:
    return next((row for row in _rows_for(word >> 24) if word & row.mask == row.value), None)


@cache
def _rows_for(top_byte: int) -> list[Encoding]:
    return [row for row in encodings() if top_byte & (row.mask >> 24) == row.value >> 24]
