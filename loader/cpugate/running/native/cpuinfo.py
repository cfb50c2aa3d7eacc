"""This machine's /proc/cpuinfo, as a target would have it. Pure."""

from __future__ import annotations

import re

from cpugate.cpu.features import feature_table
from cpugate.running.native.cpuid import ImitatedCpu

# Linux's flags that every x86-64 CPU has, or that say nothing of instructions.
_KEPT_FLAGS = re.compile(
    "fpu|vme|de|pse|tsc|msr|pae|mce|cx8|apic|sep|mtrr|pge|mca|pat|pse36|clflush|ht|syscall|nx|lm"
    "|constant_tsc|nonstop_tsc|nopl|cpuid|hypervisor"
)
_LINE = re.compile(r"^(?P<key>[\w ]+?)(?P<colon>\s*:) ?(?P<value>.*)$", re.MULTILINE)


def imitated_cpuinfo(real: str, cpu: ImitatedCpu) -> str:
    identity = cpu.identity
    values = {
        "vendor_id": identity.vendor,
        "cpu family": identity.family,
        "model": identity.model,
        "model name": cpu.brand,
        "stepping": identity.stepping,
        "cpuid level": cpu.cpuid(0, 0)[0],
    }

    def imitated(line: re.Match[str]) -> str:
        key = line["key"]
        if key == "flags":
            return f"{key}{line['colon']} {' '.join(_flags(line['value'].split(), cpu))}"
        return f"{key}{line['colon']} {values[key]}" if key in values else line[0]

    return _LINE.sub(imitated, real)


def _flags(real: list[str], cpu: ImitatedCpu) -> list[str]:
    table = feature_table("x86")
    return [
        flag
        for flag in real
        if _KEPT_FLAGS.fullmatch(flag) or table.find(flag) in cpu.target.features
    ]
