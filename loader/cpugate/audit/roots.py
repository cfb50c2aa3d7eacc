"""Where control can enter a file: at start-up, and through its exports."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain, compress, filterfalse

from cpugate.audit import _engine
from cpugate.audit._engine import MANY_EXPORTED_KERNELS, MAX_LAUNCHER_BYTES, Code
from cpugate.audit.exports import PUBLIC, RESOLVER, WEAK, Exports
from cpugate.audit.image import Image
from cpugate.cpu.features import feature_table
from cpugate.formats.imports import MODULE_ENTRIES
from cpugate.formats.library import EXECUTABLE, Library
from cpugate.targets.labels import LABELS, PLAIN, words


class Root(IntEnum):
    """The kinds of root. The engine's policy/roots.h explains each."""

    RESOLVER = _engine.ROOT_RESOLVER
    INITIALISER = _engine.ROOT_INITIALISER
    MODULE = _engine.ROOT_MODULE
    MODULE_SLOTS = _engine.ROOT_MODULE_SLOTS
    JNI = _engine.ROOT_JNI
    PROGRAM = _engine.ROOT_PROGRAM
    HANDED_MAIN = _engine.ROOT_HANDED_MAIN
    ENTRY = _engine.ROOT_ENTRY
    INTERNAL = _engine.ROOT_INTERNAL
    OPTIONAL = _engine.ROOT_OPTIONAL
    MODULE_STEP = _engine.ROOT_MODULE_STEP


@dataclass(frozen=True)
class Roots:
    """The addresses at which control enters. Those of the last three kinds run in a call."""

    at_load: list[tuple[Root, int]]  # in the order in which they run
    entries: list[int]
    internal: list[int]
    optional: list[int]

    @cached_property
    def table(self) -> bytes:
        """Rows of a kind and an address, as the engine takes them."""
        rows = array("Q", chain.from_iterable(self.at_load))
        for kind, addresses in (
            (Root.ENTRY, self.entries),
            (Root.INTERNAL, self.internal),
            (Root.OPTIONAL, self.optional),
        ):
            of_kind = array("Q", [kind, 0]) * len(addresses)
            of_kind[1::2] = array("Q", addresses)
            rows += of_kind
        return rows.tobytes()


_SLOTS_ENTRY = "PyModExport_"
_JNI_ENTRY = "JNI_OnLoad"
RUNTIME_ENTRIES = (*MODULE_ENTRIES, f"{_JNI_ENTRY}\0")
_MANGLED_OR_RESERVED = "_[Z_]"
# Within camel case or a mangled name. Who passes an `__m256` has AVX already.
_EXTENSION = re.compile("avx|sse[234]|aesni|neon|dotprod|m256|m512")
# The vector function ABI's variants, whose caller picks one by the letter for its instruction set.
_VECTOR_VARIANT = re.compile(r"_ZGV[a-z][NM]")
# Linux's functions for protection keys take a key, which only a CPU that has them hands out.
_TAKES_A_KEY = ("pkey_get", "pkey_set")
_FEATURES = {name for isa in ("x86", "aarch64") for name in feature_table(isa).rows}
# These say what a function does, or are everyday words.
_SUBJECTS = r"aes|crc32|sha\d+|sm\d|serialize|atomics|fp|lut|mops|rtm|frint|dit|sb|rng|hbc"
_FEATURE_LABELS = {label[0] for label in LABELS - PLAIN if len(label) == 1}
_FEATURE_LABELS |= {name for name in _FEATURES if not re.fullmatch(_SUBJECTS, name)}


def is_labelled(name: str) -> bool:
    """Whether a symbol's name, like `dot_avx2`, tells callers what it needs."""
    if _VECTOR_VARIANT.match(name) or not _FEATURE_LABELS.isdisjoint(words(name)):
        return True
    return name in _TAKES_A_KEY or bool(_EXTENSION.search(name.lower()))


def export_roots(
    image: Image, code: Code, library: Library, kernels: Set[int], asks: bool
) -> Roots:
    """`kernels` are the functions that use any feature. `asks`: the file has a probe of the CPU."""
    exports = image.exports
    runtime_entries = exports.with_prefixes(RUNTIME_ENTRIES)
    at_load = [(_runtime_root(name), address) for address, name in exports.named(runtime_entries)]
    is_module = any(kind != Root.JNI for kind, _ in at_load)
    at_load.sort(key=lambda root: root[0] == Root.JNI)
    resolvers = exports.addresses_of(exports.of_kind(RESOLVER))
    at_load += [(Root.RESOLVER, address) for address in resolvers]
    public = _without(exports.of_kind(PUBLIC), runtime_entries)
    weak = exports.of_kind(WEAK)
    if is_module and not library.linkage.own_name:
        # Nothing links it, and nobody looks up such names. They are only not hidden.
        public = _without(public, exports.starting_with(_MANGLED_OR_RESERVED))
        weak = []
    if is_module or library.kind == EXECUTABLE:
        return Roots(at_load, [], [], exports.addresses_of(public + weak))

    addresses = exports.addresses
    entries = [
        export
        for export in public
        if not code.is_referred_to(addresses[export]) and image.is_code(addresses[export])
    ]
    internal = _without(public, entries) + weak
    # Where the file asks, the internal are presumed guarded whatever their names.
    labelled = _labelled(exports, entries if asks else entries + internal)
    roots = Roots(
        at_load,
        entries=exports.addresses_of(_without(entries, labelled)),
        internal=exports.addresses_of(_without(internal, labelled)),
        optional=exports.addresses_of(labelled),
    )
    # A file that leaves its dispatchers' kernels exported also has some that none of them uses.
    if sum(map(kernels.__contains__, roots.internal + roots.optional)) < MANY_EXPORTED_KERNELS:
        return roots
    return replace(
        roots,
        entries=_without(roots.entries, kernels),
        internal=roots.internal + _among(roots.entries, kernels),
    )


