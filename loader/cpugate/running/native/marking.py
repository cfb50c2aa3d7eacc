"""Put marks into a process's private copy of its code, and take them out again."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

from cpugate.running.native._finder import replace_bytes
from cpugate.running.native.sites import Sites
from cpugate.running.process import Mapping, Process

# Memory is changed a window at a time. A larger one would copy more pages that have no site.
_WINDOW_BYTES = 1 << 15


@dataclass(frozen=True)
class MarkedCode:
    """One executable mapping of a file."""

    process: Process
    mapping: Mapping
    sites: Sites

    def address_of(self, index: int) -> int:
        return self.address_at(self.sites.offsets[index])

    def address_at(self, offset: int) -> int:
        return self.mapping.start - self.mapping.offset + offset

    def mark(self, indices: range | None = None) -> None:
        """By default, all."""
        self._replace(indices or self._indices(), self.sites.originals, self.sites.marks)

    def unmark(self, indices: range | None = None) -> None:
        """By default, all."""
        self._replace(indices or self._indices(), self.sites.marks, self.sites.originals)

    def unmarked_bytes(self, address: int, size: int) -> bytes:
        code = bytearray(self.process.read(address, size))
        start = self.mapping.offset_of(address)
        indices = self.sites.indices_within(range(start, start + size))
        part = slice(indices.start, indices.stop)
        sites = self.sites
        replace_bytes(code, start, sites.offsets[part], sites.marks[part], sites.originals[part])
        return bytes(code)

    def _indices(self) -> range:
        mapping = self.mapping
        return self.sites.indices_within(range(mapping.offset, mapping.offset_of(mapping.end)))

    def _replace(self, indices: range, old: bytes, new: bytes) -> None:
        offsets = self.sites.offsets
        first = indices.start
        while first < indices.stop:
            start = offsets[first]
            stop = bisect_left(offsets, start + _WINDOW_BYTES, first, indices.stop)
            address = self.address_of(first)
            window = bytearray(self.process.read(address, offsets[stop - 1] + 1 - start))
            replace_bytes(window, start, offsets[first:stop], old[first:stop], new[first:stop])
            self.process.write(address, window)
            first = stop
