"""Whole processes: import, discover, gate, load and the first call.

Usage: scripts/bench startup
"""

import os
import shutil
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

from scripts.benchmarks.measuring import best, build_simd, process, run, show

FIRST_CALL = """
import cpugate
a = memoryview(bytes(32)).cast("f")
cpugate.ops.simd.dot(a, a)
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    # Without setuptools, whose .pth file would slow the bare Python that we divide by.
    run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"])
    python = [folder / "venv/bin/python", "-c"]
    env = {"PYTHONPATH": sysconfig.get_path("platlib"), "CPUGATE_PATH": build_simd(folder / "simd")}
    time.sleep(0.1)  # a file that has only just changed is not cached
    # The same builds, as an installed package with an entry point.
    site = folder / "site"
    shutil.copytree(folder / "simd", site / "kernels")
    (site / "kernels-1.dist-info").mkdir()
    (site / "kernels-1.dist-info/METADATA").write_text("Name: kernels\nVersion: 1\n")
    (site / "kernels-1.dist-info/entry_points.txt").write_text("[cpugate.plugins]\nk = kernels\n")
    env["PYTHONPATH"] += f":{site}"
    installed = {**env, "CPUGATE_PATH": "", "CPUGATE_CACHE": folder / "warm"}
    first_ever = process([*python, FIRST_CALL], CPUGATE_CACHE=folder / "empty", **env)

    def with_an_empty_cache() -> float:
        shutil.rmtree(folder / "empty", ignore_errors=True)
        return first_ever()

    # Moving between cores, or following a large process, would slow the one that we divide by.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours = {
        "bare Python": process([*python, "pass"], **env),
        "cpugate, warm cache": process([*python, FIRST_CALL], CPUGATE_CACHE=folder / "warm", **env),
        "cpugate, warm, by entry point": process([*python, FIRST_CALL], **installed),
        "cpugate, empty cache": with_an_empty_cache,
        "cpugate, cache off": process([*python, FIRST_CALL], CPUGATE_CACHE="off", **env),
    }
    seconds = best(ours, 300, median)  # in so short a process, one lucky run would set the least
    for title, code, rounds in (
        ("archspec, detection alone", "import archspec.cpu as c; c.host()", 30),
        ("import tvm_ffi", "import tvm_ffi", 30),
        ("py-cpuinfo, detection alone", "import cpuinfo; cpuinfo.get_cpu_info()", 2),
    ):
        seconds |= best({title: process([*python, code], **env)}, rounds, median)
    show("First call", seconds, "bare Python", "ms")
