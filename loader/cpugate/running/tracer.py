"""Watch a command and all that it starts.

They stop at signals, starts and exits, and at the system calls that a stand-in asks for.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

from cpugate._files import cause
from cpugate.running import ptrace
from cpugate.running.process import Process
from cpugate.running.report import Report
from cpugate.running.stand_in import Routine, StandIn

# On ARM and POWER, a deliberate trap raises SIGTRAP.
_WATCHED = (signal.SIGILL, signal.SIGTRAP)
_FAULTS = (*_WATCHED, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_SYSTEM_CALL_STOP = signal.SIGTRAP | 0x80
_FIRST_PROCESS = 1  # of a container


@dataclass(frozen=True)
class _Fault:
    thread: int
    address: int | None  # None if the signal was sent


class Tracer:
    def __init__(self, command: int, report: Report, stand_in: StandIn) -> None:
        self.command = command
        self.report = report
        self.stand_in = stand_in
        self.is_needed = bool(stand_in.seccomp_filter())  # by every process, for its whole life
        self._processes: dict[int, Process] = {}  # by thread
        self._faults: dict[int, _Fault] = {}  # the latest of each process
        self._routines: dict[int, Routine] = {}  # by thread
        self._at_finish: Callable[[], None] = lambda: None

    def run(self, at_finish: Callable[[], None]) -> None:
        """`at_finish` is called once the report is complete."""
        self._at_finish = at_finish
        self.stand_in.start()
        while self.command or self.is_needed:
            try:
                # Only look, since the command's parent learns of its end when we collect it.
                event = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | ptrace.ALL_THREADS)
            except ChildProcessError:
                return
            assert event is not None
            if event.si_pid == self.command and event.si_code == os.CLD_EXITED:
                self._finish(event.si_status)
            elif event.si_pid == self.command and event.si_code in (os.CLD_KILLED, os.CLD_DUMPED):
                self._finish(-event.si_status)
            thread, status = os.waitpid(event.si_pid, ptrace.ALL_THREADS | os.WNOHANG)
            if thread and os.WIFSTOPPED(status):
                try:
                    self._at_stop(thread, status >> 16, os.WSTOPSIG(status))
                except ProcessLookupError:
                    pass  # it was killed meanwhile
            elif thread:
                self._forget(thread)

    def _finish(self, status: int) -> None:
        self.stand_in.before_report()
        self.report.finish(status)
        self.command = 0
        self._at_finish()

    def _forget(self, thread: int) -> None:
        self._processes.pop(thread, None)
        self._faults.pop(thread, None)
        self._routines.pop(thread, None)
        self.stand_in.at_end(thread)

    def _at_stop(self, thread: int, event: int, number: int) -> None:
        if event == ptrace.EVENT_STOP and number in _STOPPING:
            ptrace.resume(ptrace.LISTEN, thread)
            return
        if event == ptrace.EVENT_EXEC:
            # Any thread may call exec. It then takes the first one's id, and the others are gone.
            self._processes.pop(ptrace.event_message(thread), None)
            self._routines.pop(thread, None)
        if event == ptrace.EVENT_EXEC or thread not in self._processes:
            self._processes[thread] = Process(thread)
        process = self._processes[thread]
        passed_signal = 0 if event or number == _SYSTEM_CALL_STOP else number
        try:
            if event:
                self._at_event(process, event)
            elif number == _SYSTEM_CALL_STOP:
                self._advance(thread)
            elif routine := self.stand_in.at_signal(process, number):
                passed_signal = 0
                self._start(thread, routine)
            elif number in _FAULTS:
                self._note_fault(process, number)
                if self._is_unkillable(process, number):
                    self._explain(process, number)
                    self._finish(-number)
                    ptrace.resume(ptrace.DETACH, thread)
                    return
        except ProcessLookupError:
            raise
        except Exception as error:  # whatever goes wrong here, the command must go on
            self._routines.pop(thread, None)
            self._admit(error, process, event)
        request = ptrace.TO_SYSTEM_CALL if thread in self._routines else ptrace.CONTINUE
        ptrace.resume(request, thread, passed_signal)

    def _admit(self, error: Exception, process: Process, event: int) -> None:
        thread = process.thread
        if event == ptrace.EVENT_EXIT:
            self.report.warn(f"process {thread} died, and we can't tell why: {cause(error)}")
        elif self.is_needed:
            ptrace.registers(thread)  # which raises if it failed only because the thread was killed
            name = process.file("comm").read_text(errors="replace").strip()
            self.report.warn(f"{name} may not have run as the target: {cause(error)}")

    def _at_event(self, process: Process, event: int) -> None:
        thread = process.thread
        if event == ptrace.EVENT_EXIT:
            self._routines.pop(thread, None)
            if self._faults:
                self._explain(process, ptrace.event_message(thread) & 0x7F)
        elif thread in self._routines:
            pass  # a call that the routine itself has made, or is waiting for
        elif event == ptrace.EVENT_SECCOMP and self.stand_in.killed_itself(process):
            self._faults[process.pid] = _Fault(thread, None)
        elif routine := self.stand_in.at_event(process, event):
            self._start(thread, routine)

    def _start(self, thread: int, routine: Routine) -> None:
        self._routines[thread] = routine
        self._advance(thread)

    def _advance(self, thread: int) -> None:
        try:
            next(self._routines[thread])
        except StopIteration:
            del self._routines[thread]

    def _note_fault(self, process: Process, number: int) -> None:
        if number not in _WATCHED or self.stand_in.hides_faults(process):
            return
        info = ptrace.signal_info(process.thread)
        earlier = self._faults.get(process.pid)
        if info.is_fault:
            self._faults[process.pid] = _Fault(process.thread, info.address)
        elif not (earlier and info.sender == process.pid and _is_handling(earlier)):
            self._faults[process.pid] = _Fault(process.thread, None)

    def _is_unkillable(self, process: Process, number: int) -> bool:
        """A container's first process survives its own fault while it is traced, and loops."""
        if self.command != _FIRST_PROCESS or process.pid != _FIRST_PROCESS:
            return False
        return ptrace.signal_info(process.thread).is_fault and not process.catches(number)

    def _explain(self, process: Process, number: int) -> None:
        if number not in _WATCHED or process.pid not in self._faults:
            return
        from cpugate.running.crash import examine  # slow to import, and most runs have no crash

        fault = self._faults.pop(process.pid)
        # The first thread to exit may be another, but the one that faulted is still there.
        process = Process(fault.thread)
        site = self.stand_in.crash_site(process, number, fault.address)
        if number == signal.SIGTRAP and not site.address:
            return  # a breakpoint, or a signal that was sent
        crash = examine(process, site, number, self.stand_in)
        if number == signal.SIGILL or (crash.instruction and crash.instruction.is_trap):
            self.report.add_crash(crash, self.stand_in.machine(process))


def _is_handling(fault: _Fault) -> bool:
    return fault.address is not None and Process(fault.thread).is_handling_fault_at(fault.address)
