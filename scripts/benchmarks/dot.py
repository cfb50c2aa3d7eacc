"""`simd.dot` on data in the cache, against other libraries' and our own baseline build.

Usage: scripts/bench dot
"""

import os
import tempfile
from pathlib import Path

from scripts.benchmarks.measuring import best, build_simd, show, statement

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy
import simsimd

import cpugate

with tempfile.TemporaryDirectory() as folder:
    cpugate.add_plugin_folder(build_simd(Path(folder)))
    dot = cpugate.ops.simd.dot
    functions = {
        f"cpugate, {dot.key}": dot,
        "cpugate, baseline build": list(dot.kernels.values())[-1],
        "NumPy": numpy.dot,
        "SimSIMD": simsimd.dot,
    }
for size in (1024, 4096, 65536):
    a, b = numpy.random.default_rng(0).random((2, size), "f4")
    number = 10_000_000 // size
    measures = {
        name: statement("f(a, b)", number, f=function, a=a, b=b)
        for name, function in functions.items()
    }
    seconds = best(measures, 30)
    fastest_peer = min("NumPy", "SimSIMD", key=seconds.get)
    show(f"{size} floats", seconds, fastest_peer, "ns")
