"""What the finder of sites needs to know of each form of instruction, from iced-x86. Pure."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import iced_x86 as iced
from iced_x86 import Code, FlowControl, Mnemonic, OpAccess, OpKind

from cpugate.cpu.x86_instructions import features_of
from cpugate.running.native import _finder

_FLOWS = {
    FlowControl.NEXT: _finder.GOES_ON,
    FlowControl.CALL: _finder.CALLS,
    FlowControl.UNCONDITIONAL_BRANCH: _finder.JUMPS,
    FlowControl.CONDITIONAL_BRANCH: _finder.BRANCHES,
    FlowControl.INDIRECT_CALL: _finder.CALLS_INDIRECTLY,
    FlowControl.INDIRECT_BRANCH: _finder.JUMPS_INDIRECTLY,
    FlowControl.XBEGIN_XABORT_XEND: _finder.GOES_ON,
}
_RARE_MNEMONICS = (
    *(Mnemonic.INT, Mnemonic.INT1, Mnemonic.IRET, Mnemonic.IRETD, Mnemonic.IRETQ, Mnemonic.RETF),
    *(Mnemonic.ENTER, Mnemonic.XLATB, Mnemonic.LOOPE, Mnemonic.LOOPNE, Mnemonic.CLI, Mnemonic.STI),
)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
# iced-x86's names for the kinds of operand, such as R32_OR_MEM.
_OPERAND_KINDS = {
    number: name for name, number in vars(iced.OpCodeOperandKind).items() if name.isupper()
}


def describe(code: bytes, features: Collection[str]) -> int:
    """The flags of the instruction in `code`, on a CPU with these features."""
    # The bits that the check looks at don't tell forms apart, so they must not decide.
    instruction = iced.Decoder(64, code, iced.DecoderOptions.NO_INVALID_CHECK).decode()
    if instruction.code == Code.INVALID:
        return _finder.IS_INVALID
    flags = _flow(instruction) | _effects(instruction)
    if _is_unlikely(instruction):
        flags |= _finder.IS_UNLIKELY
    if instruction.mnemonic in (Mnemonic.NOP, Mnemonic.INT3):
        flags |= _finder.IS_PADDING
    asks = instruction.code in (Code.CPUID, Code.XGETBV)
    if asks or not features_of(instruction).issubset(features):
        flags |= _finder.IS_SITE
    return flags


def _flow(instruction: Any) -> int:
    if instruction.code == Code.SYSCALL:
        return _finder.GOES_ON
    is_direct = instruction.flow_control == FlowControl.CALL
    if instruction.code == Code.HLT or (is_direct and not instruction.is_call_near):
        return _finder.STOPS
    return _FLOWS.get(instruction.flow_control, _finder.STOPS)


def _is_unlikely(instruction: Any) -> bool:
    form = instruction.op_code()
    if instruction.code == Code.HLT:  # C libraries put it where nothing may return
        return False
    is_zeros = instruction.code == Code.ADD_RM8_R8 and instruction.op0_kind == OpKind.MEMORY
    is_privileged = form.must_be_cpl0 or form.is_input_output
    return bool(is_zeros or is_privileged or instruction.mnemonic in _RARE_MNEMONICS)


def _effects(instruction: Any) -> int:
    form = instruction.op_code()
    effects = iced.InstructionInfoFactory().info(instruction)
    flags = 0
    for index in range(instruction.op_count):
        access = effects.op_access(index)
        is_memory = instruction.op_kind(index) == OpKind.MEMORY
        if is_memory and access not in (OpAccess.NONE, OpAccess.NO_MEM_ACCESS):
            flags |= _finder.ACCESSES_MEMORY
        is_general = iced.RegisterExt.is_gpr(instruction.op_register(index))
        if access in _WRITES and (is_memory or is_general):
            flags |= _written_field(_OPERAND_KINDS[form.op_kind(index)])
    return flags


def _written_field(operand_kind: str) -> int:
    if "MEM" in operand_kind or operand_kind.endswith("_RM"):
        return _finder.WRITES_RM
    if operand_kind.endswith("_REG"):
        return _finder.WRITES_REG
    if operand_kind.endswith("_OPCODE"):
        return _finder.WRITES_OPCODE_REG
    return _finder.WRITES_RAX if operand_kind in ("AL", "AX", "EAX", "RAX") else 0
