"""Telling an instruction that can run from data that looks like one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cpugate.audit.census import Function
from cpugate.audit.machine import INVALID
from cpugate.audit.paths import first_use
from cpugate.audit.program import Graph, Program

WITNESS_BLOCKS = 5000


class Use(NamedTuple):
    function: int
    instruction: int


def confirmed_use(program: Program, functions: Iterable[Function], feature: str) -> Use | None:
    """The first of these functions in which control reaches an instruction that needs `feature`."""
    program.budget = WITNESS_BLOCKS
    for start, _ in functions:
        graph = program.graph(start)
        address = first_use(graph, feature) or _use_in_a_switch(program, graph, start, feature)
        if address:
            return Use(start, address)
        if program.budget <= 0:
            break
    return None


def _use_in_a_switch(program: Program, graph: Graph, start: int, feature: str) -> int:
    """Only a jump table leads to the cases, so read the function straight through."""
    blocks = [node.block for node in graph.values()]
    bounds = program.image.function_at(start)
    if not bounds or not any(block.may_be_a_switch for block in blocks):
        return 0
    # The table may follow the function's code.
    tables = (at for block in blocks for at in block.references if start < at < bounds.stop)
    stop = min(tables, default=bounds.stop)
    found, address = 0, start
    while address < stop and program.budget > 0:
        program.budget -= 1
        block = program.block(address)
        if block.traits.get(INVALID, stop) < stop or block.end <= address:
            return 0
        if not found and block.traits.get(feature, stop) < stop:
            found = block.traits[feature]
        address = block.end
    return found
