"""The CPU labels that file names carry. A label groups builds; it never proves anything."""

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.targets.models import LEVELS

# The named CPUs that projects build for. The catalog of all would slow the loader's start, and
# has everyday words such as "atom" and "cell".
_CPUS = """
    pentium2 pentium3 prescott nocona core2 nehalem westmere sandybridge ivybridge haswell broadwell
    skylake mic-knl skylake-avx512 cannonlake cascadelake icelake sapphirerapids alderlake arrowlake
    arrowlake-s k10 bulldozer piledriver steamroller excavator zen zen2 zen3 zen4 zen5 zen6
    power7 power8 power9 power10 armv8.1a armv8.2a armv8.3a armv8.4a armv8.5a armv8.6a armv9.0a
    armv9.2a thunderx2 a64fx cortex-a72 neoverse-n1 neoverse-v1 neoverse-v2 neoverse-n2 ampere1
    ampere1a neoverse-v3ae olympus m1 m2 m3 m4 u74mc x60
    penryn bonnell silvermont goldmont goldmont-plus tremont tigerlake rocketlake raptorlake
    meteorlake lunarlake pantherlake emeraldrapids sierraforest diamondrapids btver1 btver2
    znver1 znver2 znver3 znver4 znver5 bdver1 bdver2 bdver3 bdver4 amdfam10 knl skylakex
    icelake-client icelake-server x86-64-v1 x86-64-v2-aes amd64 arm64 i386 kvm64 qemu64
    armv8.7a armv8.8a armv8.9a armv9.1a armv9.3a armv9.4a apple-m1 apple-m2 apple-m3 apple-m4
    graviton graviton1 graviton2 graviton3 graviton3e graviton4 neoverse-n3 neoverse-v3 arm1176
    cortex-a7 cortex-a8 cortex-a9 cortex-a15 cortex-a53 cortex-a55 cortex-a76 cortex-a78
    raspberry-pi-zero raspberry-pi-2 raspberry-pi-3 raspberry-pi-4 raspberry-pi-5
"""
# What projects call the build that needs nothing.
_PLAIN = "baseline generic portable fallback scalar polyfill def x64 noavx noavx2 nosse nosimd"
# Vector extensions and other projects' words. "aes" or "crc32" in a name says what a library does.
_CUSTOMARY = """
    sse sse2 sse3 ssse3 sse4 sse41 aesni clmul pclmul pclmulqdq shani
    sse42 sse4.1 sse4.2 avx avx2 fma fma3 fma4 f16c bmi2 avx-vnni avxvnni avx512 avx512f avx512bw
    avx512vl avx512dq avx512-skx avx512-icl avx512-spr avx512-vnni avx512vnni avx512-bf16
    avx512-vbmi amx cooperlake graniterapids neon asimd asimdhp asimddp dotprod i8mm sve sve2
    armv8 armv8-a armv9 armv9-a altivec vsx vsx2 vsx3 power11
"""
# Several builds for one version of ARM.
_NUMBERED = """
    armv8.0_1 armv8.0_2 armv8.0_3 armv8.2_1 armv8.2_2 armv8.2_3 armv8.6_1 armv8.6_2 armv8.6_3
    armv9.2_1 armv9.2_2 armv9.2_3
"""
_DASHED = [f"armv8.{minor}-a" for minor in range(1, 10)]


def words(label: str) -> tuple[str, ...]:
    """The form in which labels are compared: `X86_64-v3` gives ("x86", "64", "v3")."""
    found = label.lower().replace("_", "-").replace(".", "-").split("-")
    if "+" in label:
        # What follows a plus only tells builds apart: `kvm64+aes` has the label `kvm64`.
        found = [word.partition("+")[0] for word in found]
    return tuple(found)


_ALL_LABELS = (
    *ARCHITECTURES,
    *LEVELS,
    *_CPUS.split(),
    *_PLAIN.split(),
    *_CUSTOMARY.split(),
    *_NUMBERED.split(),
    *_DASHED,
    "plain",  # the one build of CPUGATE_TARGETS=plain
)
LABELS = frozenset(map(words, _ALL_LABELS))
PLAIN = frozenset(map(words, _PLAIN.split()))
# These also say what a library does, so `raw_aesni.so` is a build of `raw_aes.so`.
SUBJECTS = {"aesni": "aes", "shani": "sha"}
# Everyday words too: `model_m1.so` and `model_m2.so` are two libraries.
_EVERYDAY = "m1 m2 m3 m4 k10 x60 zen alpha arm olympus def plain"
ONLY_AFTER_A_DOT = frozenset(map(words, _EVERYDAY.split()))
# These name the build that needs nothing only where its siblings have labels.
_FALLBACKS = "plain def default none std basic ref reference vanilla"
PLAIN_AMONG_LABELS = frozenset(_FALLBACKS.split())


def label_for(target_name: str) -> str:
    """A target's name as it stands in a file name: `haswell,-fma` gives `haswell-no-fma`.

    A name that is no label follows its level: `m5.large` gives `x86-64-v4+m5large`.
    """
    name, *changes = target_name.split(",")
    label = name.removesuffix(":32")
    if words(label) not in LABELS:
        from cpugate.targets.named import level_of, named_target

        label = f"{level_of(named_target(label))}+{_squeezed(label)}"
    if name.endswith(":32"):
        label += "-32bit"
    for change in changes:
        label += f"-no-{change[1:]}" if change[0] == "-" else f"+{_squeezed(change)}"
    return label


def target_name_for(label: str) -> str:
    """The reverse of `label_for`, as far as there is one. The result may name no target."""
    return label.replace("-no-", ",-").replace("+", ",+")


def _squeezed(name: str) -> str:
    return "".join(filter(str.isalnum, name))
