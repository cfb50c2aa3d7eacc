"""How system calls are made on the hosts where we can emulate a program's children.

The numbers are from Linux's asm/unistd.h and linux/audit.h. A register is an index into
`user_regs_struct`.
"""

from __future__ import annotations

import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    audit_arch: int
    numbers: dict[str, int]
    arguments: tuple[int, ...]
    number: int  # the register that a call's number is put in
    saved_number: int  # and where it is during the call
    result: int
    stack: int
    counter: int
    instruction_size: int

    def name_in(self, registers: list[int]) -> str:
        wanted = registers[self.saved_number]
        return next((name for name, number in self.numbers.items() if number == wanted), "")


# fmt: off
CONVENTIONS = {
    "x86_64": Convention(
        0xC000003E,
        {"execve": 59, "execveat": 322, "kill": 62, "open": 2, "openat": 257, "close": 3,
         "dup3": 292, "memfd_create": 319},
        arguments=(14, 13, 12, 7, 9), number=10, saved_number=15, result=10, stack=19, counter=16,
        instruction_size=2,
    ),
    "aarch64": Convention(
        0xC00000B7,
        {"execve": 221, "execveat": 281, "kill": 129, "openat": 56, "close": 57, "dup3": 24,
         "memfd_create": 279},
        arguments=(0, 1, 2, 3, 4), number=8, saved_number=8, result=0, stack=31, counter=32,
        instruction_size=4,
    ),
}
# fmt: on

# Classic BPF, and the offsets of `struct seccomp_data`.
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCH, _SECOND_ARGUMENT = 0, 4, 24
_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000


def stopping_filter(convention: Convention) -> list[tuple[int, int, int, int]]:
    """Stop at each exec, and at the kill with which QEMU ends when its guest has crashed."""
    # A jump counts the rows to skip if the values are equal, then if they are not.
    return [
        (_LOAD, 0, 0, _ARCH),
        (_JUMP_IF_EQUAL, 0, 7, convention.audit_arch),
        (_LOAD, 0, 0, _NUMBER),
        (_JUMP_IF_EQUAL, 6, 0, convention.numbers["execve"]),
        (_JUMP_IF_EQUAL, 5, 0, convention.numbers["execveat"]),
        (_JUMP_IF_EQUAL, 0, 3, convention.numbers["kill"]),
        (_LOAD, 0, 0, _SECOND_ARGUMENT),
        (_JUMP_IF_EQUAL, 2, 0, signal.SIGILL),
        (_JUMP_IF_EQUAL, 1, 0, signal.SIGTRAP),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _TRACE),
    ]
