/* x86-64's general registers, as instructions number them. */
#ifndef CPUGATE_ARCH_X86_REGISTERS_H
#define CPUGATE_ARCH_X86_REGISTERS_H

enum {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    X86_REGISTER_COUNT = 16
};

#endif
