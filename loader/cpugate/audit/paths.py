"""What happens on every path through a function, and through the functions that it must call."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from cpugate.audit.checks import may_tell_of_the_cpu
from cpugate.audit.image import Image
from cpugate.audit.machine import PROBE, Flow, features_in, older
from cpugate.audit.program import Graph, Node, Program

MAX_DEPTH = 64
# Compilers emit these only in a function that they compile, as a whole, for CPUs that have them.
_VECTOR_EXTENSIONS = frozenset(("avx", "sve", "asimddp", "asimdhp"))


class Certain(NamedTuple):
    """What no run of a function avoids, unless it fails."""

    features: dict[str, int]  # each with the address of an instruction
    callees: list[int]


class Visit(NamedTuple):
    chain: tuple[int, ...]  # the functions from a root to this one
    features: dict[str, int]


def certain(graph: Graph, start: int) -> Certain:
    """Intersect, over all paths, the sets of features used and functions called."""
    bits: dict[str | int, int] = {}
    own = {}
    for address, node in graph.items():
        mask = 0
        if node.callee and isinstance(node.callee, int):
            mask = bits.setdefault(node.callee, 1 << len(bits))
        if node.block.traits:
            for name in sorted(features_in(node.block.traits)):
                mask |= bits.setdefault(name, 1 << len(bits))
        own[address] = mask
    if not bits:
        return Certain({}, [])

    seen, pending = {start: own[start]}, [start]
    while pending:
        address = heappop(pending)
        for successor in graph[address].successors:
            before = seen.get(successor, -1)
            after = before & (seen[address] | own[successor])
            if after != before:
                seen[successor] = after
                heappush(pending, successor)

    ends = _ends(graph)
    common = -1 if ends else 0
    for address in ends:
        common &= seen[address]
    kept = [item for item, bit in bits.items() if bit & common]
    features = {item: first_use(graph, item) for item in kept if isinstance(item, str)}
    return Certain(features, [item for item in kept if isinstance(item, int)])


def first_use(graph: Graph, feature: str) -> int:
    """The address of an instruction that needs a feature; 0 if there is none."""
    return min(filter(None, (node.block.traits.get(feature) for node in graph.values())), default=0)


def _ends(graph: Graph) -> list[int]:
    """The blocks where a run that does not fail may stay or leave: an endless loop counts."""
    sources: dict[int, list[int]] = {}
    for address, node in graph.items():
        for successor in node.successors:
            sources.setdefault(successor, []).append(address)
    pending = [address for address, node in graph.items() if not node.successors]
    finite = set(pending)
    while pending:
        fresh = set(sources.get(pending.pop(), ())) - finite
        finite |= fresh
        pending += fresh
    return [address for address, node in graph.items() if node.leaves or address not in finite]


def certain_calls(program: Program, roots: Iterable[int]) -> Iterator[Visit]:
    """Each function that runs whenever one of the roots does, nearest first."""
    pending = deque[tuple[int, ...]]((root,) for root in dict.fromkeys(roots))
    seen = {chain[0] for chain in pending}
    while pending and program.budget > 0:
        chain = pending.popleft()
        graph = program.graph(chain[-1], assume_success=True)
        features, callees = certain(graph, chain[-1])
        yield Visit(chain, _assumed(program.image, graph, chain[-1], "avx" in features) | features)
        if len(chain) < MAX_DEPTH:
            pending += [(*chain, callee) for callee in callees if callee not in seen]
            seen.update(callees)


def _assumed(image: Image, graph: Graph, start: int, always_uses_avx: bool) -> dict[str, int]:
    """The features that a function was compiled for, even if a path such as `n == 0` has none."""
    if all(_VECTOR_EXTENSIONS.isdisjoint(node.block.traits) for node in graph.values()):
        return {}
    bounds = image.function_at(start)
    own = {at: node for at, node in graph.items() if not bounds or at in bounds}
    traits = {trait for node in own.values() for trait in node.block.traits}
    if PROBE in traits or older("avx") in traits or traits.isdisjoint(_VECTOR_EXTENSIONS):
        return {}
    if image.mixes_targets:
        is_sure = always_uses_avx and all(_is_blind(image, node) for node in own.values())
    else:
        is_sure = always_uses_avx or _reaches_vectors_blindly(image, own, start)
    if not is_sure:
        return {}
    return {name: first_use(own, name) for name in sorted(features_in(traits))}


def _reaches_vectors_blindly(image: Image, graph: Graph, start: int) -> bool:
    """Whether they can't be inline assembly that follows a check in the same function."""
    pending, seen = [start], {start}
    while pending:
        node = graph[pending.pop()]
        if not _VECTOR_EXTENSIONS.isdisjoint(node.block.traits):
            return True
        if _is_blind(image, node):
            fresh = (graph.keys() & node.successors) - seen
            seen |= fresh
            pending += fresh
    return False


def _is_blind(image: Image, node: Node) -> bool:
    """Whether a block can learn nothing of the CPU from a variable or a call."""
    is_harmless = isinstance(node.callee, str) and not may_tell_of_the_cpu(node.callee)
    is_call = node.block.flow is Flow.CALL
    return (is_harmless or not is_call) and all(map(image.is_constant, node.block.references))
