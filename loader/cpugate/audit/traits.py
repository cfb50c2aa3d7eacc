"""What an instruction needs or shows. A set of traits is a number, with one bit for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from cpugate.audit._engine import TRAIT_COUNT, TRAIT_DENSE, TRAIT_INVALID, TRAIT_PROBE
from cpugate.cpu.features import UNPLACED, FeatureTable

# A trait is the name of a feature that an instruction needs, or UNPLACED, or one of these.
INVALID = "(no instruction)"
PROBE = "(asks the CPU)"
DENSE = "(much vector code)"  # only a whole function has this one
ARITHMETIC = "(packed arithmetic)"  # what a SIMD kernel has, and ordinary code mostly lacks
HAVE_OLDER_FORMS = ("avx", "bmi2", "abm", "atomics", "lrcpc")


def older(feature: str) -> str:
    """The trait of what a compiler emits only, or mostly, when it may not use `feature`."""
    return f"(instead of {feature})"


def halves(traits: int) -> tuple[int, int]:
    """A set of traits as the engine takes it: its low 64 bits, and its high ones."""
    high, low = divmod(traits, 1 << 64)
    return low, high


def joined(low: int, high: int) -> int:
    """The reverse of `halves`."""
    return low | (high << 64)


class TraitBits:
    def __init__(self, table: FeatureTable) -> None:
        numbered_by_engine = {TRAIT_INVALID: INVALID, TRAIT_PROBE: PROBE, TRAIT_DENSE: DENSE}
        self.names = [numbered_by_engine[number] for number in range(len(numbered_by_engine))]
        self.names += [ARITHMETIC, *map(older, HAVE_OLDER_FORMS), UNPLACED, *table.rows]
        assert len(self.names) <= TRAIT_COUNT
        self._bits = {name: 1 << number for number, name in enumerate(self.names)}
        self.prerequisites: list[int] = []  # of each trait, in halves
        for name in self.names:
            implied = table.with_prerequisites([name]) if name in table.rows else ()
            self.prerequisites += halves(self.of_all(implied))

    def of(self, *names: str) -> int:
        return self.of_all(names)

    def of_all(self, names: Iterable[str]) -> int:
        return sum({self._bits[name] for name in names})

    def named(self, traits: int) -> frozenset[str]:
        return frozenset(name for name, bit in self._bits.items() if traits & bit)

    def features(self, traits: int) -> frozenset[str]:
        return frozenset(name for name in self.named(traits) if name[0] != "(")


class Form(NamedTuple):
    """What the engine needs to know of an x86 instruction that it does not translate itself."""

    traits_low: int
    traits_high: int
    reads: int = 0  # operands, by their roles
    writes: int = 0
    implicit_writes: int = 0  # general registers that no operand names
    memory_size: int = 0


class Decoder(Protocol):
    """The part of decoding that tables and libraries do."""

    bits: TraitBits
    encodings: list[int]  # of AArch64, as the engine takes them

    @property
    def describe(self) -> Callable[[int, bytes], Form] | None:
        """Gives the form of an x86 instruction, which all with the same key share."""

    def text(self, code: bytes, address: int) -> str:
        """The first instruction, in assembly language."""
