"""The CPU that QEMU is told to be, as a program inside it sees it."""

import signal

import pytest

from cpugate.running.emulator import emulator_for
from cpugate.targets.resolve import resolve_name
from support.tools import cli, compile_to, tool

ARM = "aarch64-linux-gnu-gcc"
IDENTITY = r"""
#include <cpuid.h>
#include <stdio.h>
int main(void) {
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    printf("%.4s%.4s%.4s", (char *)&b, (char *)&d, (char *)&c);
    __cpuid(1, a, b, c, d);
    printf(" %x avx=%d osxsave=%d", a, !!(c & bit_AVX), !!(c & bit_OSXSAVE));
}
"""


@pytest.fixture(autouse=True)
def with_qemu(monkeypatch, tmp_path):
    tool("qemu-x86_64")
    monkeypatch.chdir(tmp_path)  # for QEMU's core files


def emulated(name, code, folder, *flags, cc="gcc"):
    path = compile_to(folder / "a", code, "-static", *flags, cc=cc, shared=False, stamp=False)
    return cli("run", "--emulate", "--target", name, "--", path)


def running(instruction):
    return f'int main(void) {{ __asm__ volatile("{instruction}"); }}'


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kvm64", "GenuineIntel f61 avx=0 osxsave=0"),
        ("haswell", "GenuineIntel 306c0 avx=1 osxsave=1"),
        ("haswell,-xsave", "GenuineIntel 306c0 avx=1 osxsave=0"),
        ("zen2", "AuthenticAMD 830f00 avx=1 osxsave=1"),
    ],
)
def test_cpuid_tells_of_the_targets_chip(name, expected, tmp_path):
    assert emulated(name, IDENTITY, tmp_path).stdout == expected


@pytest.mark.parametrize(
    ("name", "instruction", "code"),
    [
        ("haswell", "rdtscp; rdfsbase %rax", 0),
        ("kvm64", "rdtscp", -signal.SIGILL),
        ("sandybridge", "rdfsbase %rax", -signal.SIGILL),
        ("haswell,-xsave", "vzeroupper", -signal.SIGILL),
    ],
)
def test_a_program_dies_only_where_the_real_cpu_would_kill_it(name, instruction, code, tmp_path):
    assert emulated(name, running(instruction), tmp_path).returncode == code


@pytest.mark.parametrize("name", ["zen2", "tremont", "goldmont"])
def test_what_qemu_merely_lacks_is_left_out_and_said_once(name):
    done = cli("run", "--emulate", "--target", name, "--", "sh", "-c", "/bin/true; /bin/true")
    lacking = emulator_for(resolve_name(name)).lacking
    assert done.returncode == 0
    assert len(done.stderr.splitlines()) == 1 and all(word in done.stderr for word in lacking)


def test_a_model_is_not_claimed_if_its_kernels_can_not_run(tmp_path):
    assert "600f" not in emulated("bulldozer", IDENTITY, tmp_path).stdout  # QEMU has no FMA4


@pytest.mark.parametrize(
    ("name", "instruction", "code"),
    [
        ("graviton4", "mul z0.s, z1.s, z2.s; sb", 0),
        ("graviton4", "smstart", -signal.SIGILL),
        ("m1", "frint32x s0, s0; cfinv", 0),
        ("m1", "ptrue p0.s", -signal.SIGILL),
    ],
)
def test_an_arm_cpu_that_qemu_has_no_model_of(name, instruction, code, tmp_path):
    done = emulated(name, running(f".arch armv9-a+sme; {instruction}"), tmp_path, cc=ARM)
    assert done.returncode == code


@pytest.mark.parametrize(("name", "width"), [("graviton4", 16), ("graviton3", 32), ("a64fx", 64)])
def test_sve_has_the_targets_width(name, width, tmp_path):
    code = "#include <arm_sve.h>\nint main(void) { return svcntb(); }"
    assert emulated(name, code, tmp_path, "-march=armv8.2-a+sve", cc=ARM).returncode == width
