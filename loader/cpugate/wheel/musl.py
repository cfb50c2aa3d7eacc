"""What musl defines. It has no symbol versions, so a file's imports don't tell."""

from __future__ import annotations

from functools import cache
from glob import glob

from cpugate.formats.exports import read_symbols
from cpugate.formats.library import ELF


@cache
def musls_symbols() -> frozenset[str]:
    """Those of this machine's copy, for whichever architecture. Empty if it has none."""
    names: set[str] = set()
    for path in glob("/lib/ld-musl-*.so.1"):
        names.update(export.name for export in read_symbols(path, ELF).exports)
    return frozenset(names)