def _runtime_root(name: str) -> Root:
    if name == _JNI_ENTRY:
        return Root.JNI
    return Root.MODULE_SLOTS if name.startswith(_SLOTS_ENTRY) else Root.MODULE


def _labelled(exports: Exports, among: list[int]) -> list[int]:
    return list(compress(among, map(is_labelled, exports.names_of(among))))


def _without(numbers: list[int], unwanted: Iterable[int]) -> list[int]:
    return list(filterfalse(set(unwanted).__contains__, numbers))


def _among(numbers: list[int], wanted: Set[int]) -> list[int]:
    return list(filter(wanted.__contains__, numbers))


def only_imported(roots: Roots, exports: Exports, names: Set[str]) -> Roots:
    """The roots of a packaged file, less the exports that none of its users imports."""
    all_names = exports.names_of(range(len(exports.addresses)))
    imported = set(compress(exports.addresses, map(names.__contains__, all_names)))
    return Roots(
        roots.at_load,
        _among(roots.entries, imported),
        _among(roots.internal, imported),
        _among(roots.optional, imported),
    )


def only_entered_by(roots: Roots, exports: Exports, entries: Collection[str]) -> Roots:
    """The roots of a file with several modules, if only one of them is imported."""
    named = list(exports.named(exports.with_prefixes(MODULE_ENTRIES)))
    own = {address for address, name in named if name in entries}
    others = {address for address, _ in named} - own
    return replace(roots, at_load=[root for root in roots.at_load if root[1] not in others])


def optional_parts(exports: Exports, questions: Set[int], culprits: Set[int]) -> set[int]:
    """An export like `gcm_is_available` that says no tells callers to leave `gcm_*` alone.

    Its part of the interface is the exports whose names have the most leading words in common
    with its own. `questions` are the functions that say no because of what the CPU lacks. There
    are no parts unless one may have some of `culprits`, the exports that reach a use.
    """
    first_words = _first_words(exports, questions)
    if not first_words or first_words.isdisjoint(_first_words(exports, culprits)):
        return set()
    # A large library has too many exports to split them all into words.
    beginnings = "|".join(map(re.escape, sorted(first_words)))
    candidates = [
        (address, _stems(name.lstrip("_")))
        for address, name in exports.named(exports.starting_with(f"(?i)_*(?:{beginnings})"))
    ]
    sharing = Counter(stem for _, stems in candidates for stem in stems)
    optional_stems = set()
    for address, stems in candidates:
        if address in questions:
            shared = [stem for stem in stems if sharing[stem] > 1]
            if shared:
                optional_stems.add(max(shared, key=len))
    return {address for address, stems in candidates if optional_stems.intersection(stems)}


def _first_words(exports: Exports, addresses: Set[int]) -> set[str]:
    return {words(name.lstrip("_"))[0] for name in exports.names_of(exports.at(addresses))}


def with_optional(roots: Roots, addresses: Set[int]) -> Roots:
    """The roots, with the entry points at these addresses as optional ones."""
    return replace(
        roots,
        entries=_without(roots.entries, addresses),
        optional=roots.optional + _among(roots.entries, addresses),
    )


def _stems(name: str) -> list[tuple[str, ...]]:
    """`gcm_is_available` gives ("gcm",) and ("gcm", "is")."""
    parts = words(name)
    return [parts[:length] for length in range(1, len(parts))]


def program_roots(
    image: Image, code: Code, size_of: Callable[[int], int]
) -> list[tuple[Root, int]]:
    entry = image.program_entry()
    named_by_entry = code.functions_taken(entry)
    # A static C library calls `main` by ways too long to follow; the entry point names it.
    addresses = [entry] if image.imports else [entry, *named_by_entry]
    roots = [(Root.PROGRAM, address) for address in addresses]
    # So does a language's runtime, as Rust's, with the function that a generated `main` hands it.
    for main in named_by_entry:
        handed = code.functions_taken(main)
        if len(handed) == 1 and size_of(main) <= MAX_LAUNCHER_BYTES:
            roots.append((Root.HANDED_MAIN, handed[0]))
    return roots
