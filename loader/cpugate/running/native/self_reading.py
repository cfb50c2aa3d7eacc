"""Code that hashes itself must not see our marks, so they are gone for as long as it runs.

The search for sites names the functions that may do so, and the instructions that would read.
In a process with one thread, the CPU's own breakpoints watch those during each call. They hold for
one thread alone, so with several, the instructions get marks of their own, which serve once.
"""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass

from cpugate.running import ptrace
from cpugate.running.native import _finder
from cpugate.running.native.coverage import Coverage
from cpugate.running.native.marking import MarkedCode
from cpugate.running.native.registers import BY_NUMBER, RIP, RSP
from cpugate.running.native.sites import READER, CodeRead
from cpugate.running.process import Process

MAX_CALLS = 100  # of one function in one process. After that, things stay as that call left them.
_MAX_READS_ELSEWHERE = 1000  # in one call. An instruction may serve other data too.
_READS_OF_A_LOOP = 16  # at rising addresses. Fewer are those of a table or a header.
_LOOKAHEAD_BYTES = 512  # the other instructions of an unrolled loop read this far


@dataclass
class _Call:
    code: MarkedCode
    entry: range  # the index of the mark at the function's start
    return_address: int
    reads: dict[int, CodeRead]  # by the address of the instruction
    is_last: bool
    has_paused: bool = False
    reads_elsewhere: int = 0
    rising_reads: int = 0
    last_offset: int = -1


class SelfReading:
    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._calls: dict[int, _Call] = {}  # by thread
        self._counts: Counter[tuple[int, int]] = Counter()  # by a process and a function's address
        # By path, then by offset: each instruction that got a mark here, and the byte that it had.
        self._marked_reads: dict[str, dict[int, tuple[CodeRead, bytes]]] = {}

    def enter(self, code: MarkedCode, index: int) -> None:
        """The thread stands at the mark of a function that may read this code."""
        reads = code.sites.reads_of(code.sites.offsets[index])
        entry = range(index, index + 1)
        if code.process.thread_count > 1:
            for read in reads:
                self._mark_read(code, read)
            code.unmark(entry)
        else:
            code.unmark(entry)
            self._watch_call(code, entry, reads)

    def is_marked_read(self, code: MarkedCode, address: int) -> bool:
        return code.mapping.offset_of(address) in self._marked_reads.get(code.mapping.path, ())

    def at_marked_read(self, code: MarkedCode, registers: list[int]) -> None:
        marked = self._marked_reads[code.mapping.path]
        offset = code.mapping.offset_of(registers[RIP])
        read, _original = marked[offset]
        is_real = _offset_in_code(read, registers, code) is not None
        if is_real:  # for good, since we can't tell when the last thread is done
            self._take_marks_away(code)
        for other in marked if is_real else [offset]:
            address = code.address_at(other)
            if code.process.read(address, 1)[0] == READER:
                code.process.write(address, marked[other][1])

    def at_trap(self, process: Process) -> bool:
        """Whether this SIGTRAP is ours."""
        call = self._calls.get(process.thread)
        if call is None:
            return False
        registers = ptrace.registers(process.thread)
        if registers[RIP] == call.return_address:
            self._leave(call)
        elif registers[RIP] in call.reads:
            self._at_read(call, call.reads[registers[RIP]], registers)
        else:
            return False
        return True

    def forget(self, thread: int) -> None:
        self._calls.pop(thread, None)

    def _mark_read(self, code: MarkedCode, read: CodeRead) -> None:
        address = code.address_at(read.reader)
        marked = self._marked_reads.setdefault(code.mapping.path, {})
        marked.setdefault(read.reader, (read, code.unmarked_bytes(address, 1)))
        code.process.write(address, bytes([READER]))

    def _watch_call(self, code: MarkedCode, entry: range, reads: list[CodeRead]) -> None:
        process = code.process
        function = (process.pid, code.address_of(entry.start))
        self._counts[function] += 1
        call = _Call(
            code,
            entry,
            return_address=process.number(ptrace.registers(process.thread)[RSP]),
            reads={code.address_at(read.reader): read for read in reads},
            is_last=self._counts[function] >= MAX_CALLS,
        )
        outer = self._calls.get(process.thread)
        if outer and outer.has_paused:  # its breakpoint is the one that counts
            self._take_marks_away(code)
            return
        self._calls[process.thread] = call
        if len(call.reads) < ptrace.MAX_BREAKPOINTS:
            ptrace.set_breakpoints(process.thread, [call.return_address, *call.reads])
        else:  # too many to watch
            self._pause(call)

    def _at_read(self, call: _Call, read: CodeRead, registers: list[int]) -> None:
        offset = _offset_in_code(read, registers, call.code, call.last_offset >= 0)
        if offset is None or offset <= call.last_offset:
            call.reads_elsewhere += 1
            if call.reads_elsewhere >= _MAX_READS_ELSEWHERE:
                ptrace.set_breakpoints(call.code.process.thread, [call.return_address])
            return
        call.rising_reads += 1
        call.last_offset = offset
        ahead = call.code.sites.indices_within(range(offset, offset + _LOOKAHEAD_BYTES))
        sees_a_mark = bool(ahead) and ahead != call.entry
        if (
            sees_a_mark
            or read.kind != _finder.READS_ITSELF
            or call.rising_reads >= _READS_OF_A_LOOP
        ):
            self._pause(call)

    def _pause(self, call: _Call) -> None:
        self._take_marks_away(call.code)
        call.has_paused = True
        ptrace.set_breakpoints(call.code.process.thread, [call.return_address])

    def _take_marks_away(self, code: MarkedCode) -> None:
        name = os.path.basename(code.mapping.path)
        self._coverage.note_gap(f"{name} once it read its own code")
        for part in self._coverage.all_of_file(code):
            part.unmark()

    def _leave(self, call: _Call) -> None:
        process = call.code.process
        ptrace.set_breakpoints(process.thread, [])
        del self._calls[process.thread]
        if call.is_last:
            return
        if not call.has_paused:
            call.code.mark(call.entry)
            return
        for part in self._coverage.all_of_file(call.code):
            part.mark()


def _offset_in_code(
    read: CodeRead, registers: list[int], code: MarkedCode, has_begun: bool = False
) -> int | None:
    """Where in the file it is about to read. None if that is neither code nor on the way to it."""
    mapping = code.mapping
    if read.kind == _finder.READS_TABLE_OF_CODE:
        return mapping.offset
    address = read.displacement
    if read.base_register >= 0:
        address += registers[BY_NUMBER[read.base_register]]
    if read.index_register >= 0:
        address += registers[BY_NUMBER[read.index_register]] * read.scale
    offset = mapping.offset_of(address % (1 << 64))
    # A hash of the whole file begins with its header.
    lowest = 0 if offset == 0 or has_begun else mapping.offset
    return offset if lowest <= offset < mapping.offset_of(mapping.end) else None
