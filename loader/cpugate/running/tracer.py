"""Watch a command and all that it starts. They stop only at signals, starts and exits."""

from __future__ import annotations

import os
import signal
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cpugate._files import cause
from cpugate.running import guest_log, ptrace
from cpugate.running.emulation import Emulation, guest_base
from cpugate.running.process import Process

if TYPE_CHECKING:
    from cpugate.running.report import Report

# On ARM and POWER, a deliberate trap raises SIGTRAP.
_WATCHED = (signal.SIGILL, signal.SIGTRAP)
_FAULTS = (*_WATCHED, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_SYSTEM_CALL_STOP = signal.SIGTRAP | 0x80
_HANDLER_STACK_BYTES = 1 << 18
_TRIM_SECONDS = 2
_DONE = object()


@dataclass(frozen=True)
class _Fault:
    thread: int
    address: int | None  # None if the signal was sent


class Tracer:
    def __init__(self, command: int, report: Report, emulation: Emulation | None) -> None:
        self.command, self.report, self.emulation = command, report, emulation
        self.faults: dict[int, _Fault] = {}  # the latest of each process
        self.starting: dict[int, Iterator[None]] = {}  # emulators whose log is not yet redirected
        self.emulators: set[int] = set()

    def run(self) -> None:
        """Until the command ends. An emulated one's children need us for as long as they live."""
        if self.emulation:
            signal.signal(signal.SIGALRM, lambda *_: self._trim_logs())
            signal.setitimer(signal.ITIMER_REAL, _TRIM_SECONDS, _TRIM_SECONDS)
        flags = os.WEXITED | os.WNOWAIT | ptrace.ALL_THREADS
        while True:
            try:
                # Only look, since the command's parent learns of its end when we collect it.
                event = os.waitid(os.P_ALL, 0, flags)
            except ChildProcessError:
                return
            assert event is not None
            has_ended = event.si_code in (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED)
            if has_ended and event.si_pid == self.command:
                self._finish(
                    event.si_status if event.si_code == os.CLD_EXITED else -event.si_status
                )
                if not self.emulation:
                    return
            thread, status = os.waitpid(event.si_pid, ptrace.ALL_THREADS | os.WNOHANG)
            if thread and os.WIFSTOPPED(status):
                try:
                    self._at_stop(Process(thread), status >> 16, os.WSTOPSIG(status))
                except ProcessLookupError:
                    pass  # it was killed meanwhile
            elif thread:
                self.faults.pop(thread, None)
                self.starting.pop(thread, None)
                self.emulators.discard(thread)

    def _finish(self, status: int) -> None:
        self.report.finish(status)
        self.command = 0
        os.dup2(0, 2)  # whoever reads the command's stderr waits for us to close it too

    def _at_stop(self, process: Process, event: int, number: int) -> None:
        thread = process.thread
        if event == ptrace.EVENT_STOP and number in _STOPPING:
            ptrace.resume(ptrace.LISTEN, thread)
            return
        passed = 0 if event or number == _SYSTEM_CALL_STOP else number
        try:
            if passed in _FAULTS:
                self._at_fault(process, passed)
                if self._is_unkillable(process, passed):
                    self._explain(process, passed)
                    self._finish(-passed)
                    ptrace.resume(ptrace.DETACH, thread)
                    return
            elif event == ptrace.EVENT_EXIT and self.faults:
                self._explain(process, ptrace.exit_status(thread) & 0x7F)
            elif self.emulation:
                self._serve_emulation(self.emulation, process, event, number)
        except ProcessLookupError:
            raise
        except Exception as error:  # whatever goes wrong here, the command must go on
            if event == ptrace.EVENT_EXIT:
                self.report.warn(f"process {thread} died, and we can't tell why: {cause(error)}")
            elif event == ptrace.EVENT_SECCOMP:
                self.report.warn(f"a program could not be emulated: {cause(error)}")
        request = ptrace.TO_SYSTEM_CALL if thread in self.starting else ptrace.CONTINUE
        ptrace.resume(request, thread, passed)

    def _at_fault(self, process: Process, number: int) -> None:
        if number not in _WATCHED or (self.emulation and self.emulation.guest_of(process)):
            return
        info, earlier = ptrace.signal_info(process.thread), self.faults.get(process.pid)
        if info.code > 0:
            self.faults[process.pid] = _Fault(process.thread, info.address)
        elif not (earlier and info.sender == process.pid and _is_handling(earlier)):
            self.faults[process.pid] = _Fault(process.thread, None)

    def _is_unkillable(self, process: Process, number: int) -> bool:
        """A container's first process survives its own fault while it is traced, and loops."""
        is_first = self.command == 1 and process.pid == 1
        return (
            is_first and ptrace.signal_info(process.thread).code > 0 and not process.catches(number)
        )

    def _serve_emulation(
        self, emulation: Emulation, process: Process, event: int, stop: int
    ) -> None:
        thread = process.thread
        if event == ptrace.EVENT_SECCOMP:
            if emulation.convention.name_in(ptrace.registers(thread)) != "kill":
                emulation.at_exec(process)
            elif emulation.guest_of(process):
                self.faults[process.pid] = _Fault(thread, None)
        elif event == ptrace.EVENT_EXEC and emulation.guest_of(process):
            self.starting[thread] = guest_log.redirect(process, emulation.convention)
            self.emulators.add(thread)
            next(self.starting[thread])
        elif stop == _SYSTEM_CALL_STOP and next(self.starting[thread], _DONE) is _DONE:
            del self.starting[thread]
        elif event == ptrace.EVENT_STOP and thread == process.pid:
            self.emulators.add(thread)  # a fork, which keeps the log when its parent is gone

    def _explain(self, process: Process, number: int) -> None:
        if number not in _WATCHED or process.pid not in self.faults:
            return
        # Slow to import, and most runs have no crash.
        from cpugate.running.crash import examine
        from cpugate.running.machine import target_machine, this_machine

        fault = self.faults.pop(process.pid)
        # The first thread to exit may be another, but the one that faulted is still there.
        process, address = Process(fault.thread), fault.address
        guest = self.emulation and self.emulation.guest_of(process)
        if self.emulation and guest:
            program, argv0 = guest.program, guest.argv0
            address = guest_log.last_fault(process, number)
            process.guest_base = guest_base(process, guest)
            machine = target_machine(self.emulation.target)
        else:
            program, argv0 = os.readlink(process.file("exe")), "".join(process.command[:1])
            machine = this_machine()
        if number == signal.SIGTRAP and not address:
            return  # a breakpoint, or a signal that was sent
        crash = examine(process, program, argv0, number, address)
        if number == signal.SIGILL or (crash.instruction and crash.instruction.is_trap):
            self.report.add(crash, machine)

    def _trim_logs(self) -> None:
        for pid in self.emulators:
            try:
                guest_log.trim(Process(pid))
            except OSError:
                pass  # it has ended, or is no emulator any more


def _is_handling(fault: _Fault) -> bool:
    """Whether a fault's handler is still running: the kernel's record of it is on the stack."""
    if fault.address is None:
        return False
    process = Process(fault.thread)
    try:
        stack = process.read(process.stack_pointer, _HANDLER_STACK_BYTES)
    except (OSError, IndexError):
        return True  # the thread is running, so another raises the signal on its behalf
    return struct.pack("P", fault.address) in stack
