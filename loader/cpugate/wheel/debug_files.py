"""Files of debugging symbols, which each build of a binary has its own of."""

from __future__ import annotations

import posixpath
import shutil
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.build.compiler import run
from cpugate.formats.elf_file import ElfFile
from cpugate.formats.library import ELF, Library

_SUFFIXES = (".pdb", ".debug", ".dbg", ".dwp", ".exp")
_LINK_SECTION = ".gnu_debuglink"
_OBJCOPIES = ("objcopy", "llvm-objcopy")


def holds_debug_symbols(name: str) -> bool:
    return name.endswith(_SUFFIXES) or ".dSYM/" in name


def debug_files_of(name: str, files: Mapping[str, Path]) -> list[str]:
    """Those that begin as the binary `name` does, beside it or in a `.debug` folder there."""
    folder, file = posixpath.split(name)
    stem = file.partition(".")[0]
    starts = (posixpath.join(folder, f"{stem}."), posixpath.join(folder, ".debug", f"{stem}."))
    return [other for other in files if holds_debug_symbols(other) and other.startswith(starts)]


def labelled(debug_file: str, name: str, label: str) -> str:
    """The name for that debug file of the binary `name`, in the build with this label."""
    folder, file = posixpath.split(name)
    stem = file.partition(".")[0]
    within = debug_file[len(folder) :]
    before, _, after = within.partition(f"{stem}.")
    return f"{folder}{before}{stem}.{label}.{after}"


def links_to(binary: Path, library: Library, debug_file: Path) -> bool:
    """Whether a debugger finds `debug_file` by a name in `binary`, which then has its checksum."""
    if library.format != ELF:
        return False
    with open_regular(str(binary)) as file:
        region = Region.of(file)
        elf = ElfFile(region)
        for section in elf.sections_of("SHT_PROGBITS"):
            names = elf.sections[elf.header.e_shstrndx].sh_offset
            if region.name_at(names + section.sh_name) == _LINK_SECTION:
                order = "<" if elf.byte_order == "little" else ">"
                checksum = struct.pack(f"{order}I", zlib.crc32(debug_file.read_bytes()))
                return region.read(section.sh_offset, section.sh_size).endswith(checksum)
    return False


def relink(binary: Path, debug_file: Path, output: Path) -> bool:
    """Copy `binary`, with its link changed to `debug_file`. False if no installed tool can."""
    options = [f"--remove-section={_LINK_SECTION}", f"--add-gnu-debuglink={debug_file}"]
    for program in filter(shutil.which, _OBJCOPIES):
        if run([program, *options, str(binary), str(output)]).returncode == 0:
            return True
    return False
