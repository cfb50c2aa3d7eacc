"""Architectures: an instruction set with a word size and a byte order."""

from __future__ import annotations

from cpugate._frozen import Frozen


class Architecture(Frozen):
    name: str
    isa: str  # the instruction set, such as "x86"; it names the feature table, if there is one
    bits: int
    byte_order: str
    spellings: str = ""  # in wheel tags, `uname -m` and archspec
    baseline: str = ""  # features that every process of this architecture has
    largest_page: int = 4096  # that a common kernel uses

    @property
    def baseline_features(self) -> frozenset[str]:
        return frozenset(self.baseline.split())


# The columns are the fields above.
# fmt: off
ARCHITECTURES = {row.name: row for row in (
    Architecture("x86_64",      "x86",       64, "little", "amd64 x64", "cmov mmx fxsr sse sse2"),
    Architecture("x86",         "x86",       32, "little", "i386 i686 win32", "lahf_lm"),
    Architecture("aarch64",     "aarch64",   64, "little", "arm64", "fp asimd", 65536),
    Architecture("aarch64_be",  "aarch64",   64, "big",    "", "fp asimd", 65536),
    Architecture("arm",         "arm",       32, "little", "armv6l armv7l armv8l armhf"),
    Architecture("armeb",       "arm",       32, "big"),
    Architecture("ppc64le",     "power",     64, "little", "ppc64el", "", 65536),
    Architecture("ppc64",       "power",     64, "big",    "", "", 65536),
    Architecture("ppc",         "power",     32, "big",    "powerpc"),
    Architecture("ppcle",       "power",     32, "little"),
    Architecture("s390x",       "s390",      64, "big"),
    Architecture("s390",        "s390",      32, "big"),
    Architecture("riscv64",     "riscv",     64, "little"),
    Architecture("riscv32",     "riscv",     32, "little"),
    Architecture("mips",        "mips",      32, "big"),
    Architecture("mipsel",      "mips",      32, "little"),
    Architecture("mips64",      "mips",      64, "big"),
    Architecture("mips64el",    "mips",      64, "little"),
    Architecture("loongarch64", "loongarch", 64, "little", "", "", 16384),
    Architecture("sparc64",     "sparc",     64, "big",    "", "", 8192),
    Architecture("sparc",       "sparc",     32, "big"),
    Architecture("alpha",       "alpha",     64, "little", "", "", 8192),
    Architecture("ia64",        "ia64",      64, "little", "", "", 16384),
)}
# fmt: on


def architecture_of(isa: str, bits: int, byte_order: str) -> Architecture:
    """The row for these traits, or one made up for a rare case such as x32."""
    for row in ARCHITECTURES.values():
        if (row.isa, row.bits, row.byte_order) == (isa, bits, byte_order):
            return row
    return Architecture(f"{isa}-{bits}-{byte_order}", isa, bits, byte_order)


def architecture_named(spelling: str) -> Architecture | None:
    name = spelling.lower().replace("-", "_")
    for row in ARCHITECTURES.values():
        if name == row.name or name in row.spellings.split():
            return row
    return None
