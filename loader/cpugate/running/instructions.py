"""One instruction: its text, and the features that it needs."""

from __future__ import annotations

from dataclasses import dataclass

from cpugate.cpu.architectures import Architecture

LONGEST = 15

# UD0, UD1 and UD2.
_X86_TRAPS = (b"\x0f\xff", b"\x0f\xb9", b"\x0f\x0b")
# For each other instruction set, the masks and values of its traps.
_TRAPS = {
    "aarch64": ((0xFFFF0000, 0), (0xFFE0001F, 0xD4200000), (0xFFE0001F, 0xD4400000)),  # UDF BRK HLT
    "arm": ((0xFFF000F0, 0xE7F000F0), (0xFF00, 0xDE00)),  # UDF, as ARM and as Thumb
    "power": ((0xFFFFFFFF, 0), (0xFC0007FE, 0x7C000008), (0xFC0007FE, 0x7C000088)),  # zero, TW, TD
}


@dataclass(frozen=True)
class Instruction:
    code: bytes
    text: str = ""  # empty if it could not be decoded
    needs: tuple[str, ...] = ()  # names of the feature table, or else the manual's
    is_trap: bool = False

    @property
    def mnemonic(self) -> str:
        return self.text.partition(" ")[0]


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
    text = _capstone_text(plain.code, address, architecture)
    if architecture.isa == "aarch64":
        from cpugate.cpu.aarch64_instructions import encoding_of

        if encoding := encoding_of(_word(code, architecture)):
            text = text or encoding.mnemonics.replace(" ", "/")  # it is newer than capstone
            return Instruction(plain.code, text, encoding.needs, plain.is_trap)
    return Instruction(plain.code, text, (), plain.is_trap)


def _word(code: bytes, architecture: Architecture) -> int:
    is_big = architecture.isa == "power" and architecture.byte_order == "big"
    return int.from_bytes(code[:4], "big" if is_big else "little")


def _x86(plain: Instruction, address: int, bits: int) -> Instruction:
    import iced_x86 as iced

    from cpugate.cpu.x86_instructions import features_of, features_of_newer

    decoded = iced.Decoder(bits, plain.code, ip=address).decode()
    if decoded.is_invalid:
        newer = features_of_newer(plain.code) if bits == 64 else ()
        return Instruction(plain.code, "", tuple(sorted(newer)), plain.is_trap)
    needs = tuple(sorted(features_of(decoded)))
    return Instruction(plain.code[: decoded.len], format(decoded, "ixs"), needs, plain.is_trap)


def _capstone_text(code: bytes, address: int, architecture: Architecture) -> str:
    import capstone

    if architecture.isa == "aarch64":
        disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    elif architecture.isa == "power":
        is_big_endian = architecture.byte_order == "big"
        order = capstone.CS_MODE_BIG_ENDIAN if is_big_endian else capstone.CS_MODE_LITTLE_ENDIAN
        disassembler = capstone.Cs(capstone.CS_ARCH_PPC, capstone.CS_MODE_64 | order)
    else:
        return ""  # on 32-bit ARM, the address does not tell ARM code from Thumb
    found = disassembler.disasm_lite(code, address)
    return next((f"{mnemonic} {operands}".strip() for _, _, mnemonic, operands in found), "")
