"""The features of PowerPC, as rows of `Feature`. The bits are from Linux's asm/cputable.h."""

# Up to POWER6, Linux sets only the bit of the CPU's own generation.
# fmt: off
FEATURES = (
    ("4xxmac",    "__PPC405__",  "hwcap:25"),
    ("power4",    "_ARCH_PWR4",  "hwcap:19 hwcap:18 hwcap:17 hwcap:12 hwcap:8"),
    ("power5",    "_ARCH_PWR5",  "hwcap:18 hwcap:17 hwcap:12 hwcap:8", "power4"),
    ("arch_2_05", "_ARCH_PWR6",  "hwcap:12 hwcap:8", "power5"),
    ("altivec",   "__ALTIVEC__ __VEC__", "hwcap:28", "", "altivec", 0, "vmx"),
    ("arch_2_06", "_ARCH_PWR7",  "hwcap:8", "arch_2_05"),
    ("vsx",       "__VSX__",     "hwcap:7", "altivec", "vsx"),
    ("arch_2_07", "_ARCH_PWR8 __POWER8_VECTOR__ __QUAD_MEMORY_ATOMIC__", "hwcap2:31", "arch_2_06"),
    ("vcrypto",   "__CRYPTO__",  "hwcap2:25", "altivec", "crypto"),
    ("arch_3_00", "_ARCH_PWR9 __POWER9_VECTOR__", "hwcap2:23", "arch_2_07"),
    ("ieee128",   "__FLOAT128_HARDWARE__", "hwcap2:22", "vsx", "float128-hardware"),
    ("arch_3_1",  "_ARCH_PWR10 __POWER10_VECTOR__ __PCREL__", "hwcap2:18", "arch_3_00"),
    ("mma",       "__MMA__",     "hwcap2:17", "arch_3_1 vsx", "mma"),
)
# fmt: on
