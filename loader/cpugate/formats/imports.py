"""What an ELF file takes from the libraries that it links, and how others bear on its audit."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.formats.library import ELF, EXECUTABLE, LIBRARY, Reply
from cpugate.formats.tables import name_in, offsets_of

if TYPE_CHECKING:
    from cpugate.formats.elf_file import ElfFile

# How the exports start that Python or Node calls to import a module.
MODULE_ENTRIES = ("PyInit_", "PyModExport_", "napi_register_module_v")
_LOOK_UPS = ("dlsym", "dlvsym")
# Of SHF_WRITE, SHF_ALLOC and SHF_EXECINSTR, a section of constants has only the second.
_KINDS_OF_ACCESS = 0b111
_SHF_ALLOC = 0b010
_CHUNK_BYTES = 8 << 20
_LONGEST_NAME = 256
_NAME = re.compile(rb"\b([A-Za-z_]\w{2,255})\0")


Replies = tuple[tuple[str, Reply], ...]  # each after its `Reach.cpu`


class Imports(NamedTuple):
    own_name: str = ""  # under which others link it; empty for a plugin, which is opened as well
    needed: tuple[str, ...] = ()
    symbols: frozenset[str] | None = None  # None if they are not known
    looked_up: frozenset[str] = frozenset()  # the names that it may pass to dlsym
    is_module: bool = False

    def among(self, replies: Replies) -> Replies:
        """Those that this file may ask for."""
        if self.symbols is None:
            return replies
        return tuple((cpu, reply) for cpu, reply in replies if reply[0] in self.symbols)


class Surroundings(NamedTuple):
    """What other files contribute to one file's audit."""

    imported: frozenset[str] | None = None  # the only exports that anyone calls; None for any
    replies: Replies = ()  # of the libraries that it links
    module_entries: tuple[str, ...] = ()  # the only ones that a runtime calls; empty for all

    def replies_on(self, cpu: str) -> tuple[Reply, ...]:
        return tuple(reply for name, reply in self.replies if name == cpu)


ALONE = Surroundings()


def read_imports(path: str) -> Imports:
    from cpugate.formats.elf_file import ElfFile
    from cpugate.formats.elf_symbols import DynamicSymbols
    from cpugate.formats.read import read_file

    slices = read_file(path)
    if not slices or slices[0].format != ELF or slices[0].kind not in (LIBRARY, EXECUTABLE):
        return Imports()
    library = slices[0]
    own_name = "" if library.stamp.plugin_abi else library.linkage.own_name
    looked_up = frozenset[str]()
    is_module = False
    try:
        with open_regular(path) as file:
            elf = ElfFile(Region.of(file))
            table = DynamicSymbols(elf)
            symbols = frozenset(map(table.short_name, table.undefined().values()))
            is_module = not symbols.issuperset(_module_entries_in(table.read_names()))
            if not symbols.isdisjoint(_LOOK_UPS):
                looked_up = _names_among_constants(elf)
    except Exception:  # the file's audit reports the damage
        symbols = None
    return Imports(own_name, library.linkage.needed, symbols, looked_up, is_module)


def _module_entries_in(names: bytes) -> list[str]:
    return [name_in(names, offset) for offset in offsets_of(MODULE_ENTRIES, names)]


def _names_among_constants(elf: ElfFile) -> frozenset[str]:
    strings: set[bytes] = set()
    for section in elf.sections_of("SHT_PROGBITS"):
        if section.sh_flags & _KINDS_OF_ACCESS == _SHF_ALLOC:
            constants = elf.within_file(section.sh_offset, section.sh_size)
            for start in range(0, constants.size, _CHUNK_BYTES):
                chunk = constants.peek(start, _CHUNK_BYTES + _LONGEST_NAME)
                strings.update(_NAME.findall(chunk))
    return frozenset(map(bytes.decode, strings))
