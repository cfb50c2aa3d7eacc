"""`cpugate doctor` on a data-science environment: a first run, a second, and the memory.

Usage: scripts/bench environment
       python -m scripts.benchmarks.environment [VIRTUAL_ENVIRONMENT]
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.benchmarks.measuring import resident_bytes

PACKAGES = "numpy scipy pandas pyarrow polars scikit-learn duckdb matplotlib"
ENVIRONMENT = Path(sys.argv[1] if sys.argv[1:] else ".work/data-science")


def doctor(cache: str) -> tuple[float, int, str]:
    """The seconds, the most memory, and the report."""
    command = [sys.executable, "-m", "cpugate", "doctor", f"--python={ENVIRONMENT}", "-t", "kvm64"]
    start = time.perf_counter()
    most = 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, stdout=output, env=os.environ | {"CPUGATE_CACHE": cache}
        )
        while process.poll() is None:
            most = max(most, resident_bytes(process.pid))
            time.sleep(0.05)
        output.seek(0)
        return time.perf_counter() - start, most, output.read()


def main() -> None:
    if not ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin/pip", "install", "-q", *PACKAGES.split()], check=True)
    size = sum(path.lstat().st_size for path in ENVIRONMENT.rglob("*"))
    with tempfile.TemporaryDirectory() as cache:
        first, memory, report = doctor(cache)
        second = doctor(cache)[0]
    print(f"{report}\n{size / 1e6:.0f} MB; the report has {len(report.splitlines())} lines")
    print(f"first run {first:.1f} s, with {memory / 1e6:.0f} MB in all processes")
    print(f"second run {second:.1f} s: {second / first:.2f} of the first")


if __name__ == "__main__":
    main()
