"""One operator's first call, with 100 and with 1,000 families of four builds installed.

Usage: scripts/bench scaling
"""

import sys
import tempfile
import time
from pathlib import Path

from scripts.benchmarks.measuring import best, build_simd, process, run, show

FIRST_CALL = """
import cpugate
a = memoryview(bytes(32)).cast("f")
cpugate.ops.p050.dot(a, a)
"""
COUNT_MAPPED = """
import os
lines = [line for line in open("/proc/self/maps") if os.environ["CPUGATE_PATH"] in line]
print(len({line.split()[-1] for line in lines}))
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    builds = {path.name: path.read_bytes() for path in build_simd(folder / "simd").iterdir()}
    for count in (100, 1000):
        (folder / str(count)).mkdir()
        for number in range(count):
            family = f"p{number:03}"  # as long as "simd", so that no offset in the file moves
            for file, data in builds.items():
                renamed = data.replace(b"simd::", f"{family}::".encode())
                (folder / str(count) / file.replace("simd", family)).write_bytes(renamed)
    time.sleep(0.1)  # a file that has only just changed is not cached
    python = [sys.executable, "-c"]
    for title, cache in (("Warm cache", folder / "cache"), ("Cache off", "off")):
        measures = {
            f"{count} families": process(
                [*python, FIRST_CALL], CPUGATE_PATH=folder / count, CPUGATE_CACHE=cache
            )
            for count in ("100", "1000")
        }
        show(title, best(measures, 7), "100 families", "ms")
    mapped = run(
        [*python, FIRST_CALL + COUNT_MAPPED], CPUGATE_PATH=folder / "1000", CPUGATE_CACHE="off"
    )
    print(f"Plugins opened, of 4,000 files: {mapped.strip()}")
