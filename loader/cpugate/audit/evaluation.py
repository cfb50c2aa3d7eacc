"""Evaluating a program with one CPU's answers, and what the result means."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

from cpugate.audit import _engine
from cpugate.audit._engine import STEPS, STEPS_FOR_EACH_BYTE, THOROUGH_STEPS
from cpugate.audit.answers import Cpu
from cpugate.audit.columns import table
from cpugate.audit.program import Program
from cpugate.audit.roots import Roots, optional_parts, with_optional
from cpugate.audit.survey import Surveys, answer_table
from cpugate.audit.traits import halves
from cpugate.cpu.features import UNPLACED, feature_table


class Level(IntEnum):
    """How surely a place is reached. The engine's domain/level.h explains each."""

    UNREACHED = _engine.LEVEL_UNREACHED
    PRESUMED = _engine.LEVEL_PRESUMED
    INDIRECT = _engine.LEVEL_INDIRECT
    REACHED = _engine.LEVEL_REACHED
    CERTAIN = _engine.LEVEL_CERTAIN


# Why a way is no surer, by the names that a report gives. domain/level.h explains each.
CAUSES = {
    _engine.CAUSE_HEAP: "heap",
    _engine.CAUSE_ELSEWHERE: "elsewhere",
    _engine.CAUSE_ANSWER: "answer",
    _engine.CAUSE_POINTER: "pointer",
    _engine.CAUSE_SWITCH: "switch",
    _engine.CAUSE_HANDLER: "handler",
    _engine.CAUSE_SKIMMED: "skimmed",
    _engine.CAUSE_EXPORT: "export",
    _engine.CAUSE_REFUSAL: "refusal",
    _engine.CAUSE_NO_PATH: "no-path",
}


# How many functions have each set of traits, state and cause.
Functions = Counter[tuple[int, int, int]]


class Use(NamedTuple):
    """An instruction that the CPU lacks, and a way to it."""

    feature: str
    level: Level
    cause: str  # of a level below REACHED
    at_load: bool
    address: int
    calls: tuple[int, ...]  # from a root, to the function that has it
    passes_a_check: bool
    # At load: the kind and address of the root. A module's step has its PyInit's address.
    root: tuple[int, int]


@dataclass(frozen=True)
class Evaluation:
    uses: list[Use]
    function_states: bytes  # in the program's order
    functions_lacking: Functions
    firm_level: int  # the lowest level at which a use is a need
    asks: bool  # something in the file asks about the CPU
    has_seen_a_check: bool
    is_exhausted: bool
    steps: int

    def is_firm(self, level: int) -> bool:
        return level >= self.firm_level

    def reached(self) -> dict[str, Use]:
        """The surest way to each feature that is reached; at load, if there is one."""
        firm = (use for use in self.uses if self.is_firm(use.level))
        return {use.feature: use for use in sorted(firm, key=lambda use: (use.at_load, use.level))}

    def marked(self, program: Program, flag: int) -> Iterator[int]:
        """The addresses of the functions whose state has a flag, such as FUNCTION_SAYS_NO."""
        with_flag = bytes(state & flag for state in range(256))
        return compress(program.starts, self.function_states.translate(with_flag))

    def is_presumed(self, state: int) -> bool:
        return Level.UNREACHED < state & _engine.FUNCTION_LEVEL_MASK < self.firm_level

    @staticmethod
    def is_unchecked(state: int) -> bool:
        """Whether nothing but the heap could keep a CPU from a function's lacking instructions."""
        return state & _engine.FUNCTION_LEVEL_MASK >= Level.INDIRECT

    @staticmethod
    def is_unreached(state: int) -> bool:
        return state & _engine.FUNCTION_LEVEL_MASK == Level.UNREACHED

    @staticmethod
    def is_live(state: int) -> bool:
        return bool(state & _engine.FUNCTION_IS_LIVE)

    @staticmethod
    def is_closed(state: int) -> bool:
        """Whether code leads to a function, but no path to its lacking instructions is open."""
        return Evaluation.is_unreached(state) and Evaluation.is_live(state)


