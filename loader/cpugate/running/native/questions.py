"""The ways in which a program asks about the CPU, and how each gets the target's answer."""

from __future__ import annotations

import os
import signal

from cpugate.cpu.target import Target
from cpugate.running import ptrace
from cpugate.running.native.cpuid import ImitatedCpu
from cpugate.running.native.injection import X86_64, on_the_stack, result_of_call, system_call
from cpugate.running.native.registers import RAX, RBX, RCX, RDX, RIP, RSP
from cpugate.running.native.sites import QUESTION
from cpugate.running.process import Process
from cpugate.running.stand_in import Routine
from cpugate.running.system_calls import CURRENT_FOLDER

CPUINFO = "/proc/cpuinfo"
_CPUID = b"\x0f\xa2"
_MARKED_CPUID = bytes([QUESTION]) + _CPUID[1:]
_MARKED_XGETBV = bytes([QUESTION]) + b"\x01\xd0"
_LOW_HALF = 0xFFFFFFFF
_ARCH_SET_CPUID = 0x1012
_WORD_BYTES = 8
_AT_HWCAP2 = 26
_HWCAP2_FSGSBASE = 1 << 1


def can_fault_on_cpuid(cpuinfo: str) -> bool:
    """Then a CPUID traps even without a mark, as in generated code."""
    return "cpuid_fault" in cpuinfo.split()


def start_faulting_on_cpuid(process: Process) -> Routine:
    """Threads and children inherit this, but exec ends it."""
    result = yield from system_call(process, "arch_prctl", _ARCH_SET_CPUID, 0)
    if result < 0:
        raise OSError(-result, f"arch_prctl: {os.strerror(-result)}")


def answer(process: Process, registers: list[int], number: int, cpu: ImitatedCpu) -> bool:
    """If the thread has faulted at CPUID or XGETBV, do what that would. Says whether it has."""
    try:
        code = process.read(registers[RIP], len(_MARKED_XGETBV))
    except OSError:  # it jumped to where there is no memory
        return False
    if code.startswith(_MARKED_CPUID) or (code.startswith(_CPUID) and number == signal.SIGSEGV):
        values = cpu.cpuid(registers[RAX] & _LOW_HALF, registers[RCX] & _LOW_HALF)
        for register, value in zip((RAX, RBX, RCX, RDX), values, strict=True):
            registers[register] = value
        registers[RIP] += len(_CPUID)
    elif code == _MARKED_XGETBV and "xsave" in cpu.target.features:
        registers[RAX] = cpu.xcr0
        registers[RDX] = 0
        registers[RIP] += len(_MARKED_XGETBV)
    else:
        return False
    ptrace.set_registers(process.thread, registers)
    return True


def limit_auxiliary_vector(process: Process, target: Target) -> None:
    """At a program's start. The stack holds argc, argv, the environment, and then this vector."""
    if "fsgsbase" in target.features:
        return
    start = ptrace.registers(process.thread)[RSP]
    stack = process.mapping_at(start)
    assert stack is not None
    content = process.read(start, stack.end - start)
    vector = process.file("auxv").read_bytes()
    vector_address = start + content.index(vector)
    words = memoryview(vector).cast("Q")
    for index in range(0, len(words), 2):
        if words[index] == _AT_HWCAP2:
            value = words[index + 1] & ~_HWCAP2_FSGSBASE
            address = vector_address + _WORD_BYTES * (index + 1)
            process.write(address, value.to_bytes(_WORD_BYTES, "little"))


def publish(cpuinfo: str) -> str:
    """A path at which traced processes can read this text, though it is in no file system."""
    descriptor = os.memfd_create("cpuinfo")
    with open(descriptor, "w", closefd=False) as file:
        file.write(cpuinfo)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def redirect_cpuinfo(process: Process, registers: list[int], published: str) -> Routine | None:
    """At the start of any call that opens a file."""
    has_folder = X86_64.name_in(registers) != "open"
    path_register = X86_64.arguments[1 if has_folder else 0]
    try:
        path = process.path_at(registers[path_register])
    except OSError:  # the call is going to fail
        return None
    if os.path.basename(path) != "cpuinfo":
        return None
    folder = registers[X86_64.arguments[0]] & _LOW_HALF
    start = f"fd/{folder}" if has_folder and folder != CURRENT_FOLDER else "cwd"
    if os.path.realpath(process.file(start) / path) != CPUINFO:
        return None
    return _open_instead(process, path_register, published)


def _open_instead(process: Process, path_register: int, path: str) -> Routine:
    thread = process.thread
    registers = ptrace.registers(thread)
    original = list(registers)
    with on_the_stack(process, os.fsencode(path) + b"\0") as address:
        registers[path_register] = address
        ptrace.set_registers(thread, registers)
        yield
    result = result_of_call(process)
    registers = ptrace.registers(thread)
    registers[path_register] = original[path_register]  # a call changes no argument's register
    ptrace.set_registers(thread, registers)
    if result >= 0:
        return
    # A process that has changed its user can't reach our copy. The real file is better than none.
    arguments = [original[place] for place in X86_64.arguments]
    registers[RAX] = yield from system_call(process, X86_64.name_in(original), *arguments)
    ptrace.set_registers(thread, registers)
    raise OSError(f"a process has read the real {CPUINFO}")
