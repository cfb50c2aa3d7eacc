"""How system calls are made on the hosts where we can follow a program's children.

The numbers are from Linux's asm/unistd.h and linux/audit.h. A register is an index into
`user_regs_struct`.
"""

from __future__ import annotations

from dataclasses import dataclass

CURRENT_FOLDER = -100 & 0xFFFFFFFF  # AT_FDCWD
RED_ZONE_BYTES = 256  # what a function may use below its stack pointer, and some more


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
         "dup3": 292, "memfd_create": 319, "openat2": 437, "mmap": 9, "mprotect": 10,
         "pkey_mprotect": 329, "rt_sigaction": 13, "arch_prctl": 158, "exit": 60,
         "exit_group": 231, "prctl": 157, "pkey_alloc": 330},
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
