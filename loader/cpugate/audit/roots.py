"""Where control can enter a file: at start-up, and through its exports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterator
from enum import IntEnum, auto

from cpugate.audit._engine import Code
from cpugate.audit.image import Export, Image
from cpugate.cpu.features import feature_table
from cpugate.targets.labels import LABELS, PLAIN, words


class Root(IntEnum):
    """The engine's kinds of root."""

    RESOLVER = 0  # of an exported ifunc
    INITIALISER = auto()
    MODULE = auto()  # what a language's runtime calls on import; it gives 0 if it fails
    JNI = auto()
    PROGRAM = auto()
    ENTRY = auto()  # anyone may call it
    INTERNAL = auto()  # perhaps exported only because nobody hid it; if so, a check may guard it
    OPTIONAL = auto()  # its name tells callers to check first, or it is no part of the interface


Roots = list[tuple[Root, int]]
MANY_EXPORTED_KERNELS = 8
# Python's, and Node's. Their other exports are not what the runtime calls.
MODULE_ENTRIES = ("PyInit_", "napi_register_module_v")
JNI_ENTRY = "JNI_OnLoad"
# Within camel case or a mangled name. Who passes an `__m256` has AVX already.
_EXTENSIONS = ("avx", "sse2", "sse3", "sse4", "aesni", "neon", "dotprod", "m256", "m512")
# The vector function ABI's variants, whose caller picks one by the letter for its instruction set.
_VECTOR_VARIANT = re.compile(r"_ZGV[a-z][NM]")
_FEATURES = {name for isa in ("x86", "aarch64") for name in feature_table(isa).rows}
# These say what a function does, or are everyday words.
_SUBJECTS = r"aes|crc32|sha\d+|sm\d|serialize|atomics|fp|lut|mops|rtm|frint"
_FEATURE_LABELS = {label[0] for label in LABELS - PLAIN if len(label) == 1}
_FEATURE_LABELS |= {name for name in _FEATURES if not re.fullmatch(_SUBJECTS, name)}


def is_labelled(name: str) -> bool:
    """Whether a symbol's name, like `dot_avx2`, tells callers what it needs."""
    if _VECTOR_VARIANT.match(name) or not _FEATURE_LABELS.isdisjoint(words(name)):
        return True
    return any(map(name.lower().__contains__, _EXTENSIONS))


def find_roots(
    image: Image,
    code: Code,
    initialisers: list[int],
    kernels: Container[int],
    is_executable: bool,
    asks: bool,
) -> Roots:
    """In the order in which they run. `kernels` are the functions that use any feature.

    `asks`: the file is known to ask the CPU.
    """
    roots = [(Root.INITIALISER, address) for address in initialisers]
    if is_executable:
        roots += _program(image, code)
    modules = [each for each in image.exports if each.name.startswith(MODULE_ENTRIES)]
    roots += [(Root.MODULE, each.address) for each in modules]
    roots += [(Root.JNI, each.address) for each in image.exports if each.name == JNI_ENTRY]
    has_interface = not (modules or is_executable)
    others = (each for each in image.exports if not each.name.startswith(MODULE_ENTRIES))
    exports = [(_kind(each, image, code, has_interface, asks), each.address) for each in others]
    # A file that leaves its dispatchers' kernels exported also has some that none of them uses.
    if sum(kind != Root.ENTRY and at in kernels for kind, at in exports) >= MANY_EXPORTED_KERNELS:
        exports = [
            (Root.INTERNAL if k == Root.ENTRY and at in kernels else k, at) for k, at in exports
        ]
    roots += [*exports, *((Root.ENTRY, address) for address in image.finalisers())]
    return [root for root in roots if root[1]]


def with_optional_parts(roots: Roots, exports: list[Export], questions: Container[int]) -> Roots:
    """An export like `gcm_is_available` that says no tells callers to leave `gcm_*` alone.

    Its part of the interface is the exports whose names have the most leading words in common
    with its own. `questions` are the functions that say no because of what the CPU lacks.
    """
    # A large library has too many exports to split them all into words.
    firsts = tuple({words(e.name.lstrip("_"))[0] for e in exports if e.address in questions})
    if not firsts:
        return roots
    names = ((each.name.lstrip("_"), each.address) for each in exports)
    named = [(words(name), at) for name, at in names if name.lower().startswith(firsts)]
    counts = Counter(name[:size] for name, _ in named for size in range(1, len(name)))
    stems = {
        next((name[:size] for size in range(len(name) - 1, 0, -1) if counts[name[:size]] > 1), None)
        for name, address in named
        if address in questions
    }
    optional = {at for name, at in named if any(name[:n] in stems for n in range(1, len(name)))}
    return [(Root.OPTIONAL if k == Root.ENTRY and at in optional else k, at) for k, at in roots]


def _program(image: Image, code: Code) -> Iterator[tuple[Root, int]]:
    entry = image.program_entry()
    yield Root.PROGRAM, entry
    # A static C library calls `main` by ways too long to follow; the entry point names it.
    if not image.imports:
        yield from ((Root.PROGRAM, address) for address in code.functions_taken(entry))


def _kind(export: Export, image: Image, code: Code, has_interface: bool, asks: bool) -> Root:
    if export.is_resolver:
        return Root.RESOLVER
    if not has_interface:
        return Root.OPTIONAL
    is_public = not export.is_weak and image.is_code(export.address)
    kind = Root.ENTRY if is_public and not code.is_referred_to(export.address) else Root.INTERNAL
    if kind == Root.INTERNAL and asks:
        return kind  # presumed guarded whatever its name, and reading them all is slow
    return Root.OPTIONAL if is_labelled(export.name) else kind
