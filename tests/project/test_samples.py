"""The sample plugins: their own tests on every build that runs here, and other CPUs in QEMU."""

import re
import shlex
import sys

import numpy as np
import pytest

from support.specimens import LEVELS, library, plugin_source
from support.tools import ROOT, cli, cli_json, run, tool

STRICT = ["-Wall", "-Wextra", "-Werror"]
SIMD = ROOT / "plugins/simd"


def runnable_levels():
    """By glibc's loader, which has its own look at the CPU."""
    listed = run("/lib64/ld-linux-x86-64.so.2", "--help").stdout
    return {"x86-64", *re.findall(r"(x86-64-v\d) \(supported", listed)}


def pytest_of(sample, folder, *launcher, **env):
    command = [*launcher, sys.executable, "-B", "-m", "pytest", "-v", "-p", "no:cacheprovider"]
    env = {"CPUGATE_PATH": folder, **env}
    return run(*command, ROOT / "plugins" / sample, env=env, cwd=folder, check=False)


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
@pytest.mark.parametrize(
    ("sample", "test", "references"),
    [("simd", "test_dot", set()), ("quant", "test_dot4", {"reference"})],
)
def test_every_runnable_build_passes_the_samples_tests(sample, test, references, cc, tmp_path):
    done = cli(
        "build", ROOT / "plugins" / sample, "--out", tmp_path, "--cc", tool(cc), "--", *STRICT
    )
    assert done.returncode == 0, done.stderr
    done = pytest_of(sample, tmp_path)
    assert done.returncode == 0, done.stdout
    assert set(re.findall(rf"{test}\[(.*)\] PASSED", done.stdout)) == runnable_levels() | references


def outcomes(test, printed):
    return dict(re.findall(rf"{test}\[(.*)\] ([A-Z]+)", printed))


def test_every_build_of_nn_passes_natively_and_as_nehalem(nn):
    as_nehalem = [sys.executable, "-m", "cpugate", "run", "--target", "nehalem", "--"]
    for launcher, runnable in (([], runnable_levels()), (as_nehalem, LEVELS[:2])):
        done = pytest_of("nn", nn, *launcher)
        assert done.returncode == 0, done.stdout + done.stderr
        expected = {level: "PASSED" if level in runnable else "SKIPPED" for level in LEVELS}
        assert outcomes("test_index", done.stdout) == expected


def test_bench_compares_each_overload_and_every_result(nn):
    env = {"CPUGATE_PATH": nn, "CPUGATE_MAX": "x86-64-v2"}
    for name, overloads in (("softmax", 3), ("topk", 1), ("conv1d", 1), ("nonzero", 1)):
        report = cli_json("bench", f"nn.{name}", "--size", 64, env=env)
        assert [kernel["outcome"] for kernel in report["kernels"]] == ["agrees"] * 2 * overloads


PINNED = """
import cpugate, pytest

@pytest.mark.cpugate("demo::get")
def test_statics(cpugate_kernel):
    cpugate.ops.demo.set(5)
    assert cpugate_kernel() == 5

def test_afterwards():
    assert cpugate.ops.demo.set.key == "x86-64-v2"
"""


def test_the_fixture_pins_the_whole_plugin_and_fails_a_build_that_does_not_load(tmp_path):
    kernels = {"demo::set(i32 x)": "kept = a[0].i32", "demo::get() -> i32": "r->i32 = kept"}
    for level, status in (("x86-64", "0"), ("nocona", "2"), ("x86-64-v2", "0")):
        source = "static int kept;\n" + plugin_source(kernels, status)
        library(tmp_path / f"demo.{level}.so", level, code=source)
    (tmp_path / "test_pinned.py").write_text(PINNED)
    printed = pytest_of(tmp_path, tmp_path).stdout
    expected = {"x86-64": "PASSED", "nocona": "ERROR", "x86-64-v2": "PASSED"}
    assert outcomes("test_statics", printed) == expected
    assert "test_afterwards PASSED" in printed


def test_the_reference_alone_serves_where_there_is_no_build(tmp_path):
    done = pytest_of("quant", tmp_path)
    assert done.returncode == 0 and "test_dot8[reference] PASSED" in done.stdout


def test_the_fixture_fails_a_test_whose_operator_is_missing(tmp_path):
    done = pytest_of("simd", tmp_path)
    assert done.returncode == 1 and "simd::dot" in done.stdout and "PASSED" not in done.stdout


DRIVER = r"""
#include <stdio.h>
#include "kernels.h"
int main(void) {
    static float a[1003], b[1003];
    static uint8_t x[1003], y[1003];
    for (int i = 0; i < 1003; i++) a[i] = i % 13 - 6, b[i] = i % 7, x[i] = i * 37, y[i] = i * i;
    simd_crc32c_prepare();
    printf("%.0f %.0f ", simd_dot(a + 1, b + 2, 1001), simd_sqdist(a + 1, b + 2, 1001));
    simd_axpy(2, a + 1, b + 2, 1001);
    printf("%.0f %u ", simd_dot(b, b, 1003), (unsigned)simd_hamming(x + 1, y, 1001));
    printf("%u\n", (unsigned)simd_crc32c((const uint8_t *)"123456789", 9, 0));
}
"""


@pytest.mark.parametrize(
    ("triple", "target", "emulator", "instruction"),
    [
        ("aarch64-linux-gnu", "armv8a", "aarch64 -cpu cortex-a53", "fmla"),
        ("aarch64-linux-gnu", "armv8.2a-dotprod", "aarch64 -cpu neoverse-n1", "udot"),
        ("aarch64-linux-gnu", "armv8.2a-sve", "aarch64 -cpu a64fx", "ld1w"),
        (
            "aarch64-linux-gnu",
            "armv8.2a-sve",
            "aarch64 -cpu max,sve-default-vector-length=48",
            "ld1w",
        ),
        ("arm-linux-gnueabihf", "armv7-neon", "arm -cpu cortex-a8", "vcnt"),
        ("powerpc64le-linux-gnu", "power8le", "ppc64le -cpu power8", "vpopcntd"),
        ("powerpc64le-linux-gnu", "power10le", "ppc64le -cpu power10", "xvmadd"),
        ("s390x-linux-gnu", "s390x", "s390x", "maeb"),
    ],
)
def test_the_simd_kernels_of_other_architectures(triple, target, emulator, instruction, tmp_path):
    cc = tool(f"{triple}-gcc")
    flags = shlex.split(cli("flags", "--cc", cc, "--target", target).stdout)
    (tmp_path / "main.c").write_text(DRIVER)
    sources = [tmp_path / "main.c", *SIMD.glob("*.c")]
    run(cc, "-O2", *STRICT, *flags, f"-I{SIMD}", *sources, "-o", tmp_path / "a")
    assert instruction in run(f"{triple}-objdump", "-d", tmp_path / "a").stdout
    qemu, *options = emulator.split()
    printed = run(tool(f"qemu-{qemu}"), "-L", f"/usr/{triple}", *options, tmp_path / "a").stdout

    i = np.arange(1003)
    a, b = (i % 13 - 6)[1:-1], (i % 7)[2:]
    bits = np.unpackbits((i * 37).astype(np.uint8)[1:-1] ^ (i * i).astype(np.uint8)[:-2])
    expected = [a @ b, (a - b) @ (a - b), 1 + np.sum((b + 2 * a) ** 2), bits.sum(), 0xE3069283]
    assert list(map(int, printed.split())) == expected
