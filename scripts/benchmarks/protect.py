"""Whole processes that import NumPy, pandas and SciPy, with `protect()` and without.

Usage: scripts/bench protect
"""

import sys
import tempfile

from scripts.benchmarks.measuring import best, process, show

PROTECT = "import cpugate; cpugate.protect(); "

for imports in ("import numpy, pandas, scipy", "import scipy.stats"):
    with tempfile.TemporaryDirectory() as cache:
        plain = process([sys.executable, "-c", imports])
        protected = process([sys.executable, "-c", PROTECT + imports], CPUGATE_CACHE=cache)
        plain()  # fills the system's page cache, and Python's bytecode cache
        first = protected()
        seconds = best({"unprotected": plain, "protected, warm cache": protected}, 20)
    seconds["protected, empty cache"] = first
    show(imports, seconds, "unprotected", "ms")
