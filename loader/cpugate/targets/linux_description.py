"""/proc/cpuinfo or `lscpu`, as a target. This machine's own features are never read this way."""

from __future__ import annotations

import re

from cpugate.cpu.architectures import ARCHITECTURES, Architecture, architecture_named
from cpugate.cpu.detect import reported_features, up_to
from cpugate.cpu.features import ISAS, feature_table
from cpugate.cpu.target import System, Target
from cpugate.errors import ConfigError
from cpugate.targets import catalog
from cpugate.targets.chips import aarch64_chip, x86_chip
from cpugate.targets.pasted import Fields, number_in

# Flags that tell the instruction set. The first row that fits counts.
_MARKS = {
    "x86": {"fpu", "tsc", "cmov", "sse2"},
    "aarch64": {"fp", "asimd"},
    "arm": {"half", "thumb", "fastmult", "vfp", "edsp", "neon"},
}
# Most Linux kernels show no flag for these, even where programs may use them.
_UNLISTED_X86 = frozenset(
    """
    avx_ifma avx_ne_convert avx_vnni_int8 avx_vnni_int16 cmpccxadd raoint sha512 sm3 sm4 movrs
    avx10_2 apx_f amx_fp16 amx_complex amx_fp8 amx_tf32 amx_avx512 amx_movrs
    """.split()  # noqa: SIM905
)
# ARM11 cores, which claim "CPU architecture: 7".
_ARMV6_PARTS = (0xB02, 0xB36, 0xB56, 0xB76)


def linux_machine(fields: Fields) -> Target | None:
    """None if the fields tell no features."""
    stated = _stated_architecture(fields)
    lists = [flags for flags in _flag_lists(fields) if _isa_of(flags)]
    isas = {_isa_of(flags) for flags in lists}
    if len(isas) > 1:
        raise ConfigError("it describes machines of several architectures; give each a file")
    target: Target | None
    if isas:
        target = _machine_with_flags(fields, lists, isas.pop(), stated)
    elif stated and stated.isa not in ISAS:  # we know no features of it
        target = Target("", stated, frozenset())
    else:
        target = _power_machine(fields, stated)
    return target.replace(name="", system=System("linux")) if target else None


def _stated_architecture(fields: Fields) -> Architecture | None:
    name = fields.first("architecture")
    return ARCHITECTURES["arm"] if name.startswith("armv") else architecture_named(name)


def _flag_lists(fields: Fields) -> list[list[str]]:
    """The distinct lists of flags. /proc/cpuinfo has one for each processor."""
    texts = [text.lower() for text in fields.every("flags", "features")]
    if len(texts) > 1:
        last_key, _value = fields.pairs[-1]
        is_start_of_previous = texts[-2].startswith(texts[-1].rstrip(".… "))
        # A paste that ends within a list tells nothing of that processor.
        if last_key in ("flags", "features") and is_start_of_previous:
            texts.pop()
    return [re.findall(r"[\w.]*\w", text) for text in dict.fromkeys(texts)]


def _isa_of(flags: list[str]) -> str:
    for isa, marks in _MARKS.items():
        if not marks.isdisjoint(flags):
            return isa
    return ""


def _machine_with_flags(
    fields: Fields, lists: list[list[str]], isa: str, stated: Architecture | None
) -> Target:
    if stated and stated.isa == isa:
        architecture = stated
    elif isa == "x86":
        has_long_mode = "lm" in lists[0] or "lahf_lm" in lists[0]
        architecture = ARCHITECTURES["x86_64" if has_long_mode else "x86"]
    else:
        architecture = ARCHITECTURES[isa]
    arm_version = _arm_version(fields) if isa == "arm" else 0
    by_core = [listed_features(architecture, flags, arm_version) for flags in lists]
    target = Target("", architecture, frozenset.intersection(*by_core))
    unshared = frozenset.union(*by_core) - target.features
    if unshared:
        target = target.noting(f"only some of its cores have {_words(unshared)}, so none counts")
    if isa == "arm":
        return target
    chips = [_x86_chip(fields, target.features)] if isa == "x86" else _aarch64_chips(fields)
    return _completed(target, chips)


