"""Linux's ptrace, prctl and seccomp. The numbers are from its uapi headers."""

from __future__ import annotations

import ctypes
import os
import struct
from dataclasses import dataclass

CONTINUE, DETACH, TO_SYSTEM_CALL, LISTEN = 7, 17, 24, 0x4208
_GET_EVENT, _GET_SIGINFO, _SEIZE = 0x4201, 0x4202, 0x4206
_GET_REGISTERS, _SET_REGISTERS = 0x4204, 0x4205
EVENT_EXEC, EVENT_EXIT, EVENT_SECCOMP, EVENT_STOP = 4, 6, 7, 128
# PTRACE_O_: TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC, TRACEEXIT, TRACESECCOMP.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x40 | 0x80
ALL_THREADS = 0x40000000  # __WALL, for waitpid
_GENERAL_REGISTERS = 1  # NT_PRSTATUS
_SET_SECCOMP, _SET_NO_NEW_PRIVILEGES, _SET_TRACER = 22, 38, 0x59616D61
_FILTER_MODE = 2
_PUNCH_HOLE = 0x3  # with FALLOC_FL_KEEP_SIZE

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class SignalInfo:
    code: int  # positive for a fault, and otherwise a process sent it
    address: int  # of a fault
    sender: int


def seize(pid: int) -> None:
    """Trace this process, and every thread and process that it goes on to start."""
    _call("ptrace", _SEIZE, pid, 0, _OPTIONS)


def resume(request: int, thread: int, signal: int = 0) -> None:
    _call("ptrace", request, thread, 0, signal)


def exit_status(thread: int) -> int:
    """At EVENT_EXIT, what `wait` is going to give."""
    status = ctypes.c_ulong()
    _call("ptrace", _GET_EVENT, thread, 0, ctypes.addressof(status))
    return status.value


def signal_info(thread: int) -> SignalInfo:
    info = ctypes.create_string_buffer(128)
    _call("ptrace", _GET_SIGINFO, thread, 0, ctypes.addressof(info))
    # After three integers, si_addr and si_pid share a place.
    _, _, code, address = struct.unpack_from("iiiP", info)
    (sender,) = struct.unpack_from("i", info, struct.calcsize("iii0P"))
    return SignalInfo(code, address, sender)


def registers(thread: int) -> list[int]:
    """Those of a 64-bit thread, in the order of the kernel's `user_regs_struct`."""
    values = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    _call("ptrace", _GET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))
    return list(values)[: vector[1] // 8]


def set_registers(thread: int, new: list[int]) -> None:
    values = (ctypes.c_uint64 * len(new))(*new)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    _call("ptrace", _SET_REGISTERS, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))


def allow_tracer(pid: int) -> None:
    """Yama lets only ancestors trace a process, unless it names another."""
    try:
        _call("prctl", _SET_TRACER, pid, 0, 0, 0)
    except OSError:
        pass  # there is no Yama


def install_filter(program: list[tuple[int, int, int, int]]) -> None:
    """Put a seccomp filter on this process and on all that it starts."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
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
