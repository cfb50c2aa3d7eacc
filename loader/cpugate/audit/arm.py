"""Decoding AArch64. Bit masks sort its fixed-width words; capstone confirms and prints them."""

from __future__ import annotations

import re
from functools import cache, lru_cache

import capstone

from cpugate.audit.arm_traits import ENCODINGS
from cpugate.audit.image import numbers
from cpugate.audit.machine import INVALID, Block, Flow, features_in

_ID_REGISTER_READ = re.compile(b"\x38\xd5")
# UBFX, AND and TST that take HWCAP_ATOMICS, bit 8, from a register.
_ATOMICS_BIT = {0x53082000, 0xD3482000, 0x12180000, 0x92780000, 0x72180000, 0xF2780000}
_ATOMICS_CHECK_BYTES = 64
# Whether a call succeeded when the branch is taken: CBZ and CBNZ of x0, TBZ and TBNZ of w0's sign.
_SUCCESS_BRANCHES = {0xB4000000: False, 0xB5000000: True}
_SUCCESS_BITS = {0x36F80000: True, 0x37F80000: False}


def _rows(top: int) -> list[tuple[int, int, str]]:
    """The (mask, value, trait) of the encodings that a word with this top byte may have."""
    rows = []
    for pattern, trait in ENCODINGS:
        bits = pattern.replace(" ", "").ljust(32, ".")
        mask = int(bits.replace("0", "1").replace(".", "0"), 2)
        value = int(bits.replace(".", "0"), 2)
        if top & mask >> 24 == value >> 24:
            rows.append((mask, value, trait))
    return rows


_ROWS = [_rows(top) for top in range(256)]


@cache
def _disassembler() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def _text(code: bytes, address: int) -> str:
    for _, _, mnemonic, operands in _disassembler().disasm_lite(code[:4], address):
        return f"{mnemonic} {operands}".strip()
    return ""


@lru_cache(1 << 16)
def _trait(word: int) -> str:
    for mask, value, trait in _ROWS[word >> 24]:
        if word & mask == value:
            is_feature = trait[:1].isalpha()
            return INVALID if is_feature and not _text(word.to_bytes(4, "little"), 0) else trait
    return ""


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits) - 1 ^ 1 << bits - 1) - (1 << bits - 1)


class Arm:
    def survey(self, code: bytes) -> frozenset[str]:
        return frozenset([_trait(word) for word in numbers("I", code) if _ROWS[word >> 24]]) - {""}

    def block(self, code: bytes, address: int) -> Block:
        block = self._unconfirmed_block(code, address)
        if block.traits and features_in(block.traits):
            size = block.end - address
            if 4 * sum(1 for _ in _disassembler().disasm_lite(code[:size], address)) < size:
                return Block(block.end, Flow.TRAP, {INVALID: address}, [])
        return block

    def _unconfirmed_block(self, code: bytes, address: int) -> Block:
        traits: dict[str, int] = {}
        references: list[int] = []
        pages: dict[int, int] = {}  # by register: what ADRP left there
        slots: dict[int, int] = {}  # and where LDR filled it from
        at = address
        for word in numbers("I", code):
            if _ROWS[word >> 24] and (trait := _trait(word)):
                traits.setdefault(trait, at)
                if trait == INVALID:
                    return Block(at + 4, Flow.TRAP, {INVALID: at}, [])
            first, second = word & 31, word >> 5 & 31
            if _is_transfer(word):
                flow, target = _transfer(word, at)
                slot = slots.get(second, 0) if flow is not Flow.RETURN and not target else 0
                return Block(at + 4, flow, traits, references, target, slot)
            if word & 0x1F000000 == 0x10000000:
                offset = _signed(word >> 3 & ~3 | word >> 29 & 3, 21)
                if word >> 31:
                    pages[first] = (at & ~0xFFF) + (offset << 12)
                else:
                    references.append(at + offset)
            elif word & 0x3B000000 == 0x18000000:  # LDR of a literal
                references.append(at + 4 * _signed(word >> 5, 19))
            elif second in pages and word & 0xFFC00000 == 0x91000000:  # ADD
                references.append(pages[second] + (word >> 10 & 0xFFF))
            elif second in pages and word & 0x3F000000 == 0x39000000:  # LDR or STR
                references.append(pages[second] + ((word >> 10 & 0xFFF) << (word >> 30)))
                slots[first] = references[-1]
            at += 4
        return Block(at, Flow.NEXT if at > address else Flow.TRAP, traits, references)

    def on_success(self, code: bytes, address: int) -> int:
        for index, word in enumerate(numbers("I", code)):
            at = address + 4 * index
            if _is_transfer(word):
                taken = _SUCCESS_BRANCHES.get(
                    word & 0xFF00001F, _SUCCESS_BITS.get(word & 0xFFF8001F)
                )
                return 0 if taken is None else _transfer(word, at)[1] if taken else at + 4
            is_store = word & 0xFFC00000 == 0xF9000000
            if word & 31 == 0 and not is_store:  # it may change x0
                break
        return 0

    def passes_on(self, code: bytes, address: int, taken: int) -> bool:
        holder = None
        for index, word in enumerate(numbers("I", code)):
            is_access = word & 0x0A000000 == 0x08000000
            if holder is None:
                if taken in self._unconfirmed_block(code[: 4 * index + 4], address).references:
                    if is_access:
                        return False
                    holder = word & 31
            elif is_access and word >> 5 & 31 == holder:
                return False
            elif _is_transfer(word) and _transfer(word, 0)[0] is not Flow.BRANCH:
                break
        return True

    def text(self, code: bytes, address: int) -> str:
        return _text(code, address)

    def probe_offsets(self, code: bytes) -> list[int]:
        offsets = (match.start() - 2 for match in _ID_REGISTER_READ.finditer(code))
        return [at for at in offsets if at % 4 == 0 and code[at + 1] < 0x10]

    def only_checks_atomics(self, code: bytes) -> bool:
        operations = {word & ~0x3FF for word in numbers("I", code)}
        return len(code) <= _ATOMICS_CHECK_BYTES and not _ATOMICS_BIT.isdisjoint(operations)


def _is_transfer(word: int) -> bool:
    return word & 0x1C000000 == 0x14000000 and word >> 24 != 0xD5


def _transfer(word: int, address: int) -> tuple[Flow, int]:
    """A branch's kind, and its target if it is direct."""
    if word & 0x7C000000 == 0x14000000:  # B, BL
        return Flow.CALL if word >> 31 else Flow.JUMP, address + 4 * _signed(word, 26)
    if word & 0x7E000000 == 0x36000000:  # TBZ, TBNZ
        return Flow.BRANCH, address + 4 * _signed(word >> 5, 14)
    if word & 0x7E000000 == 0x34000000 or word >> 24 == 0x54:  # CBZ, CBNZ, B.cond
        return Flow.BRANCH, address + 4 * _signed(word >> 5, 19)
    if word >> 25 == 0x6B:  # BR, BLR, RET, and their forms that authenticate
        return (Flow.JUMP, Flow.CALL, Flow.RETURN, Flow.TRAP)[word >> 21 & 3], 0
    is_system_call = word & 0xFFE0001F == 0xD4000001
    return Flow.NEXT if is_system_call else Flow.TRAP, 0
