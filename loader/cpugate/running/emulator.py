"""The QEMU command that stands in for a target."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.errors import Error
from cpugate.targets.named import named_target

# QEMU can switch each x86 feature. Elsewhere it has whole CPUs; these are our names for them.
_MODELS = {
    "aarch64": "cortex-a53 cortex-a72 cortex-a76 neoverse-n1 a64fx neoverse-v1 neoverse-n2",
    "arm": "arm1176 cortex-a8 cortex-a9 cortex-a7 cortex-a15",
    "ppc64le": "power8le power9le power10le",
    "ppc64": "power7 power8 power9 power10",
}
_X86_BASES = {"x86_64": "qemu64", "x86": "qemu32"}
_X86_SPELLINGS = {"avx512_vnni": "avx512vnni", "avx512_vbmi2": "avx512vbmi2"}
_X86_SPELLINGS |= {"avx512_bitalg": "avx512bitalg", "sse3": "pni"}
_IN_X86_BASES = "cmov mmx fxsr sse sse2 sse3 cx16 lahf_lm popcnt"


@dataclass(frozen=True)
class Emulator:
    command: tuple[str, ...]
    surplus: tuple[str, ...] = ()  # features that it has and the target lacks


def emulator_for(target: Target) -> Emulator:
    if sys.platform != "linux":
        raise Error("QEMU runs single programs only on Linux; set CPUGATE_MAX to try a lower build")
    name = f"qemu-{'i386' if target.arch == 'x86' else target.arch}"
    qemu = shutil.which(name) or shutil.which(f"{name}-static")
    if qemu is None:
        raise Error(f"{name} is not installed; it is in the package qemu-user")
    if target.arch in _X86_BASES:
        return _x86_emulator(qemu, target)
    if target.arch in _MODELS:
        return _nearest_model(qemu, target)
    if target.features:
        raise _cannot_emulate(target, [])
    return Emulator((qemu,))


def _x86_emulator(qemu: str, target: Target) -> Emulator:
    def model(features: Sequence[str]) -> str:
        switches = [f"-{name}" for name in _IN_X86_BASES.split() if name not in target.features]
        switches += [f"+{_X86_SPELLINGS.get(name, name)}" for name in features]
        return ",".join([_X86_BASES[target.arch], *switches]).replace("_", "-")

    wanted = feature_table("x86").best_first(target.features)
    if not _emulates(qemu, model(wanted)):
        raise _cannot_emulate(target, [n for n in wanted if not _emulates(qemu, model([n]))])
    return Emulator((qemu, "-cpu", model(wanted)))


def _nearest_model(qemu: str, target: Target) -> Emulator:
    def in_qemu(model: Target) -> str:
        return model.name.removesuffix("le")

    table = feature_table(target.architecture.isa)
    models = [named_target(name) for name in _MODELS[target.arch].split()]
    if target.arch == "aarch64":  # QEMU's cores all have the optional cryptographic extension
        models = [model.adding(["pmull", "sha2"]) for model in models]
    fitting = [m for m in models if m.features >= target.features and _emulates(qemu, in_qemu(m))]
    if not fitting:
        raise _cannot_emulate(target, [])
    best = min(
        fitting, key=lambda model: (model.name != target.name, table.rank_key(model.features))
    )
    surplus = table.best_first(best.features - target.features)
    return Emulator((qemu, "-cpu", in_qemu(best)), tuple(surplus))


def _emulates(qemu: str, model: str) -> bool:
    # QEMU makes its CPU, and complains of it, before it finds that the program is empty.
    command = [qemu, "-cpu", model, os.devnull]
    complaints = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    return not re.search("doesn't support|not found|unable to find", complaints, re.IGNORECASE)


def _cannot_emulate(target: Target, lacking: Sequence[str]) -> Error:
    message = f"this QEMU can't emulate {target.name}"
    if not lacking:
        return Error(f"{message}: it has no CPU with all of its features")
    # Masking a feature also masks those that depend on it.
    rest, masks = target, ""
    for name in reversed(lacking):
        if name in rest.features:
            rest, masks = rest.without([name]), f"{masks},-{name}"
    return Error(
        f"{message}: it lacks {', '.join(lacking)}\nTo run without: --target {target.name}{masks}"
    )
