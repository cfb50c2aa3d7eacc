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
    lists = _flag_lists(fields)
    isas = {_isa_of(flags) for flags in lists} - {""}
    if len(isas) > 1:
        raise ConfigError("it describes machines of several architectures; give each a file")
    if isas:
        target = _listed(fields, lists, isas.pop(), stated)
    elif stated and stated.isa not in ISAS:
        target = Target("", stated, frozenset())
    elif power := _power(fields, stated):
        target = power
    else:
        return None
    return target.replace(name="", system=System("linux"))


def _stated_architecture(fields: Fields) -> Architecture | None:
    name = fields.first("architecture")
    return ARCHITECTURES["arm"] if name.startswith("armv") else architecture_named(name)


def _flag_lists(fields: Fields) -> list[list[str]]:
    texts = [text.lower() for text in fields.every("flags", "features")]
    # A paste that ends within a list tells nothing of that processor.
    ends_in_a_list = len(texts) > 1 and fields.pairs[-1][0] in ("flags", "features")
    if ends_in_a_list and texts[-2].startswith(texts[-1].rstrip(".… ")):
        texts.pop()
    return [re.findall(r"[\w.]*\w", text) for text in dict.fromkeys(texts)]


def _isa_of(flags: list[str]) -> str:
    return next((isa for isa, marks in _MARKS.items() if marks.intersection(flags)), "")


def _listed(
    fields: Fields, lists: list[list[str]], isa: str, stated: Architecture | None
) -> Target:
    lists = [flags for flags in lists if _isa_of(flags)]
    if stated and stated.isa == isa:
        architecture = stated
    elif isa == "x86":
        architecture = ARCHITECTURES["x86_64" if {"lm", "lahf_lm"} & {*lists[0]} else "x86"]
    else:
        architecture = ARCHITECTURES[isa]
    version = _arm_version(fields) if isa == "arm" else 0
    each = [listed_features(architecture, flags, version) for flags in lists]
    target = Target("", architecture, frozenset.intersection(*each))
    if unshared := frozenset.union(*each) - target.features:
        target = target.noting(f"only some of its cores have {_words(unshared)}, so none counts")
    return target if isa == "arm" else _completed(target, _chips(fields, isa))


def listed_features(architecture: Architecture, flags: list[str], version: int) -> frozenset[str]:
    """What a process would detect where the kernel lists these flags."""
    table = feature_table(architecture.isa)
    words = {"arm": up_to(version)}
    for name in filter(None, map(table.find, flags)):
        word, bit = table.rows[name].reported.split()[0].split(":")
        words[word] = words.get(word, 0) | 1 << int(bit)
    return table.usable(reported_features(architecture, words))


def _arm_version(fields: Fields) -> int:
    if fields.number("cpu part") in _ARMV6_PARTS:
        return 6
    texts = " ".join(fields.every("architecture", "model name", "processor"))
    stated = re.findall(r"(?:armv|\(v)([5-9])", texts.lower())
    stated += re.findall("^[5-9]", fields.first("cpu architecture"))
    if not stated:
        flags = fields.first("flags", "features").split()
        return 7 if "vfpv3" in flags else 6 if "vfp" in flags else 5
    return int(stated[0])


def _chips(fields: Fields, isa: str) -> list[Target | None]:
    """The named CPU of each kind of core."""
    if isa == "x86":
        vendor = fields.first("vendor_id", "vendor id")
        return [x86_chip(vendor, *map(fields.number, ("cpu family", "model", "stepping")))]
    numbers = (map(number_in, fields.every(key)) for key in ("cpu implementer", "cpu part"))
    chips = [aarch64_chip(*pair) for pair in set(zip(*numbers, strict=False))]
    named = map(catalog.find, set(fields.every("model name")))
    return chips or [chip if chip and chip.arch == "aarch64" else None for chip in named]


def _completed(target: Target, chips: list[Target | None]) -> Target:
    """Add what only the model can tell, and say what nothing can."""
    known = [chip for chip in chips if chip]
    if not known or len(known) < len(chips):
        target = target.noting(
            "its model is not known, so a feature that its kernel has no name for counts as absent"
        )
        return with_sve_width(target, 0)
    name = known[0].name
    # Most kernels turn RTM off, and all that might list it have a name for it.
    absent = frozenset.intersection(*(chip.features for chip in known)) - target.features - {"rtm"}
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


def _power(fields: Fields, stated: Architecture | None) -> Target | None:
    """POWER has no flags, only a name: "POWER9 (architected), altivec supported"."""
    text = fields.first("cpu", "model name").lower()
    match = re.match(r"(power\d+)|ppc(970)|(74[05])\d", text)
    cpu = match and catalog.find(match[1] or match[2] or "7400")
    if not cpu:
        return None
    if "altivec" not in text and "," in text:
        cpu = cpu.without(["altivec"])
    if stated:
        return cpu.replace(architecture=stated)
    if "arch_2_07" not in cpu.features:
        return cpu
    return cpu.replace(architecture=ARCHITECTURES["ppc64le"]).noting(
        "/proc/cpuinfo does not tell POWER's byte order, and little-endian is assumed; "
        "`lscpu` tells it"
    )


def _words(features: frozenset[str]) -> str:
    return ", ".join(sorted(features))
