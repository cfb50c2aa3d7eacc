"""Find the compilers that a project's build would use, and all the names that lead to them."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress

from cpugate.build.commands import cc_beside, cxx_beside
from cpugate.build.compiler import find_command, program_words, split

CACHES = ("ccache", "sccache")
_GNU_FORTRAN = ("gfortran", "f77", "f95")
# Makefiles and scripts use such names without looking at CC: `cc`, `x86_64-linux-gnu-gcc-12`.
_COMPILER_NAME = re.compile(r"(.+-)?(cc|gcc|clang|(c|g|clang)\+\+|gfortran|f77|f95)(-[0-9.]+)?")


def find_cc(pythons_cc: str) -> list[str]:
    """$CC; else the C compiler beside $CXX; else Python's, if it is installed; else the usual."""
    cc = os.environ.get("CC", "").strip()
    if cc:
        return find_command(cc)
    cxx = os.environ.get("CXX", "").strip()
    if cxx:  # both must be of one make, since they get the same flags
        return cc_beside(program_words(find_command(cxx)))
    words = split(pythons_cc, "Python's CC")
    if words and shutil.which(words[0]):
        return find_command(words[0])
    return find_command(None)


def find_cxx(cc: list[str]) -> list[str]:
    cxx = os.environ.get("CXX", "").strip()
    return find_command(cxx) if cxx else list(cxx_beside(cc))


def find_fortran(cc: list[str]) -> list[str]:
    """$FC; else the gfortran beside `cc`; else the usual one. Empty if there is no gfortran."""
    fc = os.environ.get("FC", "").strip()
    if fc:
        command = find_command(fc)
        # Other makes refuse some of the C compiler's flags.
        is_gnu = any(name in os.path.basename(word) for word in command for name in _GNU_FORTRAN)
        return command if is_gnu else []
    beside = re.sub(r"gcc(?=(-[0-9.]+)?$)", "gfortran", program_words(cc)[-1])
    for program in (beside, "gfortran"):
        if "gfortran" in os.path.basename(program) and shutil.which(program):
            return [program]
    return []


def other_names_of(compiler: str, search_path: str) -> dict[str, str]:
    """The names on the search path that lead to this compiler, each with its path."""
    own_file = _real_file(compiler, search_path)
    names: set[str] = set()
    for folder in search_path.split(os.pathsep):
        with suppress(OSError):
            names.update(filter(_COMPILER_NAME.fullmatch, os.listdir(folder)))
    paths = {}
    for name in sorted(names):
        path = shutil.which(name, path=search_path)
        if path and own_file and _real_file(name, search_path) == own_file:
            paths[name] = path
    return paths


def _real_file(program: str, search_path: str) -> tuple[int, int] | None:
    """The device and inode of what `program` runs, past a cache's links of the same name."""
    for folder in search_path.split(os.pathsep):
        path = shutil.which(program, path=folder)
        if path and os.path.basename(os.path.realpath(path)) not in CACHES:
            status = os.stat(path)
            return status.st_dev, status.st_ino
    return None
