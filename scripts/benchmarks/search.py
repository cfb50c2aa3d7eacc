"""All records of TensorFlow's largest library, in the page cache.

Usage: scripts/bench search
"""

import mmap
from pathlib import Path

import cpugate
from cpugate.stamp.search import MAGIC
from scripts.benchmarks.measuring import (
    CPUGATE,
    best,
    peak_megabytes,
    process,
    run,
    show,
    statement,
)
from scripts.evaluations import tensorflow_files as tensorflow


def plain_read(path: Path) -> None:
    buffer = bytearray(256 << 10)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def mmap_find(path: Path) -> None:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = -1
        while (at := data.find(MAGIC, at + 1)) >= 0:
            pass


tensorflow.prepare()
path = tensorflow.LIBRARY
command = [*CPUGATE, "strings", path]
memory = peak_megabytes(command)
functions = {
    "plain read": plain_read,
    "cpugate.platform_strings": cpugate.platform_strings,
    "mmap.find": mmap_find,
}
measures = {
    name: statement("f(path)", 1, f=function, path=path) for name, function in functions.items()
}
measures["cpugate strings (a process)"] = process(command)
# With its output discarded, grep would stop at the first match.
measures["grep (a process)"] = statement(
    "run(grep, LC_ALL='C')", 1, run=run, grep=["grep", "-acF", MAGIC[1:].decode(), path]
)
measures["TensorFlow's reader (a process)"] = process([tensorflow.READER, path])
show(f"{path.stat().st_size / 1e6:.0f} MB", best(measures, 5), "plain read", "ms")
print(f"  cpugate strings peaks at {memory:.0f} MB")
