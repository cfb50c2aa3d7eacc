"""Put QEMU in front of each program that a traced process is about to run."""

from __future__ import annotations

import os
import signal
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cpugate.cpu.target import Target
from cpugate.running import guest_log, ptrace
from cpugate.running.emulator import Emulator
from cpugate.running.process import Process, first_address, opened_elf, start_in_memory
from cpugate.running.programs import architecture_of, interpreters
from cpugate.running.seccomp import Row, Stop, stopping_filter
from cpugate.running.stand_in import CrashSite, Routine, StandIn
from cpugate.running.system_calls import CURRENT_FOLDER, RED_ZONE_BYTES, Convention

if TYPE_CHECKING:
    from cpugate.advice.machine import Machine

# Where QEMU is told to keep a 32-bit guest's memory. Left alone, it would not say.
_BASE_OF_32_BIT = 1 << 36
_TRIM_SECONDS = 2
_POINTER_BYTES = 8
_STACK_ALIGNMENT = 16
_STOPS = (
    Stop("execve"),
    Stop("execveat"),
    # QEMU ends with one of these when its guest has crashed.
    Stop("kill", argument=1, value=signal.SIGILL),
    Stop("kill", argument=1, value=signal.SIGTRAP),
)


@dataclass(frozen=True)
class _Guest:
    program: str
    argv0: str
    base: int


class Emulation(StandIn):
    def __init__(
        self,
        target: Target,
        emulator: Emulator,
        convention: Convention,
        warn: Callable[[str], None],
    ) -> None:
        self._target = target
        self._convention = convention
        self._warn = warn
        self._command = [*emulator.command, *guest_log.OPTIONS]
        self._emulators: set[int] = set()  # the processes that may have a log

    def seccomp_filter(self) -> list[Row]:
        return stopping_filter(_STOPS, self._convention)

    def start(self) -> None:
        signal.signal(signal.SIGALRM, lambda *_: self._trim_logs())
        signal.setitimer(signal.ITIMER_REAL, _TRIM_SECONDS, _TRIM_SECONDS)

    def at_event(self, process: Process, event: int) -> Routine | None:
        if event == ptrace.EVENT_SECCOMP and not self._is_in_kill(process):
            self._put_emulator_in_front(process)
        elif event == ptrace.EVENT_EXEC and self._guest_of(process):
            self._emulators.add(process.thread)
            return guest_log.redirect(process, self._convention)
        elif event == ptrace.EVENT_STOP and process.thread == process.pid:
            self._emulators.add(process.thread)  # a fork keeps the log when its parent is gone
        return None

    def at_end(self, thread: int) -> None:
        self._emulators.discard(thread)

    def hides_faults(self, process: Process) -> bool:
        return self._guest_of(process) is not None

    def killed_itself(self, process: Process) -> bool:
        return self._is_in_kill(process) and self.hides_faults(process)

    def crash_site(self, process: Process, number: int, address: int | None) -> CrashSite:
        guest = self._guest_of(process)
        if guest is None:
            return super().crash_site(process, number, address)
        address = guest_log.last_fault(process, number)
        process.guest_base = _guest_base(process, guest)
        return CrashSite(guest.program, guest.argv0, address)

    def machine(self, process: Process) -> Machine:
        from cpugate.advice.machine import machine_of

        return machine_of(self._target) if self._guest_of(process) else super().machine(process)

    def _is_in_kill(self, process: Process) -> bool:
        return self._convention.name_in(ptrace.registers(process.thread)) == "kill"

    def _put_emulator_in_front(self, process: Process) -> None:
        """Rewrite the arguments of the exec that `process` is stopped in."""
        registers = ptrace.registers(process.thread)
        path_register, argv_register, *_ = self._convention.arguments
        if self._convention.name_in(registers) == "execveat":
            folder, path_register, argv_register, _, flags = self._convention.arguments
            if registers[folder] & 0xFFFFFFFF != CURRENT_FOLDER or registers[flags]:
                self._warn("a program that is started by its descriptor is not emulated")
                return
        path = process.path_at(registers[path_register])
        argv = list(_pointers(process, registers[argv_register])) or [registers[path_register]]
        arguments = self._emulated(process, path, argv)
        if not arguments:
            return
        stack_top = registers[self._convention.stack] - RED_ZONE_BYTES
        try:
            array = _write_array(process, stack_top, arguments)
        except OSError:
            self._warn(f"{path} has too many arguments for its caller's stack, and is not emulated")
            return
        registers[path_register] = process.number(array)
        registers[argv_register] = array
        ptrace.set_registers(process.thread, registers)

    def _emulated(self, process: Process, path: str, argv: list[int]) -> list[str | int]:
        """QEMU's arguments for running `path`, or none. A number is a string's address."""
        interpreter = interpreters(path, process.resolve)
        # The program's path is absolute, so that it still leads there after a change of folder.
        program = process.resolve(interpreter[0] if interpreter else path)
        if not os.access(process.resolve(path), os.X_OK) or not self._takes(program):
            return []
        words = list(self._command)
        if self._target.architecture.bits == 32:
            words += ["-B", hex(_BASE_OF_32_BIT)]
        # A child may be started with an empty environment.
        if prefix := os.environ.get("QEMU_LD_PREFIX"):
            words += ["-L", prefix]
        if interpreter:
            return [*words, "-0", interpreter[0], "--", program, *interpreter[1:], path, *argv[1:]]
        return [*words, "-0", argv[0], "--", program, *argv[1:]]

    def _guest_of(self, process: Process) -> _Guest | None:
        """None if the process is not one of our emulators."""
        words = process.command
        if words[: len(self._command)] != self._command:
            return None
        start = words.index("-0", len(self._command))
        _, argv0, _, program = words[start : start + 4]
        return _Guest(program, argv0, _BASE_OF_32_BIT if "-B" in words[:start] else 0)

    def _takes(self, program: str) -> bool:
        architecture = architecture_of(program)
        is_emulator = os.path.basename(os.path.realpath(program)).startswith("qemu-")
        if architecture == self._target.architecture and not is_emulator:
            return True
        if architecture:
            kind = "an emulator" if is_emulator else f"for {architecture.name}"
            self._warn(f"{program} is {kind}, and is not emulated as {self._target.name}")
        return False

    def _trim_logs(self) -> None:
        for pid in self._emulators:
            try:
                guest_log.trim(Process(pid))
            except OSError:
                pass  # it has ended, or is no emulator any more


def _guest_base(process: Process, guest: _Guest) -> int:
    """A 64-bit guest is moved only if QEMU itself lies where its fixed addresses are."""
    program = os.path.realpath(guest.program)
    with opened_elf(program) as elf:
        if guest.base or elf.header.e_type != "ET_EXEC":
            return guest.base
        return start_in_memory(program, process.mappings()) - first_address(elf)


def _pointers(process: Process, array: int) -> Iterator[int]:
    while array and (pointer := process.number(array)):
        yield pointer
        array += _POINTER_BYTES


def _write_array(process: Process, top: int, items: list[str | int]) -> int:
    """Write an argv below `top`, and give its address. A number is a string's address."""
    strings = b""
    pointers = []
    for item in items:
        if isinstance(item, str):
            strings = os.fsencode(item) + b"\0" + strings
            pointers.append(top - len(strings))
        else:
            pointers.append(item)
    array = struct.pack(f"{len(pointers) + 1}Q", *pointers, 0)
    start = top - len(strings) - len(array)
    start -= start % _STACK_ALIGNMENT
    process.write(start, array.ljust(top - start - len(strings), b"\0") + strings)
    return start
