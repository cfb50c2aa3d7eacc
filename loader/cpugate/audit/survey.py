"""Where a file puts the CPU's answers: in objects' fields, and in what its exports return.

The engine takes any constant that follows a check for the check's result. Only one that differs
between CPUs is an answer, so each survey is held against those of a plain and of a rich CPU.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from cpugate.audit._engine import ANY_ARGUMENT, FIRST_VARIABLE_BYTE, MIN_FEATURES_OF_MASK, NO_OFFSET
from cpugate.audit.answers import Cpu, answers
from cpugate.audit.columns import table
from cpugate.audit.program import Program
from cpugate.cpu.features import feature_table
from cpugate.formats.library import Reply

_BYTE = 0xFF
_Value = tuple[int, int]  # bits, and which of them are known
_Result = tuple[int, int, bool]  # a value, and whether it is sure
_VARIABLE_BYTES = range(FIRST_VARIABLE_BYTE, ANY_ARGUMENT)


class _Store(NamedTuple):
    function: int
    offset: int
    size: int


class _Survey(NamedTuple):
    stores: dict[_Store, set[_Value]]
    # By an export's address, and its first argument or one of its bytes.
    results: dict[tuple[int, int], _Result]


class Surveys:
    def __init__(self, program: Program, plainest: Cpu) -> None:
        self._program = program
        self._plainest = plainest
        everything = frozenset(feature_table(plainest.isa).rows)
        self._richest = replace(plainest, features=everything, reported=everything, replies=())
        self._done: dict[Cpu, _Survey] = {}

    def field_table(self, cpu: Cpu) -> bytes:
        """As the engine takes it."""
        surveys = self._with_extremes(cpu)
        stores = {
            store for survey in surveys for store in survey.stores if store.offset != NO_OFFSET
        }
        of_flags = [store for store in stores if _is_of_flag(store, surveys)]
        flags = {offset for store in of_flags for offset in _offsets(store)}
        values = _bytes_left_by(
            [store for store in of_flags if _is_of_mask(store, surveys)], surveys[0]
        )
        rows: list[int] = []
        for offset in {offset for store in stores for offset in _offsets(store)}:
            bits, known = values.get(offset, (0, 0))
            rows += (offset, bits, known, offset in flags)
        return table(rows)

    def keeps_flag_for(self, features: Iterable[str]) -> bool:
        """Whether something in the heap tells a CPU with these features from the plainest."""
        more = feature_table(self._plainest.isa).with_prerequisites(features)
        more |= self._plainest.features
        better = replace(self._plainest, features=more, reported=more)
        return self._survey(better).stores != self._survey(self._plainest).stores

    def replies(self, cpu: Cpu) -> tuple[Reply, ...]:
        return tuple(sorted(self._replies(cpu)))

    def _replies(self, cpu: Cpu) -> Iterator[Reply]:
        own, plainest, richest = (survey.results for survey in self._with_extremes(cpu))
        keys = plainest.keys() | {key for key in richest if key[1] in _VARIABLE_BYTES}
        telling = {key[0] for key in keys if plainest.get(key) != richest.get(key)}
        exports = self._program.image.exports
        for address, name in exports.named(exports.at(telling)) if telling else ():
            for (export, argument), result in own.items():
                if export == address:
                    yield name, argument, *result

    def _with_extremes(self, cpu: Cpu) -> list[_Survey]:
        plainest = self._survey(self._plainest)
        if not plainest.stores and not plainest.results:
            return [plainest] * 3
        return [self._survey(cpu), plainest, self._survey(self._richest)]

    def _survey(self, cpu: Cpu) -> _Survey:
        program = self._program
        if not program.asks:
            return _Survey({}, {})
        if cpu not in self._done:
            rows, results = program.code.survey(program.roots.table, answer_table(program, cpu))
            stores: dict[_Store, set[_Value]] = {}
            for store, value in set(rows):
                stores.setdefault(_Store(*store), set()).add(value)
            self._done[cpu] = _Survey(stores, _agreed(results))
        return self._done[cpu]


def answer_table(program: Program, cpu: Cpu) -> bytes:
    return table(answers(cpu, program.replying_imports))


def _agreed(results: list[tuple[tuple[int, int], _Result]]) -> dict[tuple[int, int], _Result]:
    """Several functions may set one variable."""
    found: dict[tuple[int, int], _Result] = {}
    for key, (bits, known, is_sure) in results:
        other_bits, other_known, other_is_sure = found.get(key, (bits, known, is_sure))
        found[key] = *_joined((bits, known), (other_bits, other_known)), is_sure and other_is_sure
    return found


def _offsets(store: _Store) -> range:
    return range(store.offset, store.offset + store.size)


def _is_of_flag(store: _Store, surveys: list[_Survey]) -> bool:
    own, *others = (survey.stores.get(store, set()) for survey in surveys)
    all_bits = (1 << 8 * store.size) - 1
    return any(values != own for values in others) or any(known != all_bits for _, known in own)


def _values_of(store: _Store, survey: _Survey) -> list[_Value]:
    """Less those of which little is known, which are a user's own choice."""
    return [(bits, known) for bits, known in survey.stores.get(store, ()) if known & _BYTE == _BYTE]


def _is_of_mask(store: _Store, surveys: list[_Survey]) -> bool:
    _, plainest, richest = (_values_of(store, survey) for survey in surveys)
    if not plainest or not richest:
        return False
    (least, least_known), (most, most_known) = reduce(_joined, plainest), reduce(_joined, richest)
    return ((least ^ most) & least_known & most_known).bit_count() >= MIN_FEATURES_OF_MASK


def _bytes_left_by(stores: list[_Store], survey: _Survey) -> dict[int, _Value]:
    """By their offsets: the bits on which all the stores agree."""
    found: dict[int, _Value] = {}
    for store in stores:
        for bits, known in _values_of(store, survey):
            for index, offset in enumerate(_offsets(store)):
                byte = (bits >> 8 * index) & _BYTE, (known >> 8 * index) & _BYTE
                found[offset] = _joined(found.get(offset, byte), byte)
    return found


def _joined(left: _Value, right: _Value) -> _Value:
    known = left[1] & right[1] & ~(left[0] ^ right[0])
    return left[0] & known, known