class Premises(NamedTuple):
    """What an evaluation takes as given, besides the CPU's answers."""

    surveys: Surveys
    guarded: tuple[int, ...] = ()  # the functions that a plainer CPU finds behind a closed check
    others_may_ask: bool = True  # what another library returns may tell of the CPU


def evaluate(program: Program, cpu: Cpu, lacking: frozenset[str], premises: Premises) -> Evaluation:
    """Evaluate again if that shows that the file tells callers to leave some exports alone."""
    first = _evaluate(program, program.roots, cpu, lacking, premises)
    if all(use.at_load for use in first.reached().values()):
        return first
    questions = set(first.marked(program, _engine.FUNCTION_SAYS_NO))
    culprits = {root for use in first.reached().values() for root in use.calls[:1]}
    optional = optional_parts(program.image.exports, questions, culprits)
    optional.intersection_update(program.roots.entries)
    if optional.isdisjoint(culprits):
        return first  # the other entry points reach all the same features
    return _evaluate(program, with_optional(program.roots, optional), cpu, lacking, premises)


def _evaluate(
    program: Program, roots: Roots, cpu: Cpu, lacking: frozenset[str], premises: Premises
) -> Evaluation:
    bits = program.decoder.bits
    witnesses, states, kinds, firm_level, asks, has_seen_a_check, is_exhausted, steps = (
        program.code.evaluate(
            roots.table,
            answer_table(program, cpu),
            premises.surveys.field_table(cpu),
            table(premises.guarded),
            *halves(bits.of_all(lacking)),
            program.has_hidden_checks,
            premises.others_may_ask and program.has_foreign_imports,
            THOROUGH_STEPS,
            STEPS + STEPS_FOR_EACH_BYTE * program.image.code_size,
        )
    )
    uses = [
        Use(
            feature=bits.names[trait],
            # Whether the CPU has what we can't place is not known, so it is never a need.
            level=Level.PRESUMED if bits.names[trait] == UNPLACED else Level(level),
            cause=CAUSES.get(cause, ""),
            at_load=phase == _engine.PHASE_AT_LOAD,
            address=address,
            calls=tuple(reversed(calls)),
            passes_a_check=is_past_check,
            root=root,
        )
        for trait, phase, level, cause, address, calls, is_past_check, root in witnesses
    ]
    functions = _functions_of(program, kinds)
    return Evaluation(
        uses, states, functions, firm_level, asks, has_seen_a_check, is_exhausted, steps
    )


def _functions_of(program: Program, kinds: bytes) -> Functions:
    functions = Functions()
    for kind, count in Counter(array("Q", kinds)).items():
        rest, cause = divmod(kind, 256)
        trait_set, state = divmod(rest, 256)
        functions[program.trait_sets[trait_set], state, cause] = count
    return functions


def faulty_check(program: Program, cpu: Cpu, feature: str, premises: Premises) -> str:
    """What the check that lets `feature` through does, found by changing the CPU's answers."""
    features = feature_table(cpu.isa)
    lacking = frozenset([feature])

    def is_closed(other: Cpu) -> bool:
        return feature not in evaluate(program, other, lacking, premises).reached()

    if feature in cpu.reported:
        honest = cpu.reporting(cpu.features)
        return "ignores the operating system's state" if is_closed(honest) else ""

    # Take the CPU's features away, best first, until the check closes.
    ranked = features.best_first(cpu.reported)

    def is_closed_without_best(last_removed: int) -> bool:
        return is_closed(cpu.reporting(frozenset(ranked[last_removed + 1 :])))

    last = len(ranked) - 1
    if is_closed_without_best(last):
        tested = bisect_left(range(last), True, key=is_closed_without_best)
        return f"tests {ranked[tested]}"
    better = features.with_prerequisites(cpu.features | lacking)
    return "is inverted" if is_closed(replace(cpu, features=better, reported=better)) else ""
