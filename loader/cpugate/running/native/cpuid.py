"""What a target answers to CPUID and XGETBV, made from this machine's own answers. Pure.

Leaves and bits are from Intel's manual, volume 2A, "CPUID", and AMD's, volume 3, appendix E.
"""

from __future__ import annotations

import struct
from collections.abc import Callable

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.identity import AMD, INTEL, X86Identity, reported_x86_features, x86_identity

Answer = tuple[int, int, int, int]  # EAX, EBX, ECX, EDX
Ask = Callable[[int, int], Answer]  # given a leaf and a subleaf

_REGISTERS = ("eax", "ebx", "ecx", "edx")
_NOTHING = (0, 0, 0, 0)
_EXTENDED = 0x80000000
_BRAND_LEAVES = range(_EXTENDED + 2, _EXTENDED + 5)
_HYPERVISOR_LEAVES = range(0x40000000, 0x50000000)
_XSAVE_LEAF = 0xD
_INTEL_CACHE_LEAF = 4
_AMD_CACHE_LEAF = _EXTENDED + 0x1D  # with the same layout as Intel's
_LEAVES_WITH_SUBLEAVES = (0x7, _XSAVE_LEAF, 0x14, 0x1E, 0x24)
# These tell of topology, address sizes, clocks and AMX's tiles, and stay as this machine has them.
_KEPT_LEAVES = (0x5, 0x6, 0xB, 0x15, 0x16, 0x1D, _EXTENDED + 7, _EXTENDED + 0x1E)
# Of a word that lists features, the bits that stay as they are, since they offer no instruction
# beyond the architecture's first. Any other is cleared, unless the target has its feature.
_KEPT_BITS = {
    "1.0.ebx": 0xFFFFFFFF,  # the size of a cache line, and this core's number
    "1.0.ecx": 1 << 31,  # there is a hypervisor
    "1.0.edx": 0xFFFFFFFF,
    "d.0.ebx": 0xFFFFFFFF,  # the sizes of XSAVE's area, of which the real CPU fills all
    "d.0.ecx": 0xFFFFFFFF,
    "d.1.ebx": 0xFFFFFFFF,
    "1e.0.ebx": 0xFFFFFFFF,
    "80000001.0.edx": 1 << 11 | 1 << 20 | 1 << 29,  # SYSCALL, NX, long mode
    "80000008.0.eax": 0xFFFFFFFF,  # address sizes
    "80000008.0.ecx": 0xFFFFFFFF,  # the number of cores
}
_XSAVE_BIT = 1 << 26  # the table has only the bit that says that the system has enabled it
_X87_AND_SSE_STATE = 0x3
# Intel's leaf 2 has this one descriptor, 0xFF, for "see leaf 4".
_SEE_CACHE_LEAF = (0xFF01, 0, 0, 0)
# AMD's older leaves for caches, for a machine that has none: 32 KiB, 512 KiB and 8 MiB.
_AMD_CACHES = {
    _EXTENDED + 5: (0, 0, 0x20080140, 0x20080140),
    _EXTENDED + 6: (0, 0, 0x02006140, 0x00408140),
}


