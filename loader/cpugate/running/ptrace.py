"""Linux's ptrace, prctl and seccomp. The numbers are from its uapi headers."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass

# Requests.
CONTINUE = 7
DETACH = 17
TO_SYSTEM_CALL = 24
LISTEN = 0x4208
_WRITE_USER_AREA = 6
_GET_EVENT = 0x4201
_GET_SIGINFO = 0x4202
_GET_REGISTERS = 0x4204
_SET_REGISTERS = 0x4205
_SEIZE = 0x4206
_GET_SIGNAL_MASK = 0x420A
_SET_SIGNAL_MASK = 0x420B

EVENT_EXEC = 4
EVENT_EXIT = 6
EVENT_SECCOMP = 7
EVENT_STOP = 128  # also a new thread's first stop

# PTRACE_O_: TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC, TRACEEXIT, TRACESECCOMP.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x40 | 0x80
_DIE_WITH_TRACER = 1 << 20  # PTRACE_O_EXITKILL
ALL_THREADS = 0x40000000  # __WALL, for waitpid
_GENERAL_REGISTERS = 1  # NT_PRSTATUS
_MOST_REGISTERS = 64
_SIGINFO_BYTES = 128

# Options of prctl.
_SET_SECCOMP = 22
_SET_NO_NEW_PRIVILEGES = 38
_SET_TRACER = 0x59616D61
_FILTER_MODE = 2

_PUNCH_HOLE = 0x3  # with FALLOC_FL_KEEP_SIZE
DEBUG_REGISTERS = 848  # their offset in x86-64's `struct user`
MAX_BREAKPOINTS = 4  # DR0 to DR3 hold their addresses
_DEBUG_CONTROL = 7  # DR7 has two bits for each

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class SignalInfo:
    code: int
    address: int  # of a fault
    sender: int

    @property
    def is_fault(self) -> bool:
        """Otherwise a process sent it."""
        return self.code > 0


def seize(pid: int, dies_with_us: bool) -> None:
    """Trace this process, and every thread and process that it goes on to start."""
    _call("ptrace", _SEIZE, pid, 0, _OPTIONS | _DIE_WITH_TRACER if dies_with_us else _OPTIONS)


def resume(request: int, thread: int, signal: int = 0) -> None:
    _call("ptrace", request, thread, 0, signal)


def event_message(thread: int) -> int:
    """At EVENT_EXIT, what `wait` is going to give. At EVENT_EXEC, the thread's earlier id."""
    message = ctypes.c_ulong()
    _call("ptrace", _GET_EVENT, thread, 0, ctypes.addressof(message))
    return message.value


def signal_info(thread: int) -> SignalInfo:
    info = ctypes.create_string_buffer(_SIGINFO_BYTES)
    _call("ptrace", _GET_SIGINFO, thread, 0, ctypes.addressof(info))
    # After three integers, si_addr and si_pid share a place.
    _, _, code, address = struct.unpack_from("iiiP", info)
    (sender,) = struct.unpack_from("i", info, struct.calcsize("iii0P"))
    return SignalInfo(code, address, sender)


def signal_mask(thread: int) -> int:
    """The blocked signals. Signal 1 has the lowest bit."""
    mask = ctypes.c_uint64()
    _call("ptrace", _GET_SIGNAL_MASK, thread, ctypes.sizeof(mask), ctypes.addressof(mask))
    return mask.value


def set_signal_mask(thread: int, bits: int) -> None:
    mask = ctypes.c_uint64(bits)
    _call("ptrace", _SET_SIGNAL_MASK, thread, ctypes.sizeof(mask), ctypes.addressof(mask))


def registers(thread: int) -> list[int]:
    """Those of a 64-bit thread, in the order of the kernel's `user_regs_struct`."""
    values = (ctypes.c_uint64 * _MOST_REGISTERS)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    _call("ptrace", _GET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))
    filled_bytes = vector[1]
    return list(values[: filled_bytes // 8])


def set_registers(thread: int, new: Sequence[int]) -> None:
    values = (ctypes.c_uint64 * len(new))(*new)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    _call("ptrace", _SET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))


def set_breakpoints(thread: int, addresses: Sequence[int]) -> None:
    """Have an x86 thread get SIGTRAP at these addresses and no others, with no change to memory."""
    control = 0
    for number, address in enumerate(addresses):
        _call("ptrace", _WRITE_USER_AREA, thread, DEBUG_REGISTERS + 8 * number, address)
        control |= 1 << (2 * number)
    _call("ptrace", _WRITE_USER_AREA, thread, DEBUG_REGISTERS + 8 * _DEBUG_CONTROL, control)


def allow_tracer(pid: int) -> None:
    """Yama lets only ancestors trace a process, unless it names another."""
    try:
        _call("prctl", _SET_TRACER, pid, 0, 0, 0)
    except OSError:
        pass  # there is no Yama


def install_filter(program: Sequence[tuple[int, int, int, int]]) -> None:
    """Put a seccomp filter on this process and on all that it starts."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("prctl", _SET_SECCOMP, _FILTER_MODE, ctypes.addressof(header), 0, 0)


def free_start(descriptor: int, size: int) -> None:
    """Give back the memory of a file's first bytes, while another process writes at its end."""
    _call("fallocate", descriptor, _PUNCH_HOLE, 0, size)


def _call(function: str, *arguments: int) -> None:
    if getattr(_libc, function)(*map(ctypes.c_ulong, arguments)) == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
