"""Named CPUs that no compiler defines, and where real chips differ from what compilers say."""

from cpugate.cpu.arm_features import (
    AARCH64_VERSIONS,
    aarch64_version_features,
    aarch64_version_on_request,
)
from cpugate.targets.models import Model

_CRYPTO = "pmull sha2"  # with their prerequisites, aes and sha1


def _aarch64_versions() -> list[Model]:
    """armv8.1a and its successors. The first version, armv8a, is a level."""
    models = []
    for major, minor in AARCH64_VERSIONS[1:]:
        features = aarch64_version_features(major, minor) + aarch64_version_on_request(major, minor)
        models.append(Model(f"armv{major}.{minor}a", "armv8a", " ".join(features)))
    return models


# The columns are the name, the parent, the features added to it, and the compilers' flags.
# fmt: off
MACHINES = {row.name: row for row in (
    # archspec's names.
    Model("icelake",        "icelake-client", "", "-march=icelake-client"),
    Model("thunderx2",      "thunderx2t99"),
    *_aarch64_versions(),

    # Parts that were sold with less than their core's name means: mostly Pentiums and Celerons.
    Model("penryn-celeron",      "penryn", lacks="sse4_1"),
    Model("westmere-celeron",    "westmere", lacks="sse4_1 pclmulqdq"),
    Model("sandybridge-celeron", "sandybridge", lacks="avx"),
    Model("ivybridge-celeron",   "ivybridge", lacks="avx rdrand"),
    Model("haswell-celeron",     "haswell", lacks="avx bmi1 bmi2"),
    Model("broadwell-celeron",   "broadwell", lacks="avx bmi1 bmi2 adx"),
    Model("skylake-celeron",     "skylake", lacks="avx bmi1 bmi2 adx"),
    Model("neoverse-n2-nobitperm", "neoverse-n2", lacks="svebitperm"),
    # And with more.
    Model("haswell-server",      "haswell", "aes", "-march=haswell"),
    Model("broadwell-server",    "broadwell", "aes rtm", "-march=broadwell"),

    # Proxmox's default, from its CPUConfig.pm.
    Model("x86-64-v2-aes",  "x86-64-v2", "aes"),
    # Newer than the QEMU of `cpu_tables`; from libvirt's src/cpu_map.
    Model("epyc-genoa",     "zen4"),
    Model("epyc-turin",     "zen5"),

    Model("graviton",       "cortex-a72", _CRYPTO),
    Model("graviton2",      "neoverse-n1", _CRYPTO),
    Model("graviton3",      "neoverse-v1", f"{_CRYPTO} sha3 sha512 sm3 sm4"),
    Model("graviton3e",     "graviton3"),
    Model("graviton4",      "neoverse-v2", f"{_CRYPTO} sha3 sha512 sveaes svesha3", lacks="mte"),
    Model("ampere-altra",   "neoverse-n1", _CRYPTO),

    # gcc needs to be told these cores' floating-point units.
    Model("arm1176",        "armv6"),
    Model("cortex-a8",      "armv7-neon"),
    Model("cortex-a9",      "armv7-neon", "vfphalf", "-mcpu=cortex-a9 -mfpu=neon-fp16"),
    Model("cortex-a7",      "armv7-neon", "vfpv4 idiva", "-mcpu=cortex-a7 -mfpu=neon-vfpv4"),
    Model("cortex-a15",     "cortex-a7", "", "-mcpu=cortex-a15 -mfpu=neon-vfpv4"),

    # Before the Pi 5, none has the cryptographic extension.
    Model("raspberry-pi-1",      "arm1176"),
    Model("raspberry-pi-zero",   "arm1176"),
    Model("raspberry-pi-2",      "cortex-a7"),
    Model("raspberry-pi-3",      "cortex-a53"),
    Model("raspberry-pi-zero-2", "cortex-a53"),
    Model("raspberry-pi-4",      "cortex-a72"),
    Model("raspberry-pi-400",    "cortex-a72"),
    Model("raspberry-pi-5",      "cortex-a76", _CRYPTO),
    Model("raspberry-pi-500",    "raspberry-pi-5"),
    Model("raspberry-pi-cm1",    "raspberry-pi-1"),
    Model("raspberry-pi-cm3",    "raspberry-pi-3"),
    Model("raspberry-pi-cm4",    "raspberry-pi-4"),
    Model("raspberry-pi-cm5",    "raspberry-pi-5"),

    Model("ppc64",          "ppc64", "power4"),
    Model("ppc64le",        "ppc64le", "arch_2_07 vsx vcrypto", "-mcpu=power8"),
    Model("power11",        "power10"),
    Model("power11le",      "power10le"),
)}

# What a compiler claims for a CPU, and chips of that name lack. A pair, as in gcc's
# "cortex-a72.cortex-a53", goes by its first core.
OVERSTATED = {
    # clang assumes the cryptographic extension, which is the chip maker's option.
    **{f"cortex-a{number}": "aes sha1" for number in (32, 34, 35, 53, 57, 72, 73)},
    "a64fx": "aes",
    "btver1": "xsave",
    **dict.fromkeys(("pwr3", "pwr4", "pwr5", "pwr5x"), "altivec"),
}
# What chips have, though compilers turn it on only when asked.
UNDERSTATED = {
    **dict.fromkeys((
        "skylake-avx512", "skx", "cascadelake", "cooperlake", "icelake-server", "sapphirerapids",
        "emeraldrapids", "graniterapids", "graniterapids-d",
    ), "rtm"),
    **dict.fromkeys(("pwr9", "pwr10", "pwr11"), "ieee128"),
    "power6": "altivec",
    "tsv110": "jscvt fcma",
    "iwmmxt": "armv5 edsp iwmmxt",
    "xscale": "edsp",
}

# The width of SVE's registers. A machine has its core's.
SVE_BITS = {
    "a64fx": 512, "neoverse-v1": 256, "zeus": 256,
    **dict.fromkeys((
        "neoverse-n2", "neoverse-n3", "neoverse-v2", "neoverse-v3", "neoverse-v3ae", "demeter",
        "grace", "cobalt-100", "olympus", "cortex-a510", "cortex-a520", "cortex-a710",
        "cortex-a715", "cortex-a720", "cortex-a725", "cortex-x2", "cortex-x3", "cortex-x4",
        "cortex-x925",
    ), 128),
}

# What `cpugate targets` lists beside the levels, oldest first.
COMMON = """
    kvm64 qemu64 x86-64-v2-aes core2 nehalem sandybridge ivybridge haswell skylake skylake-celeron
    skylake-avx512 icelake-server sapphirerapids alderlake goldmont-plus zen2 zen3 zen4
    raspberry-pi-zero raspberry-pi-3 raspberry-pi-4 raspberry-pi-5 graviton2 graviton3 graviton4
    m1 m4
"""
# fmt: on
