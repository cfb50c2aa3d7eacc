"""The machine that advice is about: its features, and whether its CPU is a real one."""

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

_VENDOR_LEAF = 0
_SIGNATURE_LEAF = 1
_HYPERVISOR_BIT = 1 << 31  # in that leaf's ECX
_HYPERVISOR_LEAF = 0x40000000
_BRAND_LEAVES = (0x80000002, 0x80000003, 0x80000004)
X86_LEAVES = (_VENDOR_LEAF, _SIGNATURE_LEAF, _HYPERVISOR_LEAF, *_BRAND_LEAVES)
_X86_FLAGS_LINE = re.compile(r"^flags\s*:", re.MULTILINE)  # in /proc/cpuinfo; ARM has "Features"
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


def machine_of(target: Target) -> Machine:
    if target.is_host:
        return this_machine()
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
    return Machine(cpu, is_emulated=bool(_X86_FLAGS_LINE.search(description)))


def x86_machine(cpu: Target, leaves: dict[int, tuple[int, ...]], description: str) -> Machine:
    """From the answers of CPUID for X86_LEAVES, and the text of /proc/cpuinfo."""
    brand = _text(*(word for leaf in _BRAND_LEAVES for word in leaves[leaf]))
    is_guest = bool(leaves[_SIGNATURE_LEAF][2] & _HYPERVISOR_BIT)
    hypervisor = _text(*leaves[_HYPERVISOR_LEAF][1:]) if is_guest else ""
    is_on_other_architecture = bool(description) and not _X86_FLAGS_LINE.search(description)
    chip = _chip(leaves) if is_guest else None
    return Machine(
        cpu,
        brand,
        is_emulated=is_on_other_architecture or bool(_EMULATOR.search(f"{brand} {hypervisor}")),
        is_cpu_model=bool(_MODEL_BRAND.search(brand)),
        hidden=chip.features - cpu.features if chip else frozenset(),
    )


def _chip(leaves: dict[int, tuple[int, ...]]) -> Target | None:
    """By the fields of Intel's manual, volume 2A, "Version Information Returned by CPUID"."""
    _, ebx, ecx, edx = leaves[_VENDOR_LEAF]
    signature = leaves[_SIGNATURE_LEAF][0]
    stepping = signature & 0xF
    model = signature >> 4 & 0xF
    family = signature >> 8 & 0xF
    extended_model = signature >> 16 & 0xF
    extended_family = signature >> 20 & 0xFF
    vendor = _text(ebx, edx, ecx)
    return x86_chip(vendor, family + extended_family, extended_model << 4 | model, stepping)


def _text(*words: int) -> str:
    text = struct.pack(f"<{len(words)}I", *words).decode("latin-1")
    return " ".join(text.strip("\0").split())
