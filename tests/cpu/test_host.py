"""Detection: against emulated CPUs, the compiler, and recorded answers."""

import json
import re
import sys

import pytest

import cpugate
from cpugate.cpu.architectures import ARCHITECTURES
from cpugate.cpu.detect import detect
from cpugate.cpu.features import ISAS, feature_table
from cpugate.cpu.target import System
from cpugate.targets.labels import LABELS, label_for, words
from cpugate.targets.named import named_target, target_names
from support.tools import cli, cli_json, python, run, tool


def emulated(cpu):
    return set(python("import cpugate; print(*cpugate.host().features)", cpu=cpu).stdout.split())


def test_the_host_has_what_the_compiler_detects():
    macros = run(tool("gcc"), "-march=native", "-dM", "-E", "-xc", "/dev/null").stdout.split()
    rows = feature_table("x86").rows.values()
    seen = {row.name for row in rows if set(row.macros.split()) & set(macros)}
    help_text = run("gcc", "--help=target").stdout
    knows = {
        row.name for row in rows if re.search(rf"^  -m{re.escape(row.flag)} ", help_text, re.M)
    }
    assert cpugate.host().features & knows == seen & knows


@pytest.mark.parametrize(
    "cpu", ["qemu64", "kvm64", "Nehalem", "Westmere-v1", "SandyBridge-v1", "Haswell-noTSX"]
)
def test_an_emulated_cpu_is_its_named_target(cpu):
    assert emulated(cpu) == named_target(cpu).features


def test_what_the_os_has_not_enabled_is_not_offered():
    assert not emulated("Haswell,-xsave") & {"avx", "avx2", "fma", "f16c"}


def test_variables_only_take_away(monkeypatch):
    real = cpugate.host().features
    monkeypatch.setenv("CPUGATE_MAX", "SapphireRapids")
    assert cpugate.host().features <= real
    monkeypatch.setenv("CPUGATE_MAX", "X86_64_V2")
    assert cpugate.host().features == named_target("x86-64-v2").features
    monkeypatch.delenv("CPUGATE_MAX")
    monkeypatch.setenv("CPUGATE_DISABLE", "SSE4.1, popcnt")
    assert not cpugate.host().features & {"sse4_1", "sse4_2", "avx", "avx2", "avx512f", "popcnt"}
    assert "ssse3" in cpugate.host().features


@pytest.mark.parametrize(
    ("variable", "value", "meant"),
    [("CPUGATE_MAX", "haswel", "haswell"), ("CPUGATE_DISABLE", "avx521f", "avx512f")],
)
def test_a_misspelt_name_suggests_the_right_one(variable, value, meant):
    done = cli("host", env={variable: value})
    assert done.returncode == 2
    assert variable in done.stderr and f"did you mean '{meant}'" in done.stderr


def test_py_cpuinfo_is_shown_to_disagree_but_never_decides():
    shown = cli_json("host", "--verbose", env={"CPUGATE_MAX": "x86-64"})
    assert shown["details"]["brand"] and "sse4_2" not in shown["features"]
    command = tool("qemu-x86_64"), "-cpu", "qemu64", sys.executable, "-m", "cpugate"
    emulated_host = json.loads(run(*command, "host", "--verbose", "--json").stdout)
    assert "sse4_2" in emulated_host["details"]["only_py_cpuinfo_sees"]


class Recorded:
    """The answers of hardware that can't run here."""

    def __init__(self, leaves=(), xcr0=0, sysctls=(), hwcaps=(0, 0, ""), windows=()):
        self.leaves, self.xcr0, self.sysctls = dict(leaves), xcr0, dict(sysctls)
        self.hwcaps = lambda: hwcaps
        self.processor_feature = lambda number: number in windows
        self.sysctl = self.sysctls.get
        self.sve_bits = lambda: 128

    def cpuid(self, leaf, subleaf):
        return self.leaves.get(leaf, (0, 0, 0, 0)) if subleaf == 0 else (0, 0, 0, 0)

    def xgetbv(self):
        assert self.leaves[1][2] >> 27 & 1, "XGETBV faults without OSXSAVE"
        return self.xcr0


def replay(arch, os, **answers):
    return detect(ARCHITECTURES[arch], System(os), Recorded(**answers)).features


# The feature words of a Skylake Xeon W.
XEON_W = {
    0: (0x16, 0, 0, 0),
    1: (0x50654, 0, 0x7FFEFBBF, 0xBFEBFBFF),
    7: (0, 0xD39FFFFB, 0, 0),
    0x80000000: (0x80000008, 0, 0, 0),
    0x80000001: (0, 0, 0x121, 0x2C100800),
}


def test_intel_macos_has_avx512_although_xcr0_denies_it():
    v4 = named_target("x86-64-v4").features
    assert (
        replay("x86_64", "macos", leaves=XEON_W, xcr0=7, sysctls={"hw.optional.avx512f": 1}) >= v4
    )
    assert "avx512f" not in replay("x86_64", "macos", leaves=XEON_W, xcr0=7)
    assert "avx512f" not in replay("x86_64", "linux", leaves=XEON_W, xcr0=7)
    assert replay("x86_64", "linux", leaves=XEON_W, xcr0=0xE7) >= v4


def test_a_leaf_past_the_highest_is_not_read():
    assert "avx2" not in replay("x86_64", "linux", leaves={**XEON_W, 0: (6, 0, 0, 0)}, xcr0=0xE7)


def test_apple_silicon_is_read_from_its_sysctls():
    assert replay("aarch64", "macos") >= named_target("m1").features
    m2 = {f"hw.optional.arm.FEAT_{name}": 1 for name in ("BF16", "I8MM")}
    features = replay("aarch64", "macos", sysctls={**m2, "hw.optional.arm.FEAT_SME": 0})
    assert {"bf16", "i8mm"} <= features and not features & {"sme", "sve"}


def test_sve2_without_sve_is_dropped():
    assert "sve2" not in replay("aarch64", "linux", hwcaps=(0x7FF, 2, "aarch64"))


def test_windows_on_arm_is_read_from_its_feature_numbers():
    assert replay("aarch64", "windows", windows=(30, 31, 34, 43)) >= {
        "aes",
        "crc32",
        "atomics",
        "asimddp",
    }
    assert "atomics" not in replay("aarch64", "windows", windows=(30, 31))


def test_32_bit_arm_reads_its_version_from_the_platform():
    pi_zero = replay("arm", "linux", hwcaps=(0x81D6, 0, "v6l"))
    assert pi_zero == named_target("raspberry-pi-zero").features


@pytest.mark.parametrize("isa", ISAS)
def test_prerequisites_come_before_their_dependants(isa):
    names = list(feature_table(isa).rows)
    for index, row in enumerate(feature_table(isa).rows.values()):
        assert set(row.requires.split()) <= set(names[:index]), row.name


def test_every_target_is_listed_and_is_a_label():
    listed = [target["name"] for target in cli_json("targets")["targets"]]
    assert {"qemu64", "kvm64", "raspberry-pi-4", "raspberry-pi-5", "graviton3", "zen4"} <= set(
        listed
    )
    assert [name for name in target_names() if words(label_for(name)) not in LABELS] == []