class ImitatedCpu:
    def __init__(self, target: Target, ask_machine: Ask) -> None:
        self.target = target
        self.identity = x86_identity(target)
        self.brand = f"{target.name}, as run by cpugate"
        self._ask_machine = ask_machine
        self._machine_is_intel = _vendor(ask_machine(0, 0)) == INTEL
        self._table_bits: dict[str, int] = {}  # by word, those that the feature table names
        self._offered_bits: dict[str, int] = {}
        reported = reported_x86_features(target)
        self.xcr0 = _X87_AND_SSE_STATE
        for name, row in feature_table("x86").rows.items():
            if name in target.features:
                self.xcr0 |= row.state
            for word, bit in row.places:
                self._table_bits[word] = self._table_bits.get(word, 0) | 1 << bit
                if name in reported:
                    self._offered_bits[word] = self._offered_bits.get(word, 0) | 1 << bit
        if "xsave" in target.features:
            self._offered_bits["1.0.ecx"] |= _XSAVE_BIT
            self._offered_bits["d.0.eax"] = self.xcr0

    def cpuid(self, leaf: int, subleaf: int) -> Answer:
        is_state_component = leaf == _XSAVE_LEAF and subleaf >= 2
        if leaf in _KEPT_LEAVES or leaf in _HYPERVISOR_LEAVES or is_state_component:
            return self._real(leaf, subleaf)
        if leaf in (0, _EXTENDED):
            ebx, edx, ecx = struct.unpack("<3I", self.identity.vendor.encode())
            return self._highest_leaf(leaf), ebx, ecx, edx
        if leaf in _BRAND_LEAVES:
            text = self.brand.encode("ascii", "replace")[:47].ljust(48, b"\0")
            return struct.unpack_from("<4I", text, 16 * _BRAND_LEAVES.index(leaf))
        if caches := self._caches(leaf, subleaf):
            return caches
        eax, ebx, ecx, edx = self._features(leaf, subleaf if leaf in _LEAVES_WITH_SUBLEAVES else 0)
        if leaf in (1, _EXTENDED + 1):
            eax = _signature(self.identity)
        elif (leaf, subleaf) == (7, 0):
            eax = int(any(word.startswith("7.1.") for word in self._offered_bits))
        return eax, ebx, ecx, edx

    def _features(self, leaf: int, subleaf: int) -> Answer:
        values = []
        for register, real in zip(_REGISTERS, self._real(leaf, subleaf), strict=True):
            word = f"{leaf:x}.{subleaf:x}.{register}"
            kept = real & _KEPT_BITS.get(word, 0) & ~self._table_bits.get(word, 0)
            values.append(kept | self._offered_bits.get(word, 0))
        eax, ebx, ecx, edx = values
        return eax, ebx, ecx, edx

    def _highest_leaf(self, first: int) -> int:
        offered = [int(word.partition(".")[0], 16) for word in self._offered_bits if "." in word]
        if first == _EXTENDED:
            return max(_EXTENDED + 8, *offered)
        lowest = 0xB if self.identity.vendor == INTEL else 1
        return max(lowest, *(leaf for leaf in offered if leaf < _EXTENDED))

    def _caches(self, leaf: int, subleaf: int) -> Answer | None:
        """The two makers tell of caches in different leaves, and libraries ask by the maker."""
        if self.identity.vendor == INTEL and leaf == 2:
            return _SEE_CACHE_LEAF
        if self.identity.vendor == INTEL and leaf == _INTEL_CACHE_LEAF:
            return self._real(leaf if self._machine_is_intel else _AMD_CACHE_LEAF, subleaf)
        if leaf == _EXTENDED + 6 or (self.identity.vendor == AMD and leaf in _AMD_CACHES):
            return _AMD_CACHES[leaf] if self._machine_is_intel else self._real(leaf, 0)
        return None

    def _real(self, leaf: int, subleaf: int) -> Answer:
        # Past its highest leaf, an Intel CPU repeats that one's answer.
        is_known = leaf in _HYPERVISOR_LEAVES or leaf <= self._ask_machine(leaf & _EXTENDED, 0)[0]
        return self._ask_machine(leaf, subleaf) if is_known else _NOTHING


def _vendor(first_leaf: Answer) -> str:
    _, ebx, ecx, edx = first_leaf
    return struct.pack("<3I", ebx, edx, ecx).decode("latin-1")


def _signature(identity: X86Identity) -> int:
    base_family = min(identity.family, 0xF)
    extended_family = identity.family - base_family
    extended_model, base_model = divmod(identity.model, 16)
    extended = extended_family << 20 | extended_model << 16
    return extended | base_family << 8 | base_model << 4 | identity.stepping
