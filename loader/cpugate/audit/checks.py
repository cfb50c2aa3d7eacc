"""Whether anything in a file can be behind a check of the CPU."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from cpugate.audit.census import Census
from cpugate.audit.image import Image
from cpugate.audit.machine import PROBE
from cpugate.audit.program import Program
from cpugate.targets.labels import LABELS, PLAIN, words

CHECK_BLOCKS = 30_000
_CHUNK_BYTES = 1 << 20
_LONGEST_SURVEY = 1 << 16
# The systems' ways to ask, and the words in the name of a function or a variable that answers.
_ASKS = re.compile(
    r"^sysctl(byname)?$|getauxval|elf_aux_info|ProcessorFeature|XStateFeatures"
    r"|(?i:cpu|hwcap|hardware|simd|avx|sse[2-4]|neon|detect|(has|have|supports?)_?(isa|feature))"
)
_EXTENSION = re.compile(r"(?i:avx|ss?se[2-4]|neon|dotprod)")  # in camel case or a mangled name
# The vector function ABI's variants, whose caller picks one by the letter for its instruction set.
_VECTOR_VARIANT = re.compile(r"_ZGV[a-z][NM]")
_COUNTS_PROCESSORS = re.compile(r"sched_|cpuclock|concurrency|ncpus|num_?cpu|cpu_?(count|time)")
_SYSTEM_FILES = re.compile(rb"/proc/(cpuinfo|self/auxv)")


def has_checks(program: Program, census: Census) -> bool:
    """Whether the file asks what the CPU has, or lets its callers choose for it."""
    image = program.image
    imports = set(filter(may_tell_of_the_cpu, image.imports))
    program.budget = CHECK_BLOCKS
    return (
        any(PROBE in function.traits for function in census.functions)
        or bool(image.resolvers)
        or (bool(imports) and not _asks_only_for_atomics(program, census, imports))
        or _holds_a_probe(program)
        or _offers_a_choice(image)
        or any(_SYSTEM_FILES.search(data) for _, data in _chunks(image, _contents(image)))
    )


def may_tell_of_the_cpu(imported: str) -> bool:
    return bool(_ASKS.search(imported)) and not _COUNTS_PROCESSORS.search(imported)


def is_labelled(name: str) -> bool:
    """Whether a symbol's name, like `dot_avx2`, tells callers what it needs."""
    labels = ((word,) in LABELS and (word,) not in PLAIN for word in words(name))
    return any(labels) or bool(_EXTENSION.search(name) or _VECTOR_VARIANT.match(name))


def chosen_by_resolvers(program: Program) -> set[int]:
    program.budget = CHECK_BLOCKS
    image, found = program.image, set[int]()
    for resolver in image.resolvers:
        for node in program.graph(resolver).values():
            found.update(node.block.references)
    pointers = [image.pointer(address) for address in found if not image.code_left(address)]
    return found.union(address for address in pointers if isinstance(address, int))


def _offers_a_choice(image: Image) -> bool:
    """Whether it exports variants of one function, such as `dot_sse2` and `dot_avx2`."""
    stems = {
        name: tuple(word for word in words(name) if (word,) not in LABELS)
        for name in image.exports.values()
    }
    counts = Counter(stems.values())
    return any(
        _VECTOR_VARIANT.match(name) or (counts[stem] > 1 and is_labelled(name))
        for name, stem in stems.items()
    )


def _asks_only_for_atomics(program: Program, census: Census, imports: set[str]) -> bool:
    """Outline atomics bring a check of their own, which guards nothing else."""
    if imports != {"__getauxval"} or not census.is_whole:
        return False
    image = program.image
    askers = [
        start
        for start, _ in census.functions
        if any(node.callee in imports for node in program.graph(start).values())
    ]
    extents = (max(node.block.end for node in program.graph(at).values()) - at for at in askers)
    return (
        bool(askers)
        and all(map(program.machine.only_checks_atomics, map(image.read, askers, extents)))
        and program.budget > 0
    )


def _contents(image: Image) -> list[range]:
    return [range(address, address + size) for address, size, *_ in image.segments]


def _chunks(image: Image, parts: list[range]) -> Iterator[tuple[int, bytes]]:
    """From the end, where linkers put the static libraries that most checks come from."""
    starts = (start for part in reversed(parts) for start in reversed(part[::_CHUNK_BYTES]))
    # Segments that overlap must not make us read the file many times.
    for _, start in zip(range(image.region.size // _CHUNK_BYTES + 64), starts, strict=False):
        yield start, image.read(start, _CHUNK_BYTES + 32)


def _holds_a_probe(program: Program) -> bool:
    """Search all the code, since a sample or an unwind table may leave the probe out."""
    image, machine = program.image, program.machine
    for start, data in _chunks(image, image.code):
        for address in (start + offset for offset in machine.probe_offsets(data)):
            if not image.code_left(address):
                continue
            # The same bytes occur inside other instructions, so decode up to them.
            function = image.function_at(address)
            first = function.start if function else max(address - 64, start)
            if address - first > _LONGEST_SURVEY:
                first = address - 64
            program.budget -= 1 + (address - first) // 256
            code = image.read(first, address + 4 - first)
            if program.budget < 0 or PROBE in machine.survey(code):
                return True
    return False
