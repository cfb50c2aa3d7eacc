"""`cpugate check` against `objdump -d` on large libraries, and against unzipping a wheel."""

import os
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

from measuring import CPUGATE, Command, best, process, resident_bytes, show
from tensorflow_files import download

WHEELS = [
    ("tensorflow-cpu", "2.21.0", "manylinux_2_27_x86_64"),
    ("pyarrow", "18.1.0", "manylinux_2_28_x86_64"),
    ("faiss-cpu", "1.13.2", "manylinux_2_28_x86_64"),
]
LIBRARY_BYTES = range(30_000_000, 100_000_000)
CHECK = [*CPUGATE, "check", "--target", "haswell"]
os.environ["CPUGATE_CACHE"] = "off"  # every run is cold


def peak_bytes(command: Command) -> int:
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.01)
    return peak


def unzip_seconds(wheel: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return process(["unzip", "-q", wheel, "-d", folder])()


wheels = [download(*each) for each in WHEELS]
for wheel in wheels:
    with zipfile.ZipFile(wheel) as archive:
        for member in (each for each in archive.infolist() if each.file_size in LIBRARY_BYTES):
            # Alone in a folder, so that `check` finds no dependency to audit as well.
            with tempfile.TemporaryDirectory() as folder:
                path = Path(archive.extract(member, folder))
                commands = {"check": [*CHECK, path], "objdump -d": ["objdump", "-d", path]}
                peak = peak_bytes([*CHECK, path]) / 1e6
                seconds = best({name: process(each) for name, each in commands.items()}, 3)
            show(
                f"{path.name}, {member.file_size / 1e6:.0f} MB (at least 3 x; goal: 20 x)",
                seconds,
                "check",
                "ms",
            )
            print(f"  check peaks at {peak:.0f} MB (goal: under 1000)")

seconds = best(
    {"check": process([*CHECK, wheels[0]]), "unzip": lambda: unzip_seconds(wheels[0])}, 3
)
show(f"{wheels[0].name}", seconds, "unzip", "ms")
memory = peak_bytes([*CHECK, wheels[0]]) / 1e6
print(f"  check peaks at {memory:.0f} MB in all processes (goal: under 1000)")