def listed_features(
    architecture: Architecture, flags: list[str], arm_version: int
) -> frozenset[str]:
    """What a process would detect where the kernel lists these flags.

    Each flag is turned back into its bit, since one bit may stand for several of our features.
    """
    table = feature_table(architecture.isa)
    words = {"arm": up_to(arm_version)}
    for name in table.find_all(flags):
        word, bit = table.rows[name].places[0]
        words[word] = words.get(word, 0) | (1 << bit)
    return table.usable(reported_features(architecture, words))


def _arm_version(fields: Fields) -> int:
    if fields.number("cpu part") in _ARMV6_PARTS:
        return 6
    names = " ".join(fields.every("architecture", "model name", "processor")).lower()
    stated = re.search(r"(?:armv|\(v)([5-9])", names)  # as in "ARMv7 Processor rev 4 (v7l)"
    stated = stated or re.match("([5-9])", fields.first("cpu architecture"))
    if stated:
        return int(stated[1])
    flags = fields.first("flags", "features").split()
    if "vfpv3" in flags:
        return 7
    return 6 if "vfp" in flags else 5


def _x86_chip(fields: Fields, listed: frozenset[str]) -> Target | None:
    return x86_chip(
        fields.first("vendor_id", "vendor id"),
        fields.number("cpu family"),
        fields.number("model"),
        fields.number("stepping"),
        listed,
    )


def _aarch64_chips(fields: Fields) -> list[Target | None]:
    """The named CPU of each kind of core; None for a kind that we don't know."""
    implementers = map(number_in, fields.every("cpu implementer"))
    parts = map(number_in, fields.every("cpu part"))
    kinds = set(zip(implementers, parts, strict=False))
    if kinds:
        return [aarch64_chip(implementer, part) for implementer, part in kinds]
    # lscpu has names in place of the numbers.
    chips = [catalog.find(name) for name in set(fields.every("model name"))]
    return [chip if chip and chip.arch == "aarch64" else None for chip in chips]


def _completed(target: Target, chips: list[Target | None]) -> Target:
    """Add what only the model can tell, and say what nothing can."""
    known = [chip for chip in chips if chip]
    if not known or len(known) < len(chips):
        target = target.noting(
            "its model is not known, so a feature that its kernel has no name for counts as absent"
        )
        return with_sve_width(target, 0)
    name = known[0].name
    expected = frozenset.intersection(*(chip.build_features for chip in known))
    # Most kernels turn RTM off, and all that might list it have a name for it.
    absent = expected - target.features - {"rtm"}
    if absent and target.architecture.isa == "x86" and absent <= _UNLISTED_X86:
        target = target.replace(features=target.features | absent)
        target = target.noting(f"its kernel has no flags for {_words(absent)}; {name} has them")
    elif absent:
        target = target.noting(
            f"{name} has {_words(absent)}, which this does not list; what is not listed counts "
            f"as absent, and if only an old kernel hides one, add it as in FILE,+{min(absent)}"
        )
    return with_sve_width(target, known[0].sve_bits)


def with_sve_width(target: Target, bits: int) -> Target:
    if "sve" not in target.features:
        return target
    if not bits:
        return target.noting("its SVE width is not known, so no build for a fixed width passes")
    return target.replace(sve_bits=bits)


def _power_machine(fields: Fields, stated: Architecture | None) -> Target | None:
    """POWER has no flags, only a name: "POWER9 (architected), altivec supported"."""
    text = fields.first("cpu", "model name").lower()
    cpu = _power_cpu(text)
    if cpu is None:
        return None
    if "altivec" not in text and "," in text:
        cpu = cpu.without(["altivec"])
    if stated:
        return cpu.replace(architecture=stated)
    if "arch_2_07" not in cpu.features:  # before POWER8, Linux was big-endian
        return cpu
    return cpu.replace(architecture=ARCHITECTURES["ppc64le"]).noting(
        "/proc/cpuinfo does not tell POWER's byte order, and little-endian is assumed; "
        "`lscpu` tells it"
    )


def _power_cpu(text: str) -> Target | None:
    generation = re.match(r"power\d+", text)
    if generation:
        return catalog.find(generation[0])
    if text.startswith("ppc970"):
        return catalog.find("970")
    if re.match(r"74[05]\d", text):  # the G4
        return catalog.find("7400")
    return None


def _words(features: frozenset[str]) -> str:
    return ", ".join(sorted(features))
