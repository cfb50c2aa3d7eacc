"""Where x86-64's registers are in the kernel's `user_regs_struct`."""

RBX = 5
RAX = 10
RCX = 11
RDX = 12
ORIG_RAX = 15
RIP = 16
CS = 17
RSP = 19

_USER_CS_OF_64_BIT = 0x33

# By a register's number in an instruction: RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, then R8 to R15.
BY_NUMBER = (RAX, RCX, RDX, RBX, RSP, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0)


def is_64_bit(registers: list[int]) -> bool:
    return len(registers) > CS and registers[CS] == _USER_CS_OF_64_BIT
