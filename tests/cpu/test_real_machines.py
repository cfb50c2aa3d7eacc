"""Answers recorded from hardware, against detection and the named CPUs.

The CPUID values were recorded by anrieff/libcpuid's tests and by InstLatx64, and the ARM words by
pytorch/cpuinfo.
"""

import pytest

from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.detect import detect
from cpugate.cpu.target import System
from cpugate.targets.chips import x86_chip
from cpugate.targets.named import named_target
from cpugate.targets.resolve import resolve_name

REGISTERS = "0.0.a 1.0.a 1.0.c 1.0.d 7.0.a 7.0.b 7.0.c 7.0.d 7.1.a 7.1.d 80000001.0.c 80000001.0.d"
# The brand, its named CPU, what it has beyond that, and REGISTERS followed by the XCR0 it supports.
# fmt: off
CHIPS = [
    ("Intel Pentium E5200", "penryn-celeron", "",
     "a 10676 e39d bfebfbff 0 0 0 0 0 0 1 20100000 7280202"),
    ("Intel Pentium P6100", "westmere-celeron", "",
     "b 20655 82e39d bfebfbff 0 0 0 0 0 0 1 28100000 1"),
    ("Intel Pentium G840", "sandybridge-celeron", "",
     "d 206a7 d9ae3bf bfebfbff 0 0 0 0 0 0 1 28000000 3"),
    ("Intel Celeron G1610", "ivybridge-celeron", "",
     "d 306a9 d9ae3bf bfebfbff 0 281 0 0 0 0 1 28100000 3"),
    ("Intel Pentium 4405U", "skylake-celeron", "",
     "16 406e3 4ffaebbf bfebfbff 0 2942607 0 c000000 0 0 121 2c100800 3"),
    ("Intel Core i7-1065G7", "icelake-client", "",
     "1b 706e5 7ffafbbf bfebfbff 0 f2bf27ef 40405f4e bc000410 0 0 121 2c100000 2e7"),
    ("AMD E-350", "btver1", "",
     "6 500f10 802209 178bfbff 0 0 0 0 0 0 35ff 2fd3fbff 0"),
    ("Intel Celeron J4105", "goldmont-plus", "",
     "18 706a1 4ff8ebbf bfebfbff 0 2294e287 40400004 2c000000 0 0 101 2c100000 1b"),
    ("Intel Core i5-1135G7", "tigerlake", "",
     "1b 806c1 7ffafbbf bfebfbff 0 f3bfa7eb 18c05fce fc100510 0 0 121 2c100000 2e7"),
    ("Intel Xeon Gold 6130", "skylake-avx512", "",
     "16 50654 7ffefbff bfebfbff 0 d39ffffb 8 0 0 0 121 2c100800 2ff"),
    ("AMD Ryzen 7 9700X", "zen5", "",
     "10 b40f40 7ed8320b 178bfbff 1 f1bf97ab 19405fce 10000110 30 0 75c237ff 2fd3fbff 2e7"),
    ("Intel Core Ultra 7 265K", "arrowlake-s", "",
     "23 c0662 7ffafbff bfebfbff 2 239ca7eb 994027ac fc18c430 44c009d7 40430 121 2c100800 207"),
    ("Intel Core i5-4258U", "haswell", "aes",
     "d 40651 7ffafbbf bfebfbff 0 27ab 0 0 0 0 21 2c100800 7"),
]
# fmt: on


class X86Chip:
    def __init__(self, values):
        *numbers, self.xcr0 = (int(word, 16) for word in values.split())
        self.registers = dict(zip(REGISTERS.split(), numbers, strict=True))
        self.registers["80000000.0.a"] = 0x80000008

    def cpuid(self, leaf, subleaf):
        return tuple(self.registers.get(f"{leaf:x}.{subleaf}.{name}", 0) for name in "abcd")

    def xgetbv(self):
        return self.xcr0


@pytest.mark.parametrize(("brand", "name", "more", "values"), CHIPS, ids=[c[0] for c in CHIPS])
def test_an_x86_chip_has_just_what_its_name_means(brand, name, more, values):
    chip = X86Chip(values)
    features = detect(ARCHITECTURES["x86_64"], System("linux"), chip).features
    # Some of the Penryns have XSAVE.
    optional = {"xsave"} if name.startswith("penryn") else set()
    # The leaves of these were not recorded, or the system had not enabled them.
    optional |= {"xsaveopt", "xsavec", "clzero", "rdpru", "pku"}
    assert features - optional == named_target(name).features.union(more.split()) - optional
    signature = chip.registers["1.0.a"]
    family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF)
    model = (signature >> 4 & 0xF) | (signature >> 12 & 0xF0)
    assert x86_chip(brand, family, model).name == name.removesuffix("-celeron")
    by_its_box = named_target(brand).features
    assert by_its_box - optional == features - optional - {"rtm"}


class ArmDevice:
    def __init__(self, *words):
        self.hwcaps = lambda: words


@pytest.mark.parametrize(
    ("hwcap", "hwcap2", "platform", "name"),
    [
        (0x37B0D6, 0x1F, "v8l", "graviton:32"),  # an arm64 kernel, which never reports VFPD32
        (0x27B0D6, 0x0, "v8l", "cortex-a53:32,-crc32"),
        (0x3FB0D6, 0x1F, "v7l", "graviton:32"),  # a 32-bit kernel on an ARMv8 CPU
        (0x7B0D7, 0x0, "v7l", "cortex-a7"),  # a kernel from before VFPD32
        (0xFB0D7, 0x0, "v7l", "cortex-a7"),
        (0x38D7, 0x0, "v7l", "cortex-a8"),
    ],
)
def test_a_32_bit_arm_process_keeps_neon(hwcap, hwcap2, platform, name):
    host = detect(ARCHITECTURES["arm"], System("linux"), ArmDevice(hwcap, hwcap2, platform))
    assert "neon" in host.features and host.features == resolve_name(name).features
