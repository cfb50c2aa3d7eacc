"""AArch64's encodings, for the engine to sort its fixed-width words by. capstone prints them."""

from __future__ import annotations

from importlib.util import find_spec

from cpugate.audit.arm_traits import SIGNS
from cpugate.audit.traits import TraitBits, halves
from cpugate.cpu.aarch64_instructions import encodings, mask_and_value
from cpugate.cpu.features import UNPLACED, feature_table


class Arm:
    describe = None

    def __init__(self) -> None:
        # Importing it takes longer than most audits, and only a refusal needs it.
        if not find_spec("capstone"):
            raise ImportError("capstone")
        self.bits = TraitBits(feature_table("aarch64"))
        self.encodings: list[int] = []
        # The first row that matches counts.
        for pattern, trait in SIGNS:
            self._add(*mask_and_value(pattern), self.bits.of(trait) if trait else 0)
        for row in encodings():
            self._add(row.mask, row.value, self.bits.of_all(row.needs))
        self._add(0, 0, self.bits.of(UNPLACED))

    def _add(self, mask: int, value: int, traits: int) -> None:
        self.encodings += [mask, value, *halves(traits)]

    def text(self, code: bytes, address: int) -> str:
        import capstone

        disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        for _, _, mnemonic, operands in disassembler.disasm_lite(code[:4], address):
            return f"{mnemonic} {operands}".strip()
        return f".inst {int.from_bytes(code[:4], 'little'):#010x}"
