"""What `sysctl -a` prints on macOS, as a target."""

from __future__ import annotations

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.detect import macos_words, reported_features
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.pasted import Fields
from cpugate.targets.systems import describe_system

_X86_LISTS = [f"machdep.cpu.{name}" for name in ("features", "leaf7_features", "extfeatures")]
_X86_SPELLINGS = {"AVX1.0": "avx", "CLFSOPT": "clflushopt"}


def macos_machine(fields: Fields) -> Target | None:
    """None if the fields tell no features."""
    if fields.first(_X86_LISTS[0]):
        target = _intel(fields)
    elif any(key.startswith("hw.optional.arm") and value == "1" for key, value in fields.pairs):
        target = _apple_silicon(fields)
    else:
        return None
    page_size = max(fields.number("hw.pagesize"), 0)
    return target.replace(system=describe_system("macos", page_size=page_size))


def _intel(fields: Fields) -> Target:
    table, architecture = feature_table("x86"), ARCHITECTURES["x86_64"]
    flags = " ".join(fields.every(*_X86_LISTS)).upper().split()
    listed = filter(None, (table.find(_X86_SPELLINGS.get(flag, flag)) for flag in flags))
    target = Target("", architecture, table.usable([*listed, *architecture.baseline.split()]))
    if fields.number("sysctl.proc_translated") == 1:
        return target.noting("it was saved under Rosetta, and describes that emulator")
    for key in _X86_LISTS:
        if not fields.first(key) and ("f16c" in target.features or key.endswith("extfeatures")):
            target = target.noting(f"it lacks {key}, whose features count as absent")
    return target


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
