"""Expand the files and folders given to `cpugate build` into a list of source files."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cpugate._files import cause
from cpugate.errors import ConfigError

C = (".c",)
CXX = (".cc", ".cpp", ".cxx", ".c++", ".C")
ASSEMBLY = (".S", ".s")
SUFFIXES = C + CXX + ASSEMBLY


def find_sources(paths: Sequence[str]) -> list[str]:
    """Each file, and the sources directly in each folder, once."""
    found: dict[str, str] = {}  # by real path
    for path in paths:
        sources = _in_folder(path) if os.path.isdir(path) else [_checked(path)]
        for source in sources:
            # A compiler would read "-x.c" as an option, and "@x.c" as a file of options.
            safe = os.path.join(os.curdir, source) if source[0] in "-@" else source
            found.setdefault(os.path.realpath(source), safe)
    return list(found.values())


def default_name(path: str) -> str:
    name = os.path.basename(os.path.abspath(path))
    return name if os.path.isdir(path) else os.path.splitext(name)[0]


def _in_folder(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise ConfigError(f"{folder}: {cause(error)}") from None
    sources = []
    for name in names:
        path = os.path.join(folder, name)
        if name.endswith(SUFFIXES) and not name.startswith(".") and os.path.isfile(path):
            sources.append(path)
    if not sources:
        raise ConfigError(f"{folder} holds no C or C++ source file; sub-folders are not searched")
    return sources


def _checked(path: str) -> str:
    if not os.path.isfile(path):
        raise ConfigError(f"{path}: no such file or folder")
    if not path.endswith(SUFFIXES):
        raise ConfigError(
            f"{path} is no source file ({' '.join(SUFFIXES)}); "
            "objects, libraries and flags go after --"
        )
    return path
