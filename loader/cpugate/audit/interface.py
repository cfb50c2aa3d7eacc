"""What calling a small library's exported functions needs, though the library has checks."""

from __future__ import annotations

from collections.abc import Iterator

from cpugate.audit.census import Census
from cpugate.audit.checks import is_labelled
from cpugate.audit.machine import PROBE, features_in, older
from cpugate.audit.paths import Visit, certain_calls, first_use
from cpugate.audit.program import Program

MAX_CODE_BYTES = 128 << 10
INTERFACE_BLOCKS = 30_000
# Code for these is compiled from intrinsics or by the vectoriser, in functions that assume them.
_VECTOR_EXTENSIONS = frozenset(("avx", "sve", "asimddp", "asimdhp"))


def unguarded_uses(program: Program, census: Census) -> Iterator[Visit]:
    """The features that exports reach with no branch between, and so with no check."""
    image = program.image
    if image.code_size > MAX_CODE_BYTES or not census.is_whole:
        return
    program.budget = INTERFACE_BLOCKS
    # A kernel may be exported only because nobody hid it. Then its dispatcher refers to it.
    used = _referred_to(program, census)
    if program.budget <= 0:
        return
    program.budget = INTERFACE_BLOCKS
    roots = [at for at, name in sorted(image.exports.items()) if not is_labelled(name)]
    for visit in certain_calls(program, (at for at in roots if at not in used)):
        yield visit._replace(features={**assumed(program, visit), **visit.features})


def assumed(program: Program, visit: Visit) -> dict[str, int]:
    """The features of a function compiled for them, even if a path such as `n == 0` avoids them."""
    bounds = program.image.function_at(visit.chain[-1])
    if program.image.mixes_targets and "avx" not in visit.features:
        return {}
    graph = {at: node for at, node in visit.graph.items() if not bounds or at in bounds}
    traits = {trait for node in graph.values() for trait in node.block.traits}
    if PROBE in traits or older("avx") in traits or traits.isdisjoint(_VECTOR_EXTENSIONS):
        return {}
    # Inline assembly may follow a test in the same function, of a variable or a call's result.
    if not visit.features and any(node.callee or node.block.references for node in graph.values()):
        return {}
    return {name: first_use(graph, name) for name in features_in(traits)}


def _referred_to(program: Program, census: Census) -> set[int]:
    image = program.image
    found = image.code_pointers()
    for function in census.functions:
        for node in program.graph(function.address).values():
            found.update(node.block.references, [node.block.target])
            if isinstance(node.callee, int):
                found.add(node.callee)
    return found
