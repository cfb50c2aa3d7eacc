"""Put QEMU in front of each program that a traced process is about to run."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile

from cpugate.cpu.target import Target
from cpugate.running import guest_log, ptrace
from cpugate.running.emulator import Emulator
from cpugate.running.process import Process, load_bias, opened_elf
from cpugate.running.programs import architecture_of, interpreters
from cpugate.running.system_calls import Convention

# Where QEMU is told to keep a 32-bit guest's memory. Left alone, it would not say.
_BASE_OF_32_BIT = 1 << 36
_RED_ZONE = 256  # what a function may use below its stack pointer, and some more
_CURRENT_FOLDER = -100 & 0xFFFFFFFF  # AT_FDCWD


@dataclass(frozen=True)
class Guest:
    program: str
    argv0: str
    base: int


@dataclass(frozen=True)
class Emulation:
    target: Target
    emulator: Emulator
    convention: Convention
    warn: Callable[[str], None]

    def at_exec(self, process: Process) -> None:
        """Rewrite the arguments of the exec that `process` is stopped in."""
        registers = ptrace.registers(process.thread)
        places = self.convention.arguments
        if self.convention.name_in(registers) == "execveat":
            if registers[places[0]] & 0xFFFFFFFF != _CURRENT_FOLDER or registers[places[4]]:
                self.warn("a program that is started by its descriptor is not emulated")
                return
            places = places[1:]
        path = process.path_at(registers[places[0]])
        before = interpreters(path, process.resolve)
        program = process.resolve(before[0] if before else path)
        if not os.access(process.resolve(path), os.X_OK) or not self._takes(program):
            return
        words = [*self.emulator.command, *guest_log.OPTIONS]
        if self.target.architecture.bits == 32:
            words += ["-B", hex(_BASE_OF_32_BIT)]
        # A child may be started with an empty environment.
        if prefix := os.environ.get("QEMU_LD_PREFIX"):
            words += ["-L", prefix]
        argv0, *rest = list(_pointers(process, registers[places[1]])) or [registers[places[0]]]
        # The program's path is absolute, so that it still leads there after a change of folder.
        script = [*before[1:], path] if before else []
        arguments = [*words, "-0", before[0] if before else argv0, "--", program, *script, *rest]
        try:
            array = _write_array(process, registers[self.convention.stack] - _RED_ZONE, arguments)
        except OSError:
            self.warn(f"{path} has too many arguments for its caller's stack, and is not emulated")
            return
        registers[places[0]], registers[places[1]] = process.number(array), array
        ptrace.set_registers(process.thread, registers)

    def guest_of(self, process: Process) -> Guest | None:
        """None if the process is not one of our emulators."""
        ours = [*self.emulator.command, *guest_log.OPTIONS]
        words = process.command
        if words[: len(ours)] != ours:
            return None
        at = words.index("-0", len(ours))
        return Guest(words[at + 3], words[at + 1], _BASE_OF_32_BIT * ("-B" in words[:at]))

    def _takes(self, program: str) -> bool:
        architecture = architecture_of(program)
        is_emulator = os.path.basename(os.path.realpath(program)).startswith("qemu-")
        if architecture == self.target.architecture and not is_emulator:
            return True
        if architecture:
            kind = "an emulator" if is_emulator else f"for {architecture.name}"
            self.warn(f"{program} is {kind}, and is not emulated as {self.target.name}")
        return False


def guest_base(process: Process, guest: Guest) -> int:
    """A 64-bit guest is moved only if QEMU itself lies where its fixed addresses are."""
    program = os.path.realpath(guest.program)
    with opened_elf(program) as elf:
        if guest.base or elf.header.e_type != "ET_EXEC":
            return guest.base
        return load_bias(elf, program, process.mappings())


def _pointers(process: Process, array: int) -> Iterator[int]:
    return takewhile(bool, map(process.number, count(array, 8) if array else ()))


def _write_array(process: Process, top: int, items: list[str | int]) -> int:
    """Write an argv below `top`, and give its address. A number is a string's address."""
    strings, pointers = b"", []
    for item in items:
        if isinstance(item, str):
            strings = os.fsencode(item) + b"\0" + strings
        pointers.append(top - len(strings) if isinstance(item, str) else item)
    array = struct.pack(f"{len(pointers) + 1}Q", *pointers, 0)
    start = top - len(strings) - len(array) & ~15
    process.write(start, array.ljust(top - start - len(strings), b"\0") + strings)
    return start
