"""What makes a traced command see a CPU. This base class leaves it the real one."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import TYPE_CHECKING, NamedTuple

from cpugate.running.process import Process

if TYPE_CHECKING:
    from cpugate.advice.machine import Machine
    from cpugate.running.seccomp import Row

# Work that takes several stops of one thread. Each `yield` lets it run to its next entry to a
# system call, or its next return from one.
Routine = Generator[None, None, None]


class CrashSite(NamedTuple):
    program: str
    argv0: str
    address: int | None  # of the instruction; None if the signal was sent


class StandIn:
    def seccomp_filter(self) -> list[Row]:
        """With a filter, the command can't go on without its tracer."""
        return []

    def start(self) -> None:
        """Called in the tracer's own process."""

    def at_event(self, process: Process, event: int) -> Routine | None:
        """At a stop for one of ptrace's events, which a filter's stops are too."""
        return None

    def at_signal(self, process: Process, number: int) -> Routine | None:
        """A routine takes the signal's place, so that the program never sees it."""
        return None

    def at_end(self, thread: int) -> None:
        """A thread is gone."""

    def before_report(self) -> None:
        """The command has ended."""

    def hides_faults(self, process: Process) -> bool:
        """Whether the process's own signals say nothing of the program that it runs."""
        return False

    def killed_itself(self, process: Process) -> bool:
        """At a filter's stop: whether the process is passing on its program's fatal signal."""
        return False

    def crash_site(self, process: Process, number: int, address: int | None) -> CrashSite:
        argv0 = process.command[0] if process.command else ""
        return CrashSite(os.readlink(process.file("exe")), argv0, address)

    def code_at(self, process: Process, address: int, size: int) -> bytes:
        """As the program itself has it."""
        return process.read(address, size)

    def machine(self, process: Process) -> Machine:
        from cpugate.advice.machine import this_machine

        return this_machine()
