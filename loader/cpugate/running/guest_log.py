"""QEMU's log of its guest's system calls and signals, which alone tells the address of a fault."""

from __future__ import annotations

import os
import re
import resource
import signal
from collections.abc import Generator

from cpugate.running import ptrace
from cpugate.running.process import Process
from cpugate.running.stand_in import Routine
from cpugate.running.system_calls import Convention

# QEMU is told to log to this path, and gets a file in memory instead.
_PATH = "/dev/./null"
OPTIONS = ("-strace", "-D", _PATH)
# QEMU shares its descriptors with the guest. At the usual 3, a shell's `exec 3>file` would have the
# log written into that file.
_DESCRIPTOR = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] & 0xFFFFFFFF, 1024) - 1
_KEPT_BYTES = 1 << 20
_SIGNAL = re.compile(
    rb"--- (?P<name>SIGILL|SIGTRAP) \{si_signo=\w+, si_code=(?P<code>\w+), "
    rb"(?:si_addr=(?P<address>\w+)|si_pid=)"
)


def redirect(process: Process, convention: Convention) -> Routine:
    """Follow a new QEMU until it opens its log, and swap the file. Each `yield` awaits a stop."""
    yield  # the end of its exec
    while True:
        yield
        registers = ptrace.registers(process.thread)
        place = {"open": 0, "openat": 1}.get(convention.name_in(registers))
        path = 0 if place is None else registers[convention.arguments[place]]
        is_log = bool(path) and process.path_at(path) == _PATH
        yield
        if is_log:
            break
    after = ptrace.registers(process.thread)

    def call(name: str, *arguments: int) -> Generator[None, None, int]:
        again = list(after)
        again[convention.counter] -= convention.instruction_size
        again[convention.number] = convention.numbers[name]
        for register, value in zip(convention.arguments, arguments, strict=False):
            again[register] = value
        ptrace.set_registers(process.thread, again)
        yield
        yield
        return ptrace.registers(process.thread)[convention.result]

    memory = yield from call("memfd_create", path, 0)
    if (yield from call("dup3", memory, _DESCRIPTOR, os.O_CLOEXEC)) == _DESCRIPTOR:
        yield from call("close", after[convention.result])
        after[convention.result] = _DESCRIPTOR
    yield from call("close", memory)
    ptrace.set_registers(process.thread, after)


def last_fault(process: Process, fatal: int) -> int | None:
    """The address of the instruction that the guest died of; None if the signal was sent."""
    with open(_open(process), "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _KEPT_BYTES, 0))
        log = file.read()
    name = signal.Signals(fatal).name.encode()
    signals = [match for match in _SIGNAL.finditer(log) if match["name"] == name]
    if not signals:
        raise OSError("QEMU logged no such signal")
    *earlier, last = signals
    # A handler, such as Python's faulthandler, may say its piece and raise the signal again.
    if last["code"] == b"SI_TKILL" and earlier and b"sigreturn" not in log[earlier[-1].end() :]:
        last = earlier[-1]
    return int(last["address"].replace(b"NULL", b"0"), 16) if last["address"] else None


def trim(process: Process) -> None:
    """Drop all but the end of the log, which a long run would grow without limit."""
    descriptor = _open(process)
    try:
        if (excess := os.fstat(descriptor).st_size - _KEPT_BYTES) > 0:
            ptrace.free_start(descriptor, excess)
    finally:
        os.close(descriptor)


def _open(process: Process) -> int:
    link = process.file(f"fd/{_DESCRIPTOR}")
    if not link.is_symlink() or not os.readlink(link).startswith(f"/memfd:{_PATH}"):
        raise OSError("the program has closed QEMU's log")
    return os.open(link, os.O_RDWR)
