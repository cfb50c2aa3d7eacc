"""Evaluating a program with one CPU's answers, and what the result means."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from cpugate.audit.answers import Cpu, answers
from cpugate.audit.program import Program, table
from cpugate.audit.roots import Roots, with_optional_parts
from cpugate.audit.traits import halves
from cpugate.cpu.features import feature_table

# Work is bounded by a count and never by a clock, so that a file always gets the same report.
STEPS, STEPS_FOR_EACH_BYTE = 20_000_000, 40
# After so many, a function is evaluated only if it is near a check, or on a firm way to a use.
THOROUGH_STEPS = 2_000_000
_AT_LOAD = 0
_LEVEL_BITS, _IS_LIVE, _SAYS_NO = 7, 8, 16  # of a function's state


class Level(IntEnum):
    """How surely a place is reached: the engine's Level."""

    UNREACHED = 0
    PRESUMED = auto()
    INDIRECT = auto()
    REACHED = auto()
    CERTAIN = auto()


class Use(NamedTuple):
    """An instruction that the CPU lacks, and a way to it."""

    feature: str
    level: Level
    at_load: bool
    address: int
    calls: tuple[int, ...]  # from a root, to the function that has it
    passes_a_check: bool


@dataclass(frozen=True)
class Evaluation:
    uses: list[Use]
    function_states: bytes  # in the program's order
    asks: bool  # something in the file asks about the CPU
    has_leaked: bool  # an answer has gone where it is not followed
    has_seen_a_check: bool
    is_exhausted: bool
    steps: int

    def is_firm(self, level: int) -> bool:
        return level >= (Level.REACHED if self.has_leaked else Level.INDIRECT)

    def reached(self) -> dict[str, Use]:
        """The surest way to each feature that is reached; at load, if there is one."""
        firm = (use for use in self.uses if self.is_firm(use.level))
        return {use.feature: use for use in sorted(firm, key=lambda use: (use.at_load, use.level))}

    @staticmethod
    def is_unreached(state: int) -> bool:
        return state & _LEVEL_BITS == Level.UNREACHED

    @staticmethod
    def is_closed(state: int) -> bool:
        """Whether code leads to a function, but no path to its lacking instructions is open."""
        return state & ~_SAYS_NO == _IS_LIVE


def evaluate(program: Program, cpu: Cpu, lacking: frozenset[str]) -> Evaluation:
    first = _evaluate(program, program.roots, cpu, lacking)
    if all(use.at_load for use in first.reached().values()):
        return first
    states = zip(program.starts, first.function_states, strict=True)
    questions = {start for start, state in states if state & _SAYS_NO}
    roots = with_optional_parts(program.roots, program.image.exports, questions)
    optional = {new[1] for new, old in zip(roots, program.roots, strict=True) if new != old}
    if all(optional.isdisjoint(use.calls[:1]) for use in first.reached().values()):
        return first  # the other entry points reach all the same features
    return _evaluate(program, roots, cpu, lacking)


def _evaluate(program: Program, roots: Roots, cpu: Cpu, lacking: frozenset[str]) -> Evaluation:
    bits = program.decoder.bits
    rows, *rest = program.code.evaluate(
        table(number for root in roots for number in root),
        table(answers(cpu)),
        *halves(bits.of_all(lacking)),
        program.has_hidden_checks,
        THOROUGH_STEPS,
        STEPS + STEPS_FOR_EACH_BYTE * program.image.code_size,
    )
    uses = [
        Use(bits.names[trait], Level(level), phase == _AT_LOAD, address, tuple(calls[::-1]), check)
        for trait, phase, level, address, calls, check in rows
    ]
    return Evaluation(uses, *rest)  # type: ignore[arg-type]


def faulty_check(program: Program, cpu: Cpu, feature: str) -> str:
    """What the check that lets `feature` through does, found by changing the CPU's answers."""
    features, lacking = feature_table(cpu.isa), frozenset([feature])

    def is_closed(other: Cpu) -> bool:
        return feature not in evaluate(program, other, lacking).reached()

    if feature in cpu.reported:
        return "ignores the operating system's state" * is_closed(cpu.reporting(cpu.features))
    # Take the CPU's features away, best first, until the check closes.
    ranked = features.best_first(cpu.reported)

    def is_closed_without(count: int) -> bool:
        return is_closed(cpu.reporting(frozenset(ranked[count + 1 :])))

    if is_closed_without(len(ranked) - 1):
        return f"tests {ranked[bisect_left(range(len(ranked) - 1), True, key=is_closed_without)]}"
    better = features.with_prerequisites(cpu.features | lacking)
    return "is inverted" * is_closed(Cpu(cpu.isa, better, better))
