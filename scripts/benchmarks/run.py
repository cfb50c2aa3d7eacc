"""A NumPy job as an older CPU: natively, and under QEMU.

Usage: scripts/bench run
"""

import os
import sys
import tempfile

from scripts.benchmarks.measuring import CPUGATE, best, process, show

JOB = """
import hashlib, numpy as np
random = np.random.default_rng(1)
for _ in range(40):
    values = random.standard_normal(1_000_000)
    square = values[:160_000].reshape(400, 400)
    results = np.fft.rfft(values), np.cumsum(values), square @ square, np.bincount(values > 0)
    hashlib.blake2b(b"".join(result.tobytes() for result in results))
"""
PYTHON = [sys.executable, "-c", JOB]
# Part of the time is the target's own: NumPy and OpenBLAS choose narrower kernels there.
_AVX_512 = "X86_V4 AVX512_ICL AVX512_SPR"
SAME_KERNELS = {
    "nehalem": {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": f"X86_V3 {_AVX_512}"},
    "haswell": {"OPENBLAS_CORETYPE": "Haswell", "NPY_DISABLE_CPU_FEATURES": _AVX_512},
}

os.environ.pop("OPENBLAS_CORETYPE", None)  # it would force kernels that the target lacks
os.environ["OPENBLAS_NUM_THREADS"] = "1"
for target in ("nehalem", "haswell"):
    with tempfile.TemporaryDirectory() as cache:
        as_target = [*CPUGATE, "run", "--target", target]
        plain = process(PYTHON)
        native = process([*as_target, "--", *PYTHON], CPUGATE_CACHE=cache)
        plain()  # fills the system's page cache, and Python's bytecode cache
        first = native()
        rivals = {"plain": plain, "natively, warm cache": native}
        rivals["plain, with the target's kernels"] = process(PYTHON, **SAME_KERNELS[target])
        seconds = best(rivals, 5)
        seconds["natively, empty cache"] = first
        if target == "nehalem":
            seconds["under QEMU"] = process([*as_target, "--emulate", "--", *PYTHON])()
    show(f"as {target}", seconds, "plain", "ms")
