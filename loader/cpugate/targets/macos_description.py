"""What `sysctl -a` prints on macOS, as a target."""

from __future__ import annotations

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.detect import macos_words, reported_features
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.chips import x86_chip
from cpugate.targets.named import named_target
from cpugate.targets.pasted import Fields
from cpugate.targets.systems import describe_system
from cpugate.targets.untold import with_likely_on_request

_MAIN_LIST = "machdep.cpu.features"
# The other lists, each with the leaf of CPUID that it shows.
_LEAVES = {"machdep.cpu.leaf7_features": "7.", "machdep.cpu.extfeatures": "80000001."}
_X86_SPELLINGS = {"AVX1.0": "avx", "CLFSOPT": "clflushopt"}


def macos_machine(fields: Fields) -> Target | None:
    """None if the fields tell no features."""
    if fields.first(_MAIN_LIST):
        target = _intel(fields)
    elif any(key.startswith("hw.optional.arm") and value == "1" for key, value in fields.pairs):
        target = _apple_silicon(fields)
    else:
        return None
    page_size = max(fields.number("hw.pagesize"), 0)
    return target.replace(system=describe_system("macos", page_size=page_size))


def _intel(fields: Fields) -> Target:
    architecture = ARCHITECTURES["x86_64"]
    table = feature_table("x86")
    flags = " ".join(fields.every(_MAIN_LIST, *_LEAVES)).upper().split()
    listed = table.find_all(_X86_SPELLINGS.get(flag, flag) for flag in flags)
    target = Target("", architecture, table.usable(architecture.baseline_features.union(listed)))
    target = with_likely_on_request(target)  # the lists name few of those
    if fields.number("sysctl.proc_translated") == 1:
        return target.noting("it was saved under Rosetta, and describes that emulator")
    chip = _likeliest_chip(fields, target.features)
    for key, leaf in _LEAVES.items():
        of_leaf = {name for name in chip.features if table.rows[name].places[0][0].startswith(leaf)}
        uncovered = table.usable(target.features | of_leaf) - target.features
        if uncovered and not fields.first(key):
            target = target.replace(features=target.features | uncovered)
            target = target.noting(f"it lacks {key}, whose features are taken from {chip.name}")
    return target


def _likeliest_chip(fields: Fields, listed: frozenset[str]) -> Target:
    """By its model, or else the oldest of Apple's Intel CPUs that has what is listed."""
    family = fields.number("machdep.cpu.family")
    model = fields.number("machdep.cpu.model")
    chip = x86_chip("Intel", family, model, listed=listed)
    if chip and ("fma" in chip.features) == ("fma" in listed):
        return chip
    return named_target("haswell" if "fma" in listed else "core2")


def _apple_silicon(fields: Fields) -> Target:
    def sysctl(name: str) -> int | None:
        value = fields.number(name.lower())
        return None if value < 0 else value

    architecture = ARCHITECTURES["aarch64"]
    reported = reported_features(architecture, macos_words(sysctl))
    target = Target("", architecture, feature_table("aarch64").usable(reported))
    if sysctl("hw.optional.arm.FEAT_BF16") is None:
        return target.noting("it has no hw.optional.arm.FEAT_BF16, so it is taken as an M1")
    return target
