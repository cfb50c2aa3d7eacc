"""The named CPUs that archspec lacks or leaves empty, and what its lists leave out."""

from __future__ import annotations

from cpugate._frozen import Frozen


class Model(Frozen):
    name: str
    parent: str  # a model above, an architecture, or one of archspec's CPUs
    adds: str = ""
    flags: str = ""  # for gcc and clang; on x86 the added features' own flags follow


# Levels are what a package builds for. They resolve without archspec, which is slow to import.
# fmt: off
LEVELS = {row.name: row for row in (
    # GCC 10 has no -march=x86-64-v2, so the levels are spelt out.
    Model("x86-64",    "x86_64", "", "-march=x86-64 -mtune=generic"),
    Model("x86-64-v2", "x86-64", "cx16 lahf_lm popcnt sse4_2"),
    Model("x86-64-v3", "x86-64-v2", "avx2 bmi1 bmi2 f16c fma abm movbe"),
    Model("x86-64-v4", "x86-64-v3", "avx512f avx512bw avx512cd avx512dq avx512vl"),
    Model("i686",      "x86", "cmov", "-march=i686"),
    Model("pentium4",  "i686", "mmx fxsr sse2"),
    Model("armv8a",    "aarch64", "", "-march=armv8-a"),
    Model("armv8.2a-dotprod", "armv8a", "crc32 atomics asimdrdm asimdhp asimddp",
          "-march=armv8.2-a+fp16+dotprod"),
    Model("armv8.2a-sve", "armv8a", "crc32 atomics asimdrdm fcma sve", "-march=armv8.2-a+sve"),
    Model("armv6",     "arm", "armv6 edsp vfp", "-marm -march=armv6 -mfpu=vfp"),
    Model("armv7",     "armv6", "armv7 vfpv3", "-march=armv7-a -mfpu=vfpv3-d16"),
    Model("armv7-neon", "armv7", "neon", "-march=armv7-a -mfpu=neon"),
    Model("power8le",  "ppc64le", "arch_2_07 vsx vcrypto", "-mcpu=power8"),
    Model("power9le",  "power8le", "arch_3_00 ieee128", "-mcpu=power9"),
    Model("power10le", "power9le", "arch_3_1 mma", "-mcpu=power10"),
)}

MACHINES = {row.name: row for row in (
    Model("kvm64",          "x86-64", "sse3 cx16"),
    Model("qemu64",         "kvm64", "lahf_lm"),
    Model("raspberry-pi-4", "armv8a", "crc32", "-march=armv8-a+crc -mtune=cortex-a72"),
    Model("cortex-a53",     "cortex_a72", "", "-mcpu=cortex-a53"),
    Model("cortex-a76",     "neoverse_n1", "", "-mcpu=cortex-a76"),
    Model("raspberry-pi-5", "cortex-a76"),
    Model("graviton",       "cortex_a72"),
    Model("graviton2",      "neoverse_n1"),
    Model("graviton3",      "neoverse_v1"),
    Model("graviton3e",     "neoverse_v1"),
    Model("graviton4",      "neoverse_v2", "sveaes svesha3"),
    Model("arm1176",        "armv6"),
    Model("raspberry-pi-zero", "armv6"),
    Model("cortex-a8",      "armv7-neon"),
    Model("cortex-a9",      "armv7-neon", "vfphalf", "-mcpu=cortex-a9 -mfpu=neon-fp16"),
    Model("cortex-a7",      "armv7-neon", "vfpv4 idiva", "-mcpu=cortex-a7 -mfpu=neon-vfpv4"),
    Model("cortex-a15",     "cortex-a7", "", "-mcpu=cortex-a15 -mfpu=neon-vfpv4"),
    Model("raspberry-pi-2", "cortex-a7"),
)}

# Levels as MSVC and clang-cl name them.
MSVC_FLAGS = {
    "x86-64-v2": "/arch:SSE4.2", "x86-64-v3": "/arch:AVX2", "x86-64-v4": "/arch:AVX512",
    "i686": "/arch:IA32", "pentium4": "/arch:SSE2",
}

# What an archspec CPU has beyond its list, by gcc's and clang's macros. Descendants inherit it.
COMPLETIONS = {
    "i686": "cmov",
    "pentium2": "fxsr",
    "nocona": "cx16",
    "core2": "lahf_lm",
    "k10": "lahf_lm popcnt",
    "excavator": "rdrand",
    "zen": "adx rdrand sha_ni",
    "zen2": "rdpid",
    "zen6": "avx_ifma avx_ne_convert avx_vnni_int8",
    "sapphirerapids": "avx_vnni avx512_fp16",
    "armv8.1a": "crc32 atomics asimdrdm",
    "armv8.3a": "jscvt fcma lrcpc paca",
    "armv8.4a": "asimddp ilrcpc",
    "armv8.5a": "frint",
    "armv8.6a": "bf16 i8mm",
    "armv9.0a": "sve2 asimdfhm",
    "armv9.2a": "svebf16 svei8mm",
    "a64fx": "aes pmull",
    "neoverse_v1": "sm3 sm4",
    "neoverse_n2": "svebitperm",
    "neoverse_v2": "svebitperm",
    "ppc64": "power4",
    "power7": "arch_2_06 vsx",
    "power8": "arch_2_07 vcrypto",
    "power9": "arch_3_00 ieee128",
    "power10": "arch_3_1 mma",
    "ppc64le": "arch_2_07 vsx vcrypto",
}

SVE_BITS = {
    "a64fx": 512, "neoverse_v1": 256, "neoverse_v2": 128, "neoverse_n2": 128, "olympus": 128,
}

# Compilers' and vendors' names.
ALIASES = {
    "x86-64-v1": "x86-64", "amd64": "x86-64", "arm64": "armv8a", "i386": "x86",
    "znver1": "zen", "znver2": "zen2", "znver3": "zen3", "znver4": "zen4", "znver5": "zen5",
    "bdver1": "bulldozer", "bdver2": "piledriver", "bdver3": "steamroller", "bdver4": "excavator",
    "amdfam10": "k10", "knl": "mic_knl", "skylakex": "skylake_avx512",
    "icelake-client": "icelake", "icelake-server": "icelake", "graviton1": "graviton",
    "apple-m1": "m1", "apple-m2": "m2", "apple-m3": "m3", "apple-m4": "m4",
}

# The builds that a package gets unless it names its own, by architecture or "architecture/OS".
DEFAULT_BUILDS = {
    "x86_64": ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"),
    "x86": ("i686", "pentium4"),
    "aarch64": ("armv8a", "armv8.2a-dotprod", "armv8.2a-sve"),
    "aarch64/macos": ("m1",),
    "aarch64/windows": ("armv8a",),
    "arm": ("armv7", "armv7-neon"),
    "ppc64le": ("power8le", "power9le", "power10le"),
    "ppc64": ("ppc64", "power8", "power9"),
}
# fmt: on

# What a 64-bit ARM CPU offers a 32-bit process, besides the features of the same name.
AARCH32_OF_ARMV8 = "armv8 edsp neon vfpv4 idiva"
