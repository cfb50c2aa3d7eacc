"""What AArch64 instructions say of the CPU that they were compiled for.

Each row is the leading bits of an encoding, then its trait; the first match counts. PAC and BTI
hints have no row, since an older CPU takes them for NOP.
"""

from cpugate.audit.traits import INVALID, PROBE, older

# fmt: off
ENCODINGS = (
    ("00000000",                 INVALID),
    ("11010101 00111000 0000",   PROBE),             # MRS of an identification register
    ("..001000 1.1..... .11111", "atomics"),         # CAS
    ("0.001000 0.1..... .11111", "atomics"),         # CASP
    ("..111000 ..1..... 0...00", "atomics"),         # LDADD and its kin
    ("..111000 ..1..... 100000", "atomics"),         # SWP
    ("..001000 01.11111",        older("atomics")),  # LDXR, LDXP
    ("..111000 10111111 110000", "lrcpc"),
    ("..001000 11011111 111111", older("lrcpc")),    # LDAR
    ("..011001 ..0..... ....00", "ilrcpc"),
    ("00011.01 ..0..... ....01", "mops"),
    (".0011010 110..... 0110",   "cssc"),            # SMAX and its kin
    (".0010001 1100",            "cssc"),            # the same, with a constant
    (".1011010 11000000 00011",  "cssc"),            # CTZ, CNT
    (".1011010 11000000 001000", "cssc"),            # ABS
    (".0011010 110..... 010",    "crc32"),
    ("01001110 00101000 01..10", "aes"),
    ("0.001110 111..... 111000", "pmull"),
    ("01011110 000..... 00..00", "sha1"),
    ("01011110 00101000 000.10", "sha1"),
    ("01011110 000..... 01..00", "sha2"),
    ("01011110 00101000 001010", "sha2"),
    ("11001110 00...... 0",      "sha3"),            # EOR3, BCAX
    ("11001110 011..... 100011", "sha3"),            # RAX1
    ("11001110 100",             "sha3"),            # XAR
    ("11001110 011..... 1000",   "sha512"),
    ("11001110 11000000 100000", "sha512"),
    ("11001110 010",             "sm3"),
    ("11001110 011..... 11000",  "sm3"),
    ("11001110 011..... 110010", "sm4"),
    ("11001110 11000000 100001", "sm4"),
    ("0.101110 ..0..... 1000.1", "asimdrdm"),
    ("01111110 ..0..... 1000.1", "asimdrdm"),
    ("0.101111 ........ 11.1.0", "asimdrdm"),
    ("01111111 ........ 11.1.0", "asimdrdm"),
    ("0..01110 100..... 100101", "asimddp"),
    ("0..01111 10...... 1110.0", "asimddp"),
    ("01.01110 100..... 1010.1", "i8mm"),            # SMMLA, UMMLA, USMMLA
    ("0.001110 100..... 100111", "i8mm"),            # USDOT
    ("0.001111 .0...... 1111.0", "i8mm"),
    ("0.101110 .10..... 111111", "bf16"),            # BFDOT, BFMLAL
    ("01101110 010..... 111011", "bf16"),            # BFMMLA
    ("0.001111 .1...... 1111.0", "bf16"),
    ("00011110 01100011 010000", "bf16"),            # BFCVT
    ("0.001110 10100001 011010", "bf16"),
    ("0.101110 ..0..... 110..1", "fcma"),
    ("0.101110 ..0..... 111.01", "fcma"),
    ("0.101111 ........ 0..1.0", "fcma"),
    ("0.001110 .01..... 111011", "asimdfhm"),
    ("0.101110 .01..... 110011", "asimdfhm"),
    ("0.001111 10...... 0.00.0", "asimdfhm"),
    ("0.101111 10...... 1.00.0", "asimdfhm"),
    ("00011110 01111110 000000", "jscvt"),
    ("11010110 01011111 00001.", "paca"),            # RETAA, RETAB
    ("00011110 0.10100. .10000", "frint"),
    ("0..01110 0.100001 111.10", "frint"),
    ("00011110 11100010 .10000", ""),                # FCVT from half precision is in the baseline
    (".0011110 11",              "fphp"),
    ("00011111 11",              "fphp"),
    ("0..01110 .10..... 00...1", "asimdhp"),
    ("0..01110 .111100. ....10", "asimdhp"),
    ("0.001110 .0110000 11..10", "asimdhp"),
    ("0.001111 00...... 0.01.0", "asimdhp"),
    ("0..01111 00...... 1001.0", "asimdhp"),
    ("0.001111 00000... 111111", "asimdhp"),
    ("00000100 11100000 111000", ""),                # CNTD: unwinders run it only for SVE frames
    ("01000100 ........ 00000",  "sve"),             # SDOT, UDOT
    ("01000100 100..... 011110", "svei8mm"),
    ("01000100 101..... 00011",  "svei8mm"),
    ("01000101 ..0..... 100110", "svei8mm"),
    ("0100010",                  "sve2"),
    ("...0010",                  "sve"),
    ("1..0000",                  "sme"),
)
# fmt: on

# Compilers use these without defining a macro, so an honest stamp can't name them. Each goes with
# a feature that every version of the architecture that has it also has, and that a stamp does name.
UNSTAMPED_BESIDE = {"lrcpc": "jscvt", "ilrcpc": "jscvt", "paca": "jscvt"}
