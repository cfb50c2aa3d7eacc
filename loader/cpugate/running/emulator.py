"""The QEMU command that stands in for a target."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import Error
from cpugate.running.qemu import aarch64_features, has_model, x86_switches, x86_unsupported
from cpugate.targets.catalog import lineage
from cpugate.targets.identity import reported_x86_features, x86_identity
from cpugate.targets.named import level_of, named_target

# QEMU can switch each x86 feature. Elsewhere it has whole CPUs; these are our names for them.
_MODELS = {
    "arm": "arm1176 cortex-a8 cortex-a9 cortex-a7 cortex-a15",
    "ppc64le": "power8le power9le power10le",
    "ppc64": "power7 power8 power9 power10",
}
_AARCH64_MODELS = (
    *("cortex-a53", "cortex-a72", "cortex-a76", "neoverse-n1"),
    *("a64fx", "neoverse-v1", "neoverse-n2"),
)
# All that QEMU has, with a cheap signature for pointers in place of the architecture's slow one.
_AARCH64_MAX = "max,pauth-impdef=on"
_X86_BASES = {"x86_64": "qemu64", "x86": "qemu32"}
_IN_X86_BASES = frozenset(
    ["cmov", "mmx", "fxsr", "sse", "sse2", "sse3", "cx16", "lahf_lm", "popcnt"]
)


@dataclass(frozen=True)
class Emulator:
    command: tuple[str, ...]
    surplus: tuple[str, ...] = ()  # features that it has and the target lacks, best first
    lacking: tuple[str, ...] = ()  # and the other way round


def emulator_for(target: Target) -> Emulator:
    if sys.platform != "linux":
        raise Error("QEMU runs single programs only on Linux; set CPUGATE_MAX to try a lower build")
    name = f"qemu-{'i386' if target.arch == 'x86' else target.arch}"
    qemu = shutil.which(name) or shutil.which(f"{name}-static")
    if qemu is None:
        raise Error(f"{name} is not installed; it is in the package qemu-user")
    if target.arch in _X86_BASES:
        emulator = _x86_emulator(qemu, target)
    elif target.arch == "aarch64":
        emulator = _nearest(qemu, target, aarch64_features(qemu, _aarch64_models(target)))
    elif target.arch in _MODELS:
        emulator = _nearest(qemu, target, _named_models(qemu, target.arch))
    elif target.features:
        raise _no_model(target)
    else:
        emulator = Emulator((qemu,))
    # A run on a lower level would try other builds and kernels than the target's.
    if level_of(target.without(emulator.lacking)) != level_of(target):
        raise _cannot_emulate(target, emulator.lacking)
    return emulator


def _x86_emulator(qemu: str, target: Target) -> Emulator:
    switches = x86_switches(qemu)
    claimed = reported_x86_features(target)
    unsupported = x86_unsupported(qemu, _x86_model(target, claimed, switches))
    emulated = target.without([*unsupported, *(target.features - switches.keys())])
    lacking = target.features - emulated.features
    table = feature_table("x86")
    # A library that goes by the model must not choose kernels that QEMU can't run.
    if any(table.rows[name].state for name in lacking):
        emulated = emulated.replace(name="")
    identity = x86_identity(emulated)
    model = _x86_model(target, claimed.difference(lacking, unsupported), switches)
    model += "".join(f",{field}={value}" for field, value in identity._asdict().items())
    return Emulator((qemu, "-cpu", model), lacking=tuple(table.best_first(lacking)))


def _x86_model(target: Target, features: Collection[str], switches: dict[str, str]) -> str:
    words = [_X86_BASES[target.arch]]
    for name, switch in switches.items():
        if name in features:
            words.append(f"+{switch}")
        elif name in _IN_X86_BASES:
            words.append(f"-{switch}")
    return ",".join(words)


def _aarch64_models(target: Target) -> list[str]:
    most = _AARCH64_MAX
    most += "".join(f",{name}=off" for name in ("sve", "sme") if name not in target.features)
    if not target.sve_bits:
        return [*_AARCH64_MODELS, most]
    # A core offers no more than its own width.
    width = f"sve-default-vector-length={target.sve_bits // 8}"
    wide_enough = [
        name for name in _AARCH64_MODELS if named_target(name).sve_bits >= target.sve_bits
    ]
    return [f"{model},{width}" for model in (*wide_enough, most)]


def _named_models(qemu: str, arch: str) -> dict[str, frozenset[str]]:
    """The features of each that this QEMU has, by its name there."""
    models = {
        name.removesuffix("le"): named_target(name).features for name in _MODELS[arch].split()
    }
    return {model: features for model, features in models.items() if has_model(qemu, model)}


def _nearest(qemu: str, target: Target, models: dict[str, frozenset[str]]) -> Emulator:
    """The one that lacks least of what compilers use; then the target's own; then the plainest."""
    if not models:
        raise _no_model(target)
    table = feature_table(target.architecture.isa)
    name = target.name.partition(",")[0]
    ancestors = [name, *(model.parent for model in lineage(name))]
    own_names = [ancestor.removesuffix("le") for ancestor in ancestors]

    def distance(model: str) -> tuple[object, ...]:
        features = models[model]
        is_own = model.partition(",")[0] in own_names
        lacking = table.rank_key(target.build_features - features)
        return lacking, not is_own, table.rank_key(features - target.features)

    best = min(models, key=distance)
    surplus = table.best_first(models[best] - target.features)
    lacking = table.best_first(target.features - models[best])
    return Emulator((qemu, "-cpu", best), tuple(surplus), tuple(lacking))


def _no_model(target: Target) -> Error:
    return Error(f"this QEMU can't emulate {target.name}: it has no such CPU")


def _cannot_emulate(target: Target, lacking: Sequence[str]) -> Error:
    # Only what lowers the level is masked, which also masks all that depends on it.
    of_level = named_target(level_of(target)).features.intersection(lacking)
    rest = target
    masks = ""
    for name in feature_table(target.architecture.isa).plainest_first(of_level):
        if name in rest.features:
            rest = rest.without([name])
            masks += f",-{name}"
    return Error(
        f"this QEMU can't emulate {target.name}: it lacks {', '.join(lacking)}\n"
        f"To run without: --target {target.name}{masks}"
    )
