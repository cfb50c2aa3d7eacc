"""What calling a small library's exported functions needs, though the library has checks."""

from __future__ import annotations

from collections.abc import Iterator

from cpugate.audit.census import Census
from cpugate.audit.checks import is_labelled
from cpugate.audit.paths import Visit, certain_calls
from cpugate.audit.program import Program

MAX_CODE_BYTES = 128 << 10
INTERFACE_BLOCKS = 30_000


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
    yield from certain_calls(program, (at for at in roots if at not in used))


def _referred_to(program: Program, census: Census) -> set[int]:
    image = program.image
    found = image.code_pointers()
    for function in census.functions:
        for node in program.graph(function.address).values():
            found.update(node.block.references, [node.block.target])
            if isinstance(node.callee, int):
                found.add(node.callee)
    return found
