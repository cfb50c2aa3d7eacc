"""Mark the code that processes map, and keep account of what could not be marked."""

from __future__ import annotations

import os

from cpugate._files import cause
from cpugate._text import some_of
from cpugate.errors import FileError
from cpugate.running.native.marking import MarkedCode
from cpugate.running.native.site_cache import SiteCache
from cpugate.running.native.sites import Sites
from cpugate.running.process import Mapping, Process

_MOST_NAMED = 5
_KERNELS_CODE = ("[vdso]", "[vsyscall]", "[uprobes]")


class Coverage:
    def __init__(self, cache: SiteCache) -> None:
        self._cache = cache
        # By path. A file may be replaced while a process has it mapped, so the inode counts too.
        self._sites: dict[tuple[str, int], Sites] = {}
        self._gaps: dict[str, None] = {}  # an ordered set

    def cover(self, process: Process, mapping: Mapping, source: str = "") -> None:
        """`source` leads to the mapped file. By default it is found by its path."""
        if not mapping.is_executable or mapping.name in _KERNELS_CODE:
            return
        sites = None
        # A write to a shared mapping would change the file.
        if mapping.name.startswith("/") and not mapping.is_shared:
            try:
                sites = self._sites_of(process, mapping, source)
            except (FileError, OSError) as error:
                self.note_gap(f"{os.path.basename(mapping.path)} ({cause(error)})")
                return
        if sites is None:
            self.note_generated_code(process)
            return
        if sites.doubtful_bytes:
            name = os.path.basename(mapping.path)
            self.note_gap(f"{sites.doubtful_bytes} bytes of {name} that may be code or data")
        MarkedCode(process, mapping, sites).mark()

    def code_at(self, process: Process, address: int) -> MarkedCode | None:
        mapping = process.mapping_at(address)
        return self._marked(process, mapping) if mapping else None

    def all_of_file(self, code: MarkedCode) -> list[MarkedCode]:
        """Its executable mappings in that process, since a change of rights may split one."""
        found = (self._marked(code.process, mapping) for mapping in code.process.mappings())
        return [other for other in found if other and other.sites is code.sites]

    def note_generated_code(self, process: Process) -> None:
        program = os.path.basename(os.readlink(process.file("exe")))
        self.note_gap(f"code that {program} generated")

    def note_gap(self, what: str) -> None:
        self._gaps[what] = None

    def warning(self) -> str:
        """Empty if all code was checked."""
        if not self._gaps:
            return ""
        gaps = some_of(list(self._gaps), _MOST_NAMED)
        return f"not checked: {gaps}. To cover that too, add --emulate"

    def _marked(self, process: Process, mapping: Mapping) -> MarkedCode | None:
        sites = self._sites.get((mapping.path, mapping.inode))
        return MarkedCode(process, mapping, sites) if sites and mapping.is_executable else None

    def _sites_of(self, process: Process, mapping: Mapping, source: str) -> Sites | None:
        key = (mapping.path, mapping.inode)
        if not source and mapping.is_deleted:
            return self._sites.get(key)
        source = source or f"{process.file('root')}{mapping.path}"
        sites = self._cache.sites_of(source, mapping.path)
        if sites:
            self._sites[key] = sites
        return sites
