"""The levels that packages build for, and other names of CPUs."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.target import Target


class Model(Frozen):
    name: str
    parent: str  # another named CPU, or an architecture
    adds: str = ""
    flags: str = ""  # for gcc and clang; on x86 the added features' own flags follow
    lacks: str = ""  # features of the parent, with all that depends on them


# Levels resolve without the large tables, which the loader would be slow to import.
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

# Levels as MSVC and clang-cl name them.
MSVC_FLAGS = {
    "x86-64-v2": "/arch:SSE4.2", "x86-64-v3": "/arch:AVX2", "x86-64-v4": "/arch:AVX512",
    "i686": "/arch:IA32", "pentium4": "/arch:SSE2",
}

# Compilers' and vendors' names.
ALIASES = {
    "x86-64-v1": "x86-64", "amd64": "x86-64", "arm64": "armv8a", "i386": "x86",
    "znver1": "zen", "znver2": "zen2", "znver3": "zen3", "znver4": "zen4", "znver5": "zen5",
    "znver6": "zen6", "zen1": "zen", "amdfam10": "k10", "knl": "mic-knl",
    "bdver1": "bulldozer", "bdver2": "piledriver", "bdver3": "steamroller", "bdver4": "excavator",
    "bobcat": "btver1", "jaguar": "btver2", "skylakex": "skylake-avx512",
    "kabylake": "skylake", "coffeelake": "skylake", "cometlake": "skylake",
    "apple-m1": "m1", "apple-m2": "m2", "apple-m3": "m3", "apple-m4": "m4",
    **{f"{core}-pentium": f"{core}-celeron" for core in (
        "penryn", "westmere", "sandybridge", "ivybridge", "haswell", "broadwell", "skylake",
    )},
    "iwmmxt2": "iwmmxt",
    "graviton1": "graviton", "armv9-a": "armv9.0a", "armv7-a": "armv7",
    "powerpc": "ppc", "powerpc64": "ppc64", "powerpc64le": "ppc64le",
    "raspberry-pi-zero-w": "raspberry-pi-zero", "raspberry-pi-zero-2-w": "raspberry-pi-zero-2",
    "raspberry-pi-3b": "raspberry-pi-3", "raspberry-pi-3b+": "raspberry-pi-3",
    "raspberry-pi-4b": "raspberry-pi-4", "rpi1": "raspberry-pi-1", "rpi2": "raspberry-pi-2",
    "rpi3": "raspberry-pi-3", "rpi4": "raspberry-pi-4", "rpi5": "raspberry-pi-5",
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


def name_key(name: str) -> str:
    """Equal for all spellings of a name: "Sandy Bridge", "sandy_bridge"."""
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


def bare(arch: str) -> Target:
    """An architecture as a target, with only what all of its CPUs have."""
    architecture = ARCHITECTURES[arch]
    return Target(arch.replace("_", "-"), architecture, architecture.baseline_features)


def extended(parent: Target, name: str, adds: str) -> Target:
    """`parent` under another name, with the features that `adds` lists."""
    return parent.adding(adds.split()).replace(name=name)


def level(name: str) -> Target:
    model = LEVELS[name]
    parent = level(model.parent) if model.parent in LEVELS else bare(model.parent)
    return extended(parent, name, model.adds)
