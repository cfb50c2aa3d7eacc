"""The machine that this process runs on."""

from __future__ import annotations

import os
import sys

from cpugate import _native
from cpugate._text import parse_version
from cpugate.cpu.architectures import architecture_of
from cpugate.cpu.detect import detect
from cpugate.cpu.features import FAMILIES, feature_table
from cpugate.cpu.target import SYSTEM_SPELLINGS, System, Target
from cpugate.errors import ConfigError

_detected: Target | None = None


def host() -> Target:
    """This process's CPU and system, less what CPUGATE_MAX and CPUGATE_DISABLE take away."""
    target = hardware_host()
    for variable, narrow in (("CPUGATE_MAX", capped), ("CPUGATE_DISABLE", _disabled)):
        value = os.environ.get(variable, "").strip()
        if value:
            try:
                target = narrow(target, value, f"{variable} takes it away")
            except ConfigError as error:
                raise ConfigError(f"{variable}: {error}") from None
    return target


def hardware_host() -> Target:
    global _detected
    if _detected is None:
        architecture = architecture_of(_native.FAMILY, _native.POINTER_SIZE * 8, sys.byteorder)
        _detected = detect(architecture, _system(), _native)
    return _detected


def capped(target: Target, cap_name: str, why: str) -> Target:
    """`target` with only what the target called `cap_name` has too."""
    from cpugate.cpu.resolve import resolve_target

    cap = resolve_target(cap_name)
    if cap.architecture.family != target.architecture.family:
        raise ConfigError(f"{cap.name} is {cap.arch}, and this process is {target.arch}")
    baseline = target.architecture.baseline.split()
    return target.without(target.features.difference(cap.features, baseline), why)


def _disabled(target: Target, spellings: str, why: str) -> Target:
    table = feature_table(target.architecture.family)
    names = [
        table.named(spelling)
        for spelling in spellings.replace(",", " ").split()
        # One setting may serve a mixed fleet, so another architecture's feature is no slip.
        if table.find(spelling) or not any(feature_table(f).find(spelling) for f in FAMILIES)
    ]
    return target.without(names, why)


def _system() -> System:
    name = SYSTEM_SPELLINGS.get(sys.platform, sys.platform.rstrip("0123456789"))
    libc, version = "", ""
    if name == "linux":
        try:
            libc, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()
        except (OSError, ValueError):
            libc = "musl"
    return System(name, libc, parse_version(version)[:2], _native.page_size(), _native.FLOAT_ABI)
