"""What a target says of itself, besides the features that it can use. Pure."""

from __future__ import annotations

from typing import NamedTuple

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.targets.catalog import find, lineage
from cpugate.targets.chips import aarch64_models, x86_models
from cpugate.targets.named import named_target
from cpugate.targets.products import cores_of

INTEL, AMD = "GenuineIntel", "AuthenticAMD"


class X86Identity(NamedTuple):
    vendor: str
    family: int
    model: int
    stepping: int


_KVM64 = X86Identity(INTEL, 15, 6, 1)
_QEMU64 = X86Identity(AMD, 15, 107, 1)
_K8 = X86Identity(AMD, 15, 5, 1)


def x86_identity(target: Target) -> X86Identity:
    """That of the chip that its name tells. Otherwise that of the best chip that has no more than
    it, so that a library which goes by the model chooses nothing that the target lacks."""
    unmasked = _unmasked(target)
    generation = unmasked.name
    if not find(generation):  # trying every product's name is slow
        generation = cores_of(generation) or generation
    generation = generation.removesuffix("-celeron").removesuffix("-pentium")
    if generation == "qemu64":
        return _QEMU64
    fitting: dict[int, X86Identity] = {}  # by the number of features
    for name, is_intel, *numbers in x86_models():
        identity = X86Identity(INTEL if is_intel else AMD, *numbers)
        chip = named_target(name)
        if chip.name == generation:
            return identity
        if chip.build_features <= unmasked.features:
            fitting.setdefault(len(chip.build_features), identity)
    if fitting:
        return fitting[max(fitting)]
    return _K8 if "3dnow" in target.features else _KVM64


def named_x86_identity(target: Target) -> X86Identity | None:
    """None unless its name tells the chip, as that of a level or of a recorded machine does not."""
    name = _unmasked(target).name
    is_known = name in ("kvm64", "qemu64") or any(
        named_target(chip).name == name for chip, *_identity in x86_models()
    )
    return x86_identity(target) if is_known else None


def named_aarch64_identity(target: Target) -> tuple[int, int] | None:
    """The implementer and the part of its MIDR_EL1, if its name tells the core."""
    name = _unmasked(target).name
    names = [name, *(model.parent for model in lineage(name))]
    for core in names:
        for chip, implementer, part in aarch64_models():
            if chip == core:
                return implementer, part
    return None


def reported_x86_features(target: Target) -> frozenset[str]:
    """What CPUID claims. Without XSAVE it still claims AVX, so a check must look at both."""
    if "xsave" in target.features:
        return target.features
    claimed = {feature for feature, _why in target.withheld}
    _name, *changes = target.name.split(",")
    if "-xsave" in changes:
        removed = [change[1:] for change in changes if change[0] == "-" and change != "-xsave"]
        claimed |= _unmasked(target).without(removed).features
    rows = feature_table("x86").rows
    return target.features | {feature for feature in claimed if rows[feature].state}


def _unmasked(target: Target) -> Target:
    try:
        return named_target(target.name.partition(",")[0])
    except ConfigError:  # a recorded or a described machine
        return target
