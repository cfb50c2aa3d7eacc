"""The forms of x86-64 instructions, from iced-x86."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import iced_x86 as iced
from iced_x86 import Code, FlowControl, Mnemonic, OpAccess, RegisterExt

from cpugate.audit import _engine, x86_traits
from cpugate.audit.traits import ARITHMETIC, INVALID, PROBE, Form, TraitBits, halves, older
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.features import UNPLACED, feature_table
from cpugate.cpu.x86_instructions import features_of, features_of_newer, may_be_newer, without_apx

_VECTOR_OPERAND = re.compile(r" [xyz]mm")
_IN_EVERY_CPU = ARCHITECTURES["x86_64"].baseline_features
_SHOWN_BYTES = 6  # of an instruction that iced-x86 can't print: up to an EVEX prefix's ModRM
_OPERANDS = {
    number: name for name, number in vars(iced.OpCodeOperandKind).items() if name.isupper()
}
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
# For the field that encodes an operand: the role of a general register, and that of a vector.
_ROLES_BY_SUFFIX = {
    "_RM": (_engine.ROLE_RM_GENERAL, _engine.ROLE_RM_VECTOR),
    "_REG": (_engine.ROLE_REG_GENERAL, _engine.ROLE_REG_VECTOR),
    "_VVVV": (_engine.ROLE_VVVV_GENERAL, _engine.ROLE_VVVV_VECTOR),
}


def _placed(features: frozenset[str]) -> set[str]:
    rows = feature_table("x86").rows
    needs = features - _IN_EVERY_CPU - x86_traits.ALWAYS_GUARDED
    return {name if name in rows else UNPLACED for name in needs}


def _traits_of_newer(code: bytes) -> set[str]:
    if features := features_of_newer(code):
        return _placed(features)
    # Mostly it is data. But a path that leads there may have met an instruction of the future.
    return {INVALID, UNPLACED} if may_be_newer(code) else {INVALID}


def _traits(instruction: Any, info: Any) -> set[str]:
    is_privileged = (info.must_be_cpl0 or info.is_input_output) and instruction.code != Code.HLT
    if is_privileged:
        return {INVALID}
    form = info.instruction_string.lower()
    mnemonic = form.partition(" ")[0]
    if mnemonic == "cpuid":
        return {PROBE}
    found = _placed(features_of(instruction))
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
    is_vector = kind[1:3] == "MM"
    is_general = bool(re.match(r"R\d", kind))
    if "MEM" in kind:
        return _engine.ROLE_RM_GENERAL if is_general else _engine.ROLE_RM_VECTOR
    for suffix, (general_role, vector_role) in _ROLES_BY_SUFFIX.items():
        if kind.endswith(suffix) and (is_general or is_vector):
            return general_role if is_general else vector_role
    return 0


def _affects_flow(instruction: Any) -> bool:
    """Whether it transfers control, or may be padding."""
    goes_on = instruction.flow_control == FlowControl.NEXT and instruction.code != Code.HLT
    return not goes_on or instruction.mnemonic == Mnemonic.NOP


def _implicit_writes(effects: Any, named_registers: set[Any]) -> int:
    """A bit for each general register that is written, though no operand names it."""
    mask = 0
    for used in effects.used_registers():
        register = RegisterExt.full_register(used.register)
        is_implicit = used.access in _WRITES and register not in named_registers
        if is_implicit and RegisterExt.is_gpr(register):
            mask |= 1 << RegisterExt.number(register)
    return mask


class X86:
    def __init__(self) -> None:
        self.bits = TraitBits(feature_table("x86"))
        self.encodings: list[int] = []
        self._forms: dict[int, Form] = {}
        self._factory = iced.InstructionInfoFactory()

    def describe(self, key: int, code: bytes) -> Form:
        if key not in self._forms:
            self._forms[key] = self._form(code)
        return self._forms[key]

    def _form(self, code: bytes) -> Form:
        older_code = without_apx(code)
        # The bits that the check looks at are not in the key, so they must not decide.
        instruction = iced.Decoder(64, older_code, iced.DecoderOptions.NO_INVALID_CHECK).decode()
        if instruction.is_invalid:
            return Form(*halves(self.bits.of_all(_traits_of_newer(code))))
        info = instruction.op_code()
        effects = self._factory.info(instruction)
        reads = _engine.ROLE_FLOW if _affects_flow(instruction) else 0
        writes = _engine.ROLE_FLAGS if instruction.rflags_modified else 0
        named_registers = set()
        for index in range(instruction.op_count):
            role = _role(info.op_kind(index))
            access = effects.op_access(index)
            if access in _READS:
                reads |= role
            if role and access in _WRITES:
                writes |= role
                named_registers.add(RegisterExt.full_register(instruction.op_register(index)))
        traits = _traits(instruction, info)
        if older_code != code and INVALID not in traits:
            traits.add("apx_f")
        return Form(
            *halves(self.bits.of_all(traits)),
            reads=reads,
            writes=writes,
            implicit_writes=_implicit_writes(effects, named_registers),
            memory_size=iced.MemorySizeExt.size(instruction.memory_size),
        )

    def text(self, code: bytes, address: int) -> str:
        instruction = iced.Decoder(64, code, ip=address).decode()
        if instruction.is_invalid:
            return f"bytes {code[:_SHOWN_BYTES].hex(' ')}"
        return format(instruction, "ixs")
