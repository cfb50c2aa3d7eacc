"""What AArch64 instructions say of the CPU that they were compiled for, besides their needs.

Each row is the leading bits of an encoding, then its trait. It wins over the table of needs.
"""

from cpugate.audit.traits import INVALID, PROBE, older

# fmt: off
SIGNS = (
    ("00000000",                 INVALID),
    ("11010101 00111000 0000",   PROBE),             # MRS of an identification register
    ("..001000 01.11111",        older("atomics")),  # LDXR, LDXP
    ("..001000 11011111 111111", older("lrcpc")),    # LDAR
    ("00000100 11100000 111000", ""),                # CNTD: unwinders run it only for SVE frames
    ("11010101 00.01011 01110111", ""),              # and these only with a guarded control stack
    ("11010101 00111011 00100101 001", ""),
)
# fmt: on

# Compilers use these without defining a macro, so an honest stamp can't name them. Each goes with
# a feature that every version of the architecture that has it also has, and that a stamp does name.
UNSTAMPED_BESIDE = {"lrcpc": "jscvt", "ilrcpc": "jscvt", "paca": "jscvt"}
