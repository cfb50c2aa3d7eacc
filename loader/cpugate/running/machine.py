"""The machine that a program crashed on: its features, and whether its CPU is a real one."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from pathlib import Path

from cpugate import _native
from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.targets.catalog import is_virtual
from cpugate.targets.chips import x86_chip

_HYPERVISOR_BIT, _HYPERVISOR_LEAF = 1 << 31, 0x40000000
_BRAND_LEAVES = (0x80000002, 0x80000003, 0x80000004)
# QEMU's own names, as in "Intel Core Processor (Haswell)". A real chip's has a model number.
_MODEL_BRAND = re.compile(
    r"QEMU Virtual|Common .*KVM|Processor \(|[Cc]lass|Westmere E56xx|\dxx|EPYC(-\w+)? Processor"
)
_EMULATOR = re.compile(r"VirtualApple|QEMU TCG|TCGTCG")


@dataclass(frozen=True)
class Machine:
    cpu: Target
    brand: str = ""
    is_emulated: bool = False  # by Rosetta or QEMU, and not at our request
    is_cpu_model: bool = False  # a hypervisor's stand-in for the real CPU
    hidden: frozenset[str] = frozenset()  # what its chip has, and a hypervisor does not pass on


def target_machine(target: Target) -> Machine:
    return Machine(target, is_cpu_model=is_virtual(target.name.partition(",")[0]))


def this_machine() -> Machine:
    cpu = hardware_host()
    try:
        description = Path("/proc/cpuinfo").read_text(errors="replace")
    except OSError:
        description = ""
    if cpu.architecture.isa == "x86":
        return x86_machine(cpu, {leaf: _native.cpuid(leaf, 0) for leaf in X86_LEAVES}, description)
    # An emulator of single programs shows the real machine's file.
    return Machine(cpu, is_emulated=bool(re.search(r"^flags\s*:", description, re.MULTILINE)))


X86_LEAVES = (0, 1, _HYPERVISOR_LEAF, *_BRAND_LEAVES)


def x86_machine(cpu: Target, leaves: dict[int, tuple[int, ...]], description: str) -> Machine:
    """From the answers of CPUID for X86_LEAVES, and the text of /proc/cpuinfo."""
    brand = _text(*(word for leaf in _BRAND_LEAVES for word in leaves[leaf]))
    signature, is_guest = leaves[1][0], bool(leaves[1][2] & _HYPERVISOR_BIT)
    hypervisor = _text(*leaves[_HYPERVISOR_LEAF][1:]) * is_guest
    is_foreign = bool(description) and not re.search(r"^flags\s*:", description, re.MULTILINE)
    chip = x86_chip(
        _text(leaves[0][1], leaves[0][3], leaves[0][2]),
        (signature >> 8 & 0xF) + (signature >> 20 & 0xFF),
        (signature >> 4 & 0xF) | (signature >> 12 & 0xF0),
        signature & 0xF,
    )
    return Machine(
        cpu,
        brand,
        is_foreign or bool(_EMULATOR.search(f"{brand} {hypervisor}")),
        bool(_MODEL_BRAND.search(brand)),
        chip.features - cpu.features if chip and is_guest else frozenset(),
    )


def _text(*words: int) -> str:
    return " ".join(struct.pack(f"<{len(words)}I", *words).decode("latin-1").strip("\0").split())
