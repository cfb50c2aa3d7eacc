"""The instructions that the target lacks, and that a run has reached."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.running.native.marking import MarkedCode
from cpugate.running.native.sites import LACKING
from cpugate.running.process import Process
from cpugate.running.stand_in import StandIn

if TYPE_CHECKING:
    from cpugate.running.crash import Crash

_LONGEST_INSTRUCTION = 15


class Findings:
    """For `--keep-going`: the first use of each feature in each function."""

    def __init__(self, target: Target, stand_in: StandIn) -> None:
        self.crashes: list[Crash] = []
        self._target = target
        self._stand_in = stand_in
        self._found: dict[tuple[str, int], set[str]] = {}  # by a file and a function's offset
        self._probes: dict[int, tuple[int, Crash]] = {}  # the latest of each thread

    def add(self, code: MarkedCode, index: int, missing: frozenset[str]) -> None:
        """Let the instruction run, and the others of its function that would tell nothing new."""
        from cpugate.running.crash import examine

        function = code.sites.function_at(code.sites.offsets[index])
        found = self._found.setdefault((code.mapping.path, function.start), set())
        if not missing <= found:
            found |= missing
            site = self._stand_in.crash_site(code.process, signal.SIGILL, code.address_of(index))
            self.crashes.append(examine(code.process, site, signal.SIGILL, self._stand_in))
        code.unmark(range(index, index + 1))
        self._unmark_repeats(code, function, found)

    def add_probe(self, code: MarkedCode, index: int) -> None:
        """The instruction goes to a handler of its own file, which may only be there to exit."""
        from cpugate.running.crash import examine

        address = code.address_of(index)
        site = self._stand_in.crash_site(code.process, signal.SIGILL, address)
        crash = examine(code.process, site, signal.SIGILL, self._stand_in)
        crash.notes.append("The program's own handler of SIGILL ended it here.")
        self._probes[code.process.thread] = (address, crash)

    def at_exit(self, process: Process) -> None:
        if process.thread in self._probes:
            address, crash = self._probes.pop(process.thread)
            if process.is_handling_fault_at(address):
                self.crashes.append(crash)

    def _unmark_repeats(self, code: MarkedCode, function: range, found: set[str]) -> None:
        mapped = range(code.mapping.offset, code.mapping.offset_of(code.mapping.end))
        function = range(max(function.start, mapped.start), min(function.stop, mapped.stop))
        indices = code.sites.indices_within(function)
        start = code.address_of(indices[0])
        size = code.address_of(indices[-1]) + _LONGEST_INSTRUCTION - start
        original = code.unmarked_bytes(start, size)
        window = bytearray(code.process.read(start, size))
        for index in indices:
            at = code.address_of(index) - start
            if window[at] != LACKING:
                continue
            missing = missing_from(original[at : at + _LONGEST_INSTRUCTION], self._target)
            if missing <= found:
                window[at] = original[at]
        code.process.write(start, window[: code.address_of(indices[-1]) + 1 - start])


def missing_from(code: bytes, target: Target) -> frozenset[str]:
    """What the first instruction of `code` needs, and the target lacks."""
    import iced_x86

    from cpugate.cpu.x86_instructions import features_of

    return features_of(iced_x86.Decoder(64, code).decode()) - target.features


def unplaced(missing: frozenset[str], code: MarkedCode) -> str:
    """Words for a gap, if no target is known to have or to lack any of these features."""
    if not missing.isdisjoint(feature_table("x86").rows):
        return ""
    return f"the use of {', '.join(sorted(missing))} in {os.path.basename(code.mapping.path)}"
