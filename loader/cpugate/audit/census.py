"""A file's functions and their traits: all of them, or an even sample."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cpugate.audit.image import Image
from cpugate.audit.machine import INVALID, PROBE, features_in
from cpugate.audit.program import Graph, Program
from cpugate.errors import FileError

WHOLE_CODE_BYTES = 4 << 20
SAMPLED_FUNCTIONS = 2000
SAMPLED_BYTES = 1024  # of each function
MAX_FUNCTIONS = 30_000
DISCOVERY_BLOCKS = 60_000
_PADDING_BYTES = 3
_PLENTY = 500  # functions that speak for the unlisted ones, in the features that they share
# An unwind table with fewer entries than one for this much code describes little of it.
_SPARSE_BYTES = 1 << 14
# So few functions, with this much code for each, say nothing of the file: it may be packed.
_FEW, _OPAQUE_BYTES = 20, 1 << 20


class Function(NamedTuple):
    address: int
    traits: frozenset[str]


class Census(NamedTuple):
    functions: list[Function]  # by address
    is_whole: bool


def take_census(program: Program, roots: list[int]) -> Census:
    image, count = program.image, len(program.image.starts)
    is_whole = image.code_size <= WHOLE_CODE_BYTES and count <= MAX_FUNCTIONS
    taken = count if is_whole else min(count, SAMPLED_FUNCTIONS)
    listed = list(filter(None, (image.function(index * count // taken) for index in range(taken))))
    if any(first.stop > second.start for first, second in pairwise(listed)):
        raise FileError("damaged: its table of functions is out of order")
    limit = WHOLE_CODE_BYTES if is_whole else SAMPLED_BYTES
    functions = [Function(each.start, _survey(program, each, limit)) for each in listed]
    if is_whole:
        gaps = (_survey(program, gap, limit) for gap in _gaps(image, listed))
        has_more = _may_matter(functions, set[str]().union(*gaps))
    else:
        has_more = count * _SPARSE_BYTES < image.code_size
    if has_more:
        program.budget = DISCOVERY_BLOCKS
        functions += _unlisted(program, [*roots, *(each.start for each in listed)])
        is_whole = is_whole and program.budget > 0
    if image.code_size > _OPAQUE_BYTES * (len(functions) + 1) and len(functions) < _FEW:
        raise FileError("too few of its functions can be found")
    return Census(sorted(functions, key=lambda function: function.address), is_whole)


def _may_matter(listed: list[Function], unlisted: set[str]) -> bool:
    """Whether the traits of unlisted code, read straight through, make it worth finding."""
    if len(listed) < _PLENTY:
        return bool(features_in(unlisted))
    known = set[str]().union(*(function.traits for function in listed))
    # In a file with checks, a little assembly language can't be the baseline.
    return PROBE not in known and bool(features_in(unlisted - known))


def _survey(program: Program, addresses: range, limit: int) -> frozenset[str]:
    return program.machine.survey(program.image.read(addresses.start, min(len(addresses), limit)))


def _gaps(image: Image, listed: list[range]) -> Iterator[range]:
    starts = sorted({*(part.start for part in image.code), *(each.stop for each in listed)})
    stops = iter(sorted({*(part.stop for part in image.code), *(each.start for each in listed)}))
    stop = 0
    for start in starts:
        while stop < start:
            stop = next(stops, start)
        if stop - start > _PADDING_BYTES:
            yield range(start, stop)


def _unlisted(program: Program, roots: list[int]) -> Iterator[Function]:
    """Functions without unwind entries, found by following calls and pointers."""
    image = program.image
    pending = [*sorted(image.code_pointers()), *sorted(image.exports), *roots]
    seen = set[int]()
    guesses: list[int] = []
    while (pending or guesses) and program.budget > 0:
        is_guess = not pending
        start = (pending or guesses).pop()
        bounds = image.function_at(start)
        if start in seen or not image.code_left(start) or (bounds and bounds.start != start):
            continue
        seen.add(start)
        graph = program.graph(start)
        traits = frozenset(trait for node in graph.values() for trait in node.block.traits)
        if INVALID in traits and (is_guess or not bounds):
            continue
        if not bounds:
            yield Function(start, traits)
        pending += [node.callee for node in graph.values() if isinstance(node.callee, int)]
        if bounds:  # a conditional tail call
            inside = (node for at, node in graph.items() if at in bounds)
            pending += [at for node in inside for at in node.successors if at not in bounds]
        # Where functions are listed, an unlisted address that one takes is that of a table.
        if not bounds or image.omits_leaves:
            guesses += _passed_on(program, graph)


def _passed_on(program: Program, graph: Graph) -> list[int]:
    """The addresses that a function takes, unless it may have a jump table among them."""
    if any(node.block.may_be_a_switch for node in graph.values()):
        return []
    return [taken for address in graph for taken in program.functions_taken(address)]
