"""What calling a small library's exported functions needs."""

from __future__ import annotations

from cpugate.audit.census import Census
from cpugate.audit.checks import is_labelled
from cpugate.audit.paths import Visit, certain_calls
from cpugate.audit.program import Program

MAX_CODE_BYTES = 1 << 20
# A wide interface may have a part that callers are told to ask about first.
MAX_EXPORTS = 50
EXPORT_BLOCKS, REFERENCE_BLOCKS = 10_000, 80_000


def unguarded_uses(program: Program, census: Census, wanted: set[str]) -> list[Visit]:
    """Where exports reach a wanted feature with no branch between, and so with no check."""
    image = program.image
    if image.code_size > MAX_CODE_BYTES or not census.is_whole or len(image.exports) > MAX_EXPORTS:
        return []

    def uses(roots: list[int]) -> list[Visit]:
        program.budget = EXPORT_BLOCKS
        return [each for each in certain_calls(program, roots) if wanted & each.features.keys()]

    roots = [at for at, name in sorted(image.exports.items()) if not is_labelled(name)]
    if not uses(roots):
        return []
    # A kernel may be exported only because nobody hid it. Then its dispatcher refers to it.
    program.budget = REFERENCE_BLOCKS
    referred_to = _referred_to(program, census)
    return uses([at for at in roots if at not in referred_to]) if program.budget > 0 else []


def _referred_to(program: Program, census: Census) -> set[int]:
    image = program.image
    found = image.code_pointers()
    for function in census.functions:
        for node in program.graph(function.address).values():
            found.update(node.block.references, [node.block.target])
            if isinstance(node.callee, int):
                found.add(node.callee)
    return found
