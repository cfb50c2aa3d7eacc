"""Have a stopped thread make a system call of ours, and then go on as if it had not."""

from __future__ import annotations

import ctypes
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from cpugate.running import ptrace
from cpugate.running.native.registers import ORIG_RAX, RAX, RIP, RSP
from cpugate.running.process import Process
from cpugate.running.system_calls import CONVENTIONS, RED_ZONE_BYTES

X86_64 = CONVENTIONS["x86_64"]
_SYSCALL = b"\x0f\x05"
_ALL_SIGNALS = (1 << 64) - 1
_NO_CALL = (1 << 64) - 1  # in ORIG_RAX, so that the kernel restarts nothing


def system_call(process: Process, name: str, *arguments: int) -> Generator[None, None, int]:
    """Part of a routine, at a signal's stop or at the return from a call. Gives the result."""
    thread = process.thread
    saved = ptrace.registers(thread)
    registers = list(saved)
    registers[RIP] = _syscall_instruction(process)
    registers[RAX] = X86_64.numbers[name]
    registers[ORIG_RAX] = _NO_CALL
    for register, value in zip(X86_64.arguments, arguments, strict=False):
        registers[register] = value
    # A handler that ran now would see our registers, and make calls of its own.
    mask = ptrace.signal_mask(thread)
    ptrace.set_signal_mask(thread, _ALL_SIGNALS)
    ptrace.set_registers(thread, registers)
    yield  # its entry
    yield  # its return
    result = result_of_call(process)
    ptrace.set_registers(thread, saved)
    ptrace.set_signal_mask(thread, mask)
    return result


def refuse_call(process: Process, error_number: int) -> None:
    """At a filter's stop: the call is not made, and fails so."""
    registers = ptrace.registers(process.thread)
    registers[ORIG_RAX] = _NO_CALL
    registers[RAX] = ctypes.c_uint64(-error_number).value
    ptrace.set_registers(process.thread, registers)


def result_of_call(process: Process) -> int:
    """At the return from a system call. A failure is minus its error's number."""
    return ctypes.c_int64(ptrace.registers(process.thread)[RAX]).value


@contextmanager
def on_the_stack(process: Process, data: bytes) -> Iterator[int]:
    """Gives the address of a copy of `data`, below what the thread uses."""
    address = ptrace.registers(process.thread)[RSP] - RED_ZONE_BYTES - len(data)
    earlier = process.read(address, len(data))
    process.write(address, data)
    yield address
    process.write(address, earlier)


def _syscall_instruction(process: Process) -> int:
    """The kernel's own library has one, so no code of the program's need be changed."""
    for mapping in process.mappings():
        if mapping.name == "[vdso]":
            code = process.read(mapping.start, mapping.end - mapping.start)
            return mapping.start + code.index(_SYSCALL)
    raise OSError("the process has no vDSO")
