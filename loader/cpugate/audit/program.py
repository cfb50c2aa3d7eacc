"""A binary's code, read in full by the engine."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from cpugate.audit._engine import Code
from cpugate.audit.image import Image
from cpugate.audit.imports import import_kinds
from cpugate.audit.roots import Roots, find_roots
from cpugate.audit.traits import PROBE, Decoder
from cpugate.errors import FileError
from cpugate.formats.library import EXECUTABLE, PE, Library

# Ways to learn of the CPU that the engine does not follow.
_SYSTEM_FILES = (b"/proc/cpuinfo", b"/proc/self/auxv")
# With so much code for each function that can be found, the file may be packed.
OPAQUE_BYTES = 1 << 20


def table(numbers: Iterable[int]) -> bytes:
    return (numbers if isinstance(numbers, array) else array("Q", numbers)).tobytes()


class Program:
    def __init__(self, image: Image, decoder: Decoder, library: Library) -> None:
        self.image, self.decoder, self.library = image, decoder, library
        self._contents = tuple(image.table(each.offset, each.size) for each in image.segments)
        entries = [image.program_entry(), *(each.address for each in image.exports)]
        self._initialisers = image.initialisers()
        self.code = Code(
            base=image.base,
            segments=table(
                n for s in image.segments for n in (s.address, s.memory_size, s.is_writable)
            ),
            contents=self._contents,
            code=table(number for part in image.code for number in (part.start, part.stop)),
            functions=table(image.functions()),
            pointers=table(image.pointers),
            imports=import_kinds(image.imports, library.linkage.needed),
            entries=table(entries + self._initialisers),
            boundaries=table(image.boundaries() + entries),
            encodings=table(decoder.encodings),
            describe=decoder.describe,
            is_arm=library.arch == "aarch64",
            is_windows=library.format == PE,
            is_fixed=image.is_fixed,
        )
        rows, halves = (array("Q", each) for each in self.code.functions())
        sets = [low | high << 64 for low, high in zip(halves[::2], halves[1::2], strict=True)]
        # With what only looks like code: a path may yet show that it is.
        self.may_use = frozenset().union(*map(decoder.bits.features, sets))
        # Of each function, in the order of their addresses.
        self.starts, self.sizes = rows[::3], rows[1::3]
        self.traits = list(map(sets.__getitem__, rows[2::3]))
        if image.code_size > OPAQUE_BYTES * (len(self.starts) + 1):
            raise FileError("too few of its functions can be found")

    @cached_property
    def used(self) -> frozenset[str]:
        """The features that any function has an instruction of."""
        return frozenset().union(*map(self.decoder.bits.features, set(self.traits)))

    @cached_property
    def roots(self) -> Roots:
        is_executable = self.library.kind == EXECUTABLE
        started = [
            *self._initialisers,
            *[self.image.program_entry()] * (self.library.format == PE and not is_executable),
        ]
        beyond = self.decoder.bits.of_all(self.used - {"xsave"})
        kernels = {
            at for at, traits in zip(self.starts, self.traits, strict=True) if traits & beyond
        }
        probe = self.decoder.bits.of(PROBE)
        asks = any(traits & probe for traits in set(self.traits))
        return find_roots(self.image, self.code, started, kernels, is_executable, asks)

    @cached_property
    def has_hidden_checks(self) -> bool:
        # A static program reads the auxiliary vector from its stack.
        is_static = self.library.kind == EXECUTABLE and not self.image.imports
        return is_static or any(name in data for name in _SYSTEM_FILES for data in self._contents)

    def text(self, address: int) -> str:
        return self.decoder.text(self.image.read(address, 15), address)

    def first_use(self, function: int, feature: str) -> int:
        """Where the function at an address first needs `feature`."""
        bit, index = self.decoder.bits.of(feature), bisect_left(self.starts, function)
        found = self.code.instructions(function, sum(self.sizes[index : index + 1]))
        return next((at for at, low, high in found if (low | high << 64) & bit), function)
