"""AArch64's encodings, for the engine to sort its fixed-width words by. capstone prints them."""

from __future__ import annotations

from importlib.util import find_spec

from cpugate.audit.arm_traits import ENCODINGS
from cpugate.audit.traits import TraitBits, halves
from cpugate.cpu.features import feature_table


class Arm:
    describe = None

    def __init__(self) -> None:
        # Importing it takes longer than most audits, and only a refusal needs it.
        if not find_spec("capstone"):
            raise ImportError("capstone")
        self.bits = TraitBits(feature_table("aarch64"))
        self.encodings: list[int] = []
        for pattern, trait in ENCODINGS:
            digits = pattern.replace(" ", "").ljust(32, ".")
            mask = int(digits.replace("0", "1").replace(".", "0"), 2)
            value = int(digits.replace(".", "0"), 2)
            self.encodings += [mask, value, *halves(self.bits.of(trait) if trait else 0)]

    def text(self, code: bytes, address: int) -> str:
        import capstone

        disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        for _, _, mnemonic, operands in disassembler.disasm_lite(code[:4], address):
            return f"{mnemonic} {operands}".strip()
        return f".inst {int.from_bytes(code[:4], 'little'):#010x}"
