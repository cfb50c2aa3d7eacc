"""Each process's handlers of the two signals that we use.

If a thread faults while it blocks or ignores the signal, Linux removes the handler and unblocks
the signal before a tracer is told. A fault of ours must leave no such trace, so we put both back.
"""

from __future__ import annotations

import signal
import struct
from typing import NamedTuple

from cpugate.running import ptrace
from cpugate.running.native.injection import on_the_stack, system_call
from cpugate.running.process import Process, signal_bit
from cpugate.running.stand_in import Routine

USED_SIGNALS = (signal.SIGILL, signal.SIGSEGV)
_DEFAULT, _IGNORE = 0, 1
_ONE_SHOT = 0x80000000  # SA_RESETHAND
_LAYOUT = struct.Struct("4Q")
_MASK_BYTES = 8


class _Action(NamedTuple):
    """The kernel's `struct sigaction`."""

    handler: int = _DEFAULT
    flags: int = 0
    restorer: int = 0
    mask: int = 0


class Handlers:
    def __init__(self) -> None:
        self._actions: dict[int, dict[int, _Action]] = {}  # by process, then by signal

    def at_exec(self, process: Process) -> None:
        ignored = filter(process.ignores, USED_SIGNALS)
        self._actions[process.pid] = dict.fromkeys(ignored, _Action(_IGNORE))

    def knows(self, process: Process) -> bool:
        return process.pid in self._actions

    def at_birth(self, process: Process) -> Routine:
        """Ask the kernel what a child inherits: its parent may tell of it only after it has run."""
        actions = self._actions[process.pid] = {}
        for number in USED_SIGNALS:
            if not process.catches(number) and not process.ignores(number):
                continue
            with on_the_stack(process, bytes(_LAYOUT.size)) as address:
                yield from system_call(process, "rt_sigaction", number, 0, address, _MASK_BYTES)
                actions[number] = _action_at(process, address)

    def at_sigaction(self, process: Process, number: int, action_address: int) -> None:
        try:
            action = _action_at(process, action_address)
        except (OSError, struct.error):
            return  # the call only asks, or is going to fail
        self._actions.setdefault(process.pid, {})[number] = action

    def at_delivery(self, process: Process, number: int) -> None:
        """The program itself gets the signal."""
        action = self._action(process, number)
        if action.handler != _DEFAULT and (action.flags & _ONE_SHOT or not process.catches(number)):
            del self._actions[process.pid][number]

    def at_end(self, thread: int) -> None:
        self._actions.pop(thread, None)

    def probing_handler(self, process: Process) -> int | None:
        """The address of SIGILL's handler. None if it reports crashes, and so takes SIGSEGV too."""
        handler = self._action(process, signal.SIGILL).handler
        is_for_crashes = handler == self._action(process, signal.SIGSEGV).handler
        return None if handler in (_DEFAULT, _IGNORE) or is_for_crashes else handler

    def is_lost(self, process: Process, number: int) -> bool:
        return self._action(process, number).handler != _DEFAULT and not process.catches(number)

    def reinstall(self, process: Process, number: int) -> Routine:
        with on_the_stack(process, _LAYOUT.pack(*self._action(process, number))) as address:
            yield from system_call(process, "rt_sigaction", number, address, 0, _MASK_BYTES)

    def repair(self, process: Process, number: int) -> Routine:
        """After a fault that the program must not notice."""
        if not self.is_lost(process, number):
            return
        yield from self.reinstall(process, number)
        if self._action(process, number).handler != _IGNORE:  # so the signal was blocked
            mask = ptrace.signal_mask(process.thread)
            ptrace.set_signal_mask(process.thread, mask | signal_bit(number))

    def _action(self, process: Process, number: int) -> _Action:
        return self._actions.get(process.pid, {}).get(number, _Action())


def _action_at(process: Process, address: int) -> _Action:
    return _Action(*_LAYOUT.unpack(process.read(address, _LAYOUT.size)))
