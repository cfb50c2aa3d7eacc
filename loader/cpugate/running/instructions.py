"""One instruction: its text, and the features that it needs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import feature_table

LONGEST = 15

# iced-x86's names, where the feature table has no such spelling.
_X86_SPELLINGS = {"D3NOW": "3dnow", "D3NOWEXT": "3dnowext"}
_X86_BASE = re.compile(r"INTEL\d+.*|X64|FPU.*|CPUID|CX8|TSC|CLFSH|PAUSE|MULTIBYTENOP|SYSCALL")
# UD0, UD1 and UD2.
_X86_TRAPS = (b"\x0f\xff", b"\x0f\xb9", b"\x0f\x0b")
# For each other instruction set, the masks and values of its traps.
_TRAPS = {
    "aarch64": ((0xFFFF0000, 0), (0xFFE0001F, 0xD4200000), (0xFFE0001F, 0xD4400000)),  # UDF BRK HLT
    "arm": ((0xFFF000F0, 0xE7F000F0), (0xFF00, 0xDE00)),  # UDF, as ARM and as Thumb
    "power": ((0xFFFFFFFF, 0), (0xFC0007FE, 0x7C000008), (0xFC0007FE, 0x7C000088)),  # zero, TW, TD
}

# AArch64 instructions that are newer than capstone 5, from Arm's A64 encoding index.
_AARCH64_ENCODINGS = (
    (0x7FE0F000, 0x1AC06000, "cssc", "smax/smin/umax/umin"),
    (0x7FF00000, 0x11C00000, "cssc", "smax/smin/umax/umin"),
    (0x7FFFF800, 0x5AC01800, "cssc", "ctz/cnt"),
    (0x7FFFFC00, 0x5AC02000, "cssc", "abs"),
    (0xFF200C00, 0x19200000, "lse128", "swpp/ldclrp/ldsetp"),
    (0xBFA0EC00, 0x99000800, "lrcpc3", "ldiapp/stilp"),
    (0x3F200C00, 0x1D000800, "lrcpc3", "ldapur/stlur"),
    (0x7E000000, 0x74000000, "cmpbr", "cb"),
)
_Z = r" .*\b[zp]\d"  # an operand of SVE
# By capstone's text. The first row that matches its start counts.
_AARCH64_FORMS = (
    (r"smst(art|op)|rdsvl|adds[vp]l|msr svcr|.* \{?za", "sme"),
    (rf"aes\w+{_Z}", "sveaes"),
    (rf"rax1{_Z}", "svesha3"),
    (rf"sm4\w+{_Z}", "svesm4"),
    (rf"b(dep|ext|grp){_Z}", "svebitperm"),
    (rf"bf(dot|mmla|mlal|cvt)\w*{_Z}", "svebf16"),
    (rf"((s|u|us)mmla|(us|su)dot){_Z}", "svei8mm"),
    (
        rf"(\w*(add|sub|mul|mla|mls|abd|aba|shl|shr|xt|cvt)\w*[lwn]h?n?[bt]|eor3|bcax|bsl\w*|nbsl"
        rf"|xar|n?match|hist\w+|while(ge|gt|hi|hs|rw|wr)|[su]r?h(add|sub)r?|f?addp|[suf](max|min)p"
        rf"|sqr?d\w+|[su]r?sra|s[lr]i|tbx|cadd|cmla|cdot|[su]adalp){_Z}",
        "sve2",
    ),
    (rf"\w+{_Z}|(cnt|[su]?q?(inc|dec))[bhwd] |(rd|add)[vp]l|setffr", "sve"),
    (r"(cas|swp|(ld|st)(add|clr|eor|set|[su]max|[su]min))", "atomics"),
    (r"ldapr", "lrcpc"),
    (r"ldapur|stlur", "ilrcpc"),
    (r"cpyf?[pme]|setg?[pme]", "mops"),
    (r"crc32", "crc32"),
    (r"aes", "aes"),
    (r"pmull2? \w+\.1q", "pmull"),
    (r"sha1", "sha1"),
    (r"sha256", "sha2"),
    (r"sha512", "sha512"),
    (r"eor3|bcax|rax1|xar", "sha3"),
    (r"sm3", "sm3"),
    (r"sm4", "sm4"),
    (r"sqrdml[as]h", "asimdrdm"),
    (r"[su]dot", "asimddp"),
    (r"(s|u|us)mmla|(us|su)dot", "i8mm"),
    (r"bf(dot|mmla|mlal|cvt)", "bf16"),
    (r"fc(mla|add)", "fcma"),
    (r"fml[as]l", "asimdfhm"),
    (r"fjcvtzs", "jscvt"),
    (r"frint(32|64)", "frint"),
    (r"(ret|bl?r|ldr)a[ab]|pac|aut|xpac", "paca"),
    (r"(f\w+|[su]cvtf) .*\.([48]h|h\[)", "asimdhp"),
    (r"(f\w+|[su]cvtf) .*\bh\d", "fphp"),
)


@dataclass(frozen=True)
class Instruction:
    code: bytes
    text: str = ""  # empty if it could not be decoded
    needs: tuple[str, ...] = ()  # names of the feature table, or else the manual's
    is_trap: bool = False


def undecoded(code: bytes, architecture: Architecture) -> Instruction:
    """What can be told without a disassembler."""
    if architecture.isa == "x86":
        return Instruction(code, is_trap=code.removeprefix(b"\x67").startswith(_X86_TRAPS))
    word = _word(code, architecture)
    traps = _TRAPS.get(architecture.isa, ())
    return Instruction(code[:4], is_trap=any(word & mask == value for mask, value in traps))


def decode(code: bytes, address: int, architecture: Architecture) -> Instruction:
    """Raises ImportError without the extra `audit`."""
    plain = undecoded(code, architecture)
    if architecture.isa == "x86":
        return _x86(plain, address, architecture.bits)
    text, needs = _capstone_text(plain.code, address, architecture), list[str]()
    if architecture.isa == "aarch64":
        word = _word(code, architecture)
        for mask, value, feature, mnemonics in _AARCH64_ENCODINGS:
            if word & mask == value and not text:
                return Instruction(plain.code, mnemonics, (feature,))
        needs = [feature for form, feature in _AARCH64_FORMS if re.match(form, text)][:1]
    return Instruction(plain.code, text, tuple(needs), plain.is_trap)


def _word(code: bytes, architecture: Architecture) -> int:
    is_big = architecture.isa == "power" and architecture.byte_order == "big"
    return int.from_bytes(code[:4], "big" if is_big else "little")


def _x86(plain: Instruction, address: int, bits: int) -> Instruction:
    import iced_x86 as iced

    decoded = iced.Decoder(bits, plain.code, ip=address).decode()
    if decoded.is_invalid:
        return plain
    names = {number: name for name, number in vars(iced.CpuidFeature).items() if name.isupper()}
    spellings = (names[number] for number in decoded.cpuid_features())
    needs = (
        feature_table("x86").find(_X86_SPELLINGS.get(spelling, spelling)) or spelling.lower()
        for spelling in spellings
        if not _X86_BASE.fullmatch(spelling)
    )
    return Instruction(plain.code[: decoded.len], format(decoded, "ixs"), (*needs,), plain.is_trap)


def _capstone_text(code: bytes, address: int, architecture: Architecture) -> str:
    import capstone

    if architecture.isa == "aarch64":
        disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    elif architecture.isa == "power":
        order = capstone.CS_MODE_BIG_ENDIAN * (architecture.byte_order == "big")
        disassembler = capstone.Cs(capstone.CS_ARCH_PPC, capstone.CS_MODE_64 | order)
    else:
        return ""  # on 32-bit ARM, the address does not tell ARM code from Thumb
    found = disassembler.disasm_lite(code, address)
    return next((f"{mnemonic} {operands}".strip() for _, _, mnemonic, operands in found), "")
