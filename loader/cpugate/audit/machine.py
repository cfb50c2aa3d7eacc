"""What the audit asks of a decoder, whatever the architecture."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple, Protocol

# A trait is the name of a feature that an instruction needs, or one of these.
PROBE = "(asks the CPU)"
INVALID = "(no instruction)"
ARITHMETIC = "(packed arithmetic)"  # what a SIMD kernel has, and ordinary code mostly lacks


def older(feature: str) -> str:
    """The trait of what a compiler emits only, or mostly, when it may not use `feature`."""
    return f"(instead of {feature})"


def features_in(traits: Iterable[str]) -> frozenset[str]:
    return frozenset(trait for trait in traits if trait[0] != "(")


class Flow(Enum):
    """How a block ends."""

    NEXT = auto()
    CALL = auto()
    JUMP = auto()
    BRANCH = auto()
    RETURN = auto()
    TRAP = auto()


class Block(NamedTuple):
    """The instructions from an address up to the first transfer of control. Blocks may overlap."""

    end: int
    flow: Flow
    traits: dict[str, int]  # each with the address of its first instruction
    references: list[int]  # the addresses that it computes or reads
    target: int = 0  # of a direct transfer
    slot: int = 0  # the pointer that an indirect one goes through

    @property
    def may_be_a_switch(self) -> bool:
        return self.flow is Flow.JUMP and not (self.target or self.slot)


class Machine(Protocol):
    def survey(self, code: bytes) -> frozenset[str]:
        """The traits of `code`, read straight through. Fast, but fooled by data."""

    def block(self, code: bytes, address: int) -> Block:
        """The block that `code` starts with. One that runs into no instruction is data."""

    def on_success(self, code: bytes, address: int) -> int:
        """Where a test of a call's result goes if it is neither NULL nor negative; else 0."""

    def passes_on(self, code: bytes, address: int, taken: int) -> bool:
        """Whether this code computes the address `taken`, and reads nothing through it."""

    def text(self, code: bytes, address: int) -> str:
        """The first instruction, in assembly language."""

    def probe_offsets(self, code: bytes) -> list[int]:
        """Where bytes look like an instruction that asks the CPU what it has."""

    def only_checks_atomics(self, code: bytes) -> bool:
        """Whether this function is the one that sets the flag for outline atomics."""
