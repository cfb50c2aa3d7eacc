"""The whole path in other machines' Pythons: our extension, detection, the choice and a call."""

import json

import cpugate
from cpugate.targets.named import named_target
from support.foreign import install, python_root
from support.tools import run, tool

PROBE = """
import array, json, sys, cpugate
a, data = array.array("f", range(100)), bytes(range(200))
ops, host = cpugate.ops.simd, cpugate.host()
results = [ops.dot(a, a), ops.crc32c(b"123456789"), ops.hamming(data, bytes(200))]
if "quant" in dir(cpugate.ops):
    quant = cpugate.ops.quant
    for kernel in quant.quantise.kernels.values():
        q = kernel(a, (2, -10))
        assert q.tolist() == [(i + 1) // 2 - 10 for i in range(100)], q.tolist()
    for kernel in quant.dot8.kernels.values():
        assert kernel(q, q) == sum(i * i for i in q)
    try:
        quant.quantise(a, (0, 0))
    except cpugate.KernelError:
        results.append("a C++ exception")
print(json.dumps({
    "results": results,
    "key": ops.dot.key,
    "every": sorted({kernel(a, a) for kernel in ops.dot.kernels.values()}),
    "found": cpugate.find_library("simd", sys.argv[1]),
    "arch": host.arch, "os": host.system.os, "features": sorted(host.features),
    "sve": host.sve_bits,
}))
"""
DOT = sum(i * i for i in range(100))
RESULTS = [DOT, 0xE3069283, sum(i.bit_count() for i in range(200))]


def probe(folder, *command, **env):
    # The bytecode that the first run writes makes the next ones quicker.
    env |= {"PYTHONPATH": "site", "CPUGATE_PATH": "plugins", "PYTHONDONTWRITEBYTECODE": ""}
    done = run(*command, "-c", PROBE, "plugins", env=env, cwd=folder, input="")
    seen = json.loads(done.stdout)
    thrown = ["a C++ exception"] if any(folder.glob("plugins/quant.*")) else []
    assert (seen["results"], seen["every"]) == (RESULTS + thrown, [DOT])
    assert f"simd.{seen['key']}." in seen["found"]
    return seen


def test_aarch64(tmp_path):
    root = python_root("aarch64")
    install(tmp_path, "aarch64-linux-gnu-gcc", "_native.so", f"-isystem{root}/include/python3.11")
    qemu = tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-cpu"
    for cpu, key in (
        ("cortex-a72", "armv8a"),
        ("neoverse-n1", "armv8.2a-dotprod"),
        ("max,sve256=on", "armv8.2a-sve"),
    ):
        seen = probe(tmp_path, *qemu, cpu, root / "bin/python3.11")
        assert (seen["arch"], seen["key"]) == ("aarch64", key)
        if cpu.startswith("max"):
            assert seen["sve"] == 256
        else:
            # QEMU's cores have the optional cryptographic extension.
            expected = named_target(cpu).adding(["pmull", "sha2"]).features
            # QEMU 7.2 has SSBS, and does not report it.
            assert set(seen["features"]) - {"ssbs"} == expected - {"ssbs"}


def test_ppc64le(tmp_path):
    root = python_root("ppc64le")
    headers = f"-isystem{root}/usr/include/python3.11", f"-idirafter{root}/usr/include"
    install(tmp_path, "powerpc64le-linux-gnu-gcc", "_native.so", *headers, samples=["simd"])
    for cpu in ("power8", "power9", "power10"):
        seen = probe(
            tmp_path, tool("qemu-ppc64le"), "-L", root, "-cpu", cpu, root / "usr/bin/python3.11"
        )
        assert (seen["arch"], seen["key"]) == ("ppc64le", f"{cpu}le")


def test_windows(tmp_path):
    root = python_root("windows")
    flags = f"-isystem{root}/include", "-DMS_WIN64", root / "python311.dll"
    install(tmp_path, "x86_64-w64-mingw32-gcc", "_native.pyd", *flags)
    wine = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all"}
    try:
        seen = probe(tmp_path, tool("wine"), root / "python.exe", **wine)
        assert (seen["os"], seen["features"]) == ("windows", sorted(cpugate.host().features))
        capped = probe(tmp_path, "wine", root / "python.exe", CPUGATE_MAX="x86-64-v2", **wine)
        assert capped["key"] == "x86-64-v2"
    finally:
        run("wineserver", "-k", env=wine, check=False)
