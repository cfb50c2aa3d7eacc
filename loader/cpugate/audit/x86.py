"""Decoding x86-64, with iced-x86."""

from __future__ import annotations

import re
from functools import cache
from operator import attrgetter
from typing import Any

import iced_x86 as iced
from iced_x86 import Code, FlowControl, Mnemonic, Register

from cpugate.audit import x86_traits
from cpugate.audit.machine import ARITHMETIC, INVALID, PROBE, Block, Flow, older
from cpugate.cpu.features import feature_table

_LONGEST = 15
_NONE = frozenset[str]()
_FLOWS = {
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.JUMP,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.RETURN: Flow.RETURN,
    FlowControl.INTERRUPT: Flow.TRAP,
    FlowControl.EXCEPTION: Flow.TRAP,
}
# How code at a fixed address takes the address of a function.
_IMMEDIATE_LOADS = (Code.MOV_R32_IMM32, Code.MOV_RM64_IMM32)
_LOWEST_ADDRESS = 0x10000
# Whether a call succeeded when this jump is taken, after a test of its result.
_SUCCESS_JUMPS = {
    (Register.RAX, Mnemonic.JE): False,
    (Register.RAX, Mnemonic.JNE): True,
    (Register.EAX, Mnemonic.JS): False,
    (Register.EAX, Mnemonic.JNS): True,
}
_VECTOR_OPERAND = re.compile(r" [xyz]mm")
_SPELLINGS = {number: name for name, number in vars(iced.CpuidFeature).items() if name.isupper()}
_code_of = attrgetter("code")


@cache
def _feature(number: int) -> str | None:
    spelling = _SPELLINGS[number]
    if spelling in x86_traits.NO_NEED:
        return None
    table = feature_table("x86")
    name = x86_traits.SPELLINGS.get(spelling, spelling.lower())
    return name if name in table.rows else table.find(name)


@cache
def _traits(code: Any) -> frozenset[str]:
    info = iced.OpCodeInfo(code)
    is_privileged = (info.must_be_cpl0 or info.is_input_output) and code != Code.HLT
    if code == Code.INVALID or is_privileged:
        return frozenset([INVALID])
    form = info.instruction_string.lower()
    mnemonic = form.partition(" ")[0]
    if mnemonic == "cpuid":
        return frozenset([PROBE])
    if mnemonic in x86_traits.HARMLESS:
        return _NONE
    instruction = iced.Instruction()
    instruction.code = code
    found = set(filter(None, map(_feature, instruction.cpuid_features())))
    if _VECTOR_OPERAND.search(form):
        found.add(older("avx") if info.encoding == iced.EncodingKind.LEGACY else "avx")
        if x86_traits.PACKED_ARITHMETIC.fullmatch(mnemonic):
            found.add(ARITHMETIC)
    if info.encoding == iced.EncodingKind.EVEX:
        found.add("avx512f")
    found.update(older(name) for name, forms in x86_traits.OLDER.items() if forms.fullmatch(form))
    return frozenset(found)


@cache
def _step(code: Any) -> tuple[frozenset[str], Flow | None]:
    instruction = iced.Instruction()
    instruction.code = code
    flow = None if code == Code.SYSCALL else _FLOWS.get(instruction.flow_control)
    return _traits(code), Flow.TRAP if code == Code.HLT else flow


class X86:
    def survey(self, code: bytes) -> frozenset[str]:
        return _NONE.union(*map(_traits, set(map(_code_of, iced.Decoder(64, code)))))

    def block(self, code: bytes, address: int) -> Block:
        traits: dict[str, int] = {}
        references: list[int] = []
        decoder = iced.Decoder(64, code, ip=address)
        for each in decoder:
            found, flow = _step(kind := each.code)
            if found:
                if INVALID in found:
                    if each.ip > address and not decoder.can_decode:  # it may only be cut short
                        return Block(each.ip, Flow.NEXT, traits, references)
                    return Block(each.next_ip, Flow.TRAP, {INVALID: each.ip}, [])
                for trait in found:
                    traits.setdefault(trait, each.ip)
            slot = each.ip_rel_memory_address if each.is_ip_rel_memory_operand else 0
            if flow is not None:
                return Block(each.next_ip, flow, traits, references, each.near_branch_target, slot)
            if slot:
                references.append(slot)
            elif kind in _IMMEDIATE_LOADS and each.immediate32 >= _LOWEST_ADDRESS:
                references.append(each.immediate32)
        return Block(address + len(code), Flow.NEXT, traits, references)

    def on_success(self, code: bytes, address: int) -> int:
        tested = Register.NONE
        for each in iced.Decoder(64, code, ip=address):
            first = each.op0_register
            if each.mnemonic == Mnemonic.TEST and first == each.op1_register:
                tested = first
            elif each.mnemonic != Mnemonic.MOV or first in (Register.RAX, Register.EAX):
                taken = _SUCCESS_JUMPS.get((tested, each.mnemonic))
                return 0 if taken is None else each.near_branch_target if taken else each.next_ip
        return 0

    def passes_on(self, code: bytes, address: int, taken: int) -> bool:
        holder = Register.NONE
        for each in iced.Decoder(64, code, ip=address):
            if holder == Register.NONE:
                if each.is_ip_rel_memory_operand and each.ip_rel_memory_address == taken:
                    if each.mnemonic != Mnemonic.LEA:
                        return False
                    holder = each.op0_register
            elif holder in (each.memory_base, each.memory_index):
                return False
            elif holder == each.op0_register or _step(each.code)[1] not in (None, Flow.BRANCH):
                break
        return True

    def text(self, code: bytes, address: int) -> str:
        return format(iced.Decoder(64, code[:_LONGEST], ip=address).decode(), "ixs")

    def probe_offsets(self, code: bytes) -> list[int]:
        found, at = [], 0
        # The second byte of CPUID is rare, and a search for one byte is by far the fastest.
        while (at := code.find(0xA2, at + 1)) > 0:
            if code[at - 1] == 0x0F:
                found.append(at - 1)
        return found

    def only_checks_atomics(self, code: bytes) -> bool:
        return False
