"""A binary's code, read in full by the engine."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from itertools import compress

from cpugate.audit._engine import MAX_CODE_BYTES_PER_FUNCTION, Code
from cpugate.audit.columns import table
from cpugate.audit.image import Image
from cpugate.audit.imports import ASKING, FOREIGN, import_models, model_numbers
from cpugate.audit.roots import (
    Root,
    Roots,
    export_roots,
    only_entered_by,
    only_imported,
    program_roots,
)
from cpugate.audit.traits import PROBE, Decoder, joined
from cpugate.errors import FileError
from cpugate.formats.imports import ALONE, Surroundings
from cpugate.formats.library import EXECUTABLE, PE, Library

# Ways to learn of the CPU that the engine does not follow.
_SYSTEM_FILES = (b"/proc/cpuinfo", b"/proc/self/auxv")
_LONGEST_INSTRUCTION = 15


class Program:
    """`starts`, `sizes` and `traits` have an item for each function, in the order of addresses."""

    def __init__(
        self, image: Image, decoder: Decoder, library: Library, surroundings: Surroundings = ALONE
    ) -> None:
        if image.is_packed:
            raise FileError("it is packed with UPX, and only `upx -d` shows its code")
        self.imported = surroundings.imported
        self._module_entries = surroundings.module_entries
        self.image = image
        self.decoder = decoder
        self.library = library
        # A program may relocate itself, and then reads the loader's tables.
        self.segments = image.segments if library.kind == EXECUTABLE else image.segments_for_code()
        self.contents = tuple(image.table(part.offset, part.size) for part in self.segments)
        self._initialisers = image.initialisers()
        self._finalisers = image.finalisers()
        replying = {reply[0] for _, reply in surroundings.replies}
        self._models = import_models(image.imports, library, replying)
        self.replying_imports = {
            symbol.name: index
            for index, symbol in enumerate(image.imports)
            if symbol.name in replying
        }
        self.code = self._read_code()
        del image.pointers, image.functions  # the engine has its own copies, and they are large

        function_table, trait_table = self.code.functions()
        halves = array("Q", trait_table)
        self.trait_sets = list(map(joined, halves[::2], halves[1::2]))
        rows = array("Q", function_table)
        self.starts = rows[::3]
        self.sizes = rows[1::3]
        self.traits = list(map(self.trait_sets.__getitem__, rows[2::3]))
        # With what only looks like code: a path may yet show that it is.
        self.may_use = frozenset().union(*map(decoder.bits.features, self.trait_sets))
        if image.code_size > MAX_CODE_BYTES_PER_FUNCTION * (len(self.starts) + 1):
            raise FileError("too few of its functions can be found")

    def _read_code(self) -> Code:
        image = self.image
        segments: list[int] = []
        for segment in self.segments:
            segments += (segment.address, segment.memory_size, segment.is_writable)
        entries = table(image.exports.addresses) + table([image.program_entry()])
        return Code(
            architecture=self.library.arch,
            is_windows=self.library.format == PE,
            is_fixed=image.is_fixed,
            base=image.base,
            segments=table(segments),
            contents=self.contents,
            code=table(address for part in image.code for address in (part.start, part.stop)),
            functions=table(image.functions),
            pointers=table(image.pointers),
            imports=model_numbers(self._models),
            entries=entries + table(self._initialisers),
            boundaries=table(image.boundaries()) + entries,
            encodings=table(self.decoder.encodings),
            prerequisites=table(self.decoder.bits.prerequisites),
            describe=self.decoder.describe,
        )

    @cached_property
    def used(self) -> frozenset[str]:
        """The features that any function has an instruction of."""
        return frozenset().union(*map(self.decoder.bits.features, set(self.traits)))

    @cached_property
    def roots(self) -> Roots:
        is_executable = self.library.kind == EXECUTABLE
        at_load = [(Root.INITIALISER, address) for address in self._initialisers]
        if is_executable:
            at_load += program_roots(self.image, self.code, self._size_of)
        elif self.library.format == PE:
            at_load.append((Root.INITIALISER, self.image.program_entry()))  # DllMain
        features = self.decoder.bits.of_all(self.used - {"xsave"})
        kernels = set(compress(self.starts, map(features.__and__, self.traits)))
        roots = export_roots(self.image, self.code, self.library, kernels, self._has_probe)
        if self.imported is not None:
            roots = only_imported(roots, self.image.exports, self.imported)
        if self._module_entries:
            roots = only_entered_by(roots, self.image.exports, self._module_entries)
        return replace(
            roots,
            at_load=[(kind, address) for kind, address in at_load + roots.at_load if address],
            entries=[*roots.entries, *filter(None, self._finalisers)],
            internal=roots.internal + self.image.thread_locals(),
        )

    @property
    def has_several_modules(self) -> bool:
        return sum(kind in (Root.MODULE, Root.MODULE_SLOTS) for kind, _ in self.roots.at_load) > 1

    @cached_property
    def _has_probe(self) -> bool:
        probe = self.decoder.bits.of(PROBE)
        return any(traits & probe for traits in set(self.traits))

    @cached_property
    def asks(self) -> bool:
        """Whether it has any way of its own to learn of the CPU."""
        return self._has_probe or not set(ASKING).isdisjoint(self._models) or self.has_hidden_checks

    @cached_property
    def may_reply(self) -> bool:
        """Whether other files may call it, and so ask the CPU through it."""
        is_called = any((self.roots.entries, self.roots.internal, self.roots.optional))
        return self.asks and is_called and self.library.kind != EXECUTABLE

    @cached_property
    def has_foreign_imports(self) -> bool:
        return FOREIGN in self._models

    @cached_property
    def has_hidden_checks(self) -> bool:
        # A static program reads the auxiliary vector from its stack.
        is_static = self.library.kind == EXECUTABLE and not self.image.imports
        return is_static or any(name in data for name in _SYSTEM_FILES for data in self.contents)

    def text(self, address: int) -> str:
        """The instruction at an address, in assembly language."""
        return self.decoder.text(self.image.read(address, _LONGEST_INSTRUCTION), address)

    def first_use(self, function: int, feature: str) -> int:
        """Where the function at an address first needs `feature`."""
        bit = self.decoder.bits.of(feature)
        for address, low, high in self.code.instructions(function, self._size_of(function)):
            if joined(low, high) & bit:
                return address
        return function

    def _size_of(self, function: int) -> int:
        index = bisect_left(self.starts, function)
        return self.sizes[index] if index < len(self.sizes) else 0
