"""The forms of x86-64 instructions, from iced-x86."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import iced_x86 as iced
from iced_x86 import Code, FlowControl, Mnemonic, OpAccess, RegisterExt

from cpugate.audit import x86_traits
from cpugate.audit.traits import ARITHMETIC, INVALID, PROBE, Form, TraitBits, halves, older
from cpugate.cpu.features import feature_table

_VECTOR_OPERAND = re.compile(r" [xyz]mm")
_SPELLINGS = {number: name for name, number in vars(iced.CpuidFeature).items() if name.isupper()}
_OPERANDS = {
    number: name for name, number in vars(iced.OpCodeOperandKind).items() if name.isupper()
}
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
# The engine's roles of operands. That of a vector register is twice that of a general one.
_REG, _RM, _VVVV, _FLAGS, _FLOW = 1, 4, 16, 64, 128


@cache
def _feature(number: int) -> str | None:
    spelling = _SPELLINGS[number]
    if spelling in x86_traits.NO_NEED:
        return None
    table = feature_table("x86")
    name = x86_traits.SPELLINGS.get(spelling, spelling.lower())
    return name if name in table.rows else table.find(name)


def _traits(instruction: Any, info: Any) -> set[str]:
    is_privileged = (info.must_be_cpl0 or info.is_input_output) and instruction.code != Code.HLT
    if instruction.code == Code.INVALID or is_privileged:
        return {INVALID}
    form = info.instruction_string.lower()
    mnemonic = form.partition(" ")[0]
    if mnemonic == "cpuid":
        return {PROBE}
    if mnemonic in x86_traits.BY_MNEMONIC:
        return set(x86_traits.BY_MNEMONIC[mnemonic])
    found = set(filter(None, map(_feature, instruction.cpuid_features())))
    if _VECTOR_OPERAND.search(form):
        found.add(older("avx") if info.encoding == iced.EncodingKind.LEGACY else "avx")
        if x86_traits.PACKED_ARITHMETIC.fullmatch(mnemonic):
            found.add(ARITHMETIC)
    if info.encoding == iced.EncodingKind.EVEX:
        found.add("avx512f")
    found.update(older(name) for name, forms in x86_traits.OLDER.items() if forms.fullmatch(form))
    return found


@cache
def _role(operand: int) -> int:
    """By iced-x86's name for a kind of operand, such as R32_OR_MEM or XMM_VVVV."""
    kind = _OPERANDS[operand]
    is_vector, is_general = kind[1:3] == "MM", re.match(r"R\d", kind)
    if "MEM" in kind or (kind.endswith("_RM") and (is_vector or is_general)):
        return _RM * (1 if is_general else 2)
    field = _REG if kind.endswith("_REG") else _VVVV if kind.endswith("_VVVV") else 0
    return field * (2 if is_vector else 1 if is_general else 0)


class X86:
    def __init__(self) -> None:
        self.bits = TraitBits(feature_table("x86"))
        self.encodings: list[int] = []
        self._forms: dict[int, Form] = {}
        self._factory = iced.InstructionInfoFactory()

    def describe(self, key: int, code: bytes) -> Form:
        if key not in self._forms:
            # The bits that the check looks at are not in the key, so they must not decide.
            decoder = iced.Decoder(64, code, iced.DecoderOptions.NO_INVALID_CHECK)
            self._forms[key] = self._form(decoder.decode())
        return self._forms[key]

    def _form(self, instruction: Any) -> Form:
        info, effects = instruction.op_code(), self._factory.info(instruction)
        goes_on = instruction.flow_control == FlowControl.NEXT and instruction.code != Code.HLT
        reads = _FLOW * (not goes_on or instruction.mnemonic == Mnemonic.NOP)
        writes, named = _FLAGS * bool(instruction.rflags_modified), set()
        for index in range(instruction.op_count):
            role, access = _role(info.op_kind(index)), effects.op_access(index)
            reads |= role * (access in _READS)
            writes |= role * (access in _WRITES)
            if role and access in _WRITES:
                named.add(RegisterExt.full_register(instruction.op_register(index)))
        written = (each.register for each in effects.used_registers() if each.access in _WRITES)
        unnamed = set(map(RegisterExt.full_register, written)) - named
        also = sum(1 << RegisterExt.number(each) for each in unnamed if RegisterExt.is_gpr(each))
        size = iced.MemorySizeExt.size(instruction.memory_size)
        return Form(
            *halves(self.bits.of_all(_traits(instruction, info))), reads, writes, also, size
        )

    def text(self, code: bytes, address: int) -> str:
        return format(iced.Decoder(64, code, ip=address).decode(), "ixs")
