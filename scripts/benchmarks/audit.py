"""`cpugate check` against `objdump -d` on large libraries, and against unzipping a wheel.

Usage: scripts/bench audit
"""

import os
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

from scripts.benchmarks.measuring import CPUGATE, Command, best, process, resident_bytes, show
from scripts.evaluations.tensorflow_files import download

WHEELS = [
    ("tensorflow-cpu", "2.21.0", "manylinux_2_27_x86_64"),
    ("pyarrow", "18.1.0", "manylinux_2_28_x86_64"),
    ("faiss-cpu", "1.13.2", "manylinux_2_28_x86_64"),
]
LIBRARY_BYTES = range(30_000_000, 100_000_000)
HUGE_LIBRARY_BYTES = 500_000_000
CHECK = [*CPUGATE, "check", "--target", "haswell"]
os.environ["CPUGATE_CACHE"] = "off"  # every run is cold


def peak_bytes(command: Command) -> int:
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, resident_bytes(child.pid))
            time.sleep(0.01)
    return peak


def unzip_seconds(wheel: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return process(["unzip", "-q", wheel, "-d", folder])()


def measure_library(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    # Alone in a folder, so that `check` finds no dependency to audit as well.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(archive.extract(member, folder))
        peak = peak_bytes([*CHECK, path])
        measures = {
            "check": process([*CHECK, path]),
            "objdump -d": process(["objdump", "-d", path]),
        }
        seconds = best(measures, 3)
    show(f"{path.name}, {member.file_size / 1e6:.0f} MB", seconds, "check", "ms")
    print(f"  check peaks at {peak / 1e6:.0f} MB")


def measure_memory(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """For a library that objdump would take minutes over."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(archive.extract(member, folder))
        peak = peak_bytes([*CHECK, path])
    print(f"{path.name}, {member.file_size / 1e6:.0f} MB: check peaks at {peak / 1e6:.0f} MB")


def measure_huge_function(branches: int) -> None:
    """Each branch leads far away, so that all the paths wait at once."""
    lines = [".globl run; .type run, @function; run: .cfi_startproc"]
    lines += [f"cmpl ${number}, (%rdi); je .L{number}" for number in range(branches)]
    lines += ["vpaddd %ymm0, %ymm0, %ymm0; ret"]
    lines += [f".L{number}: ret" for number in range(branches)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "huge.s")
        source.write_text("\n".join([*lines, ".cfi_endproc", ""]))
        path = source.with_suffix(".so")
        subprocess.run(["cc", "-shared", "-Wl,-z,noexecstack", source, "-o", path], check=True)
        seconds = process([*CHECK, path])()
        peak = peak_bytes([*CHECK, path])
    print(f"one function of {branches:,} branches: {seconds:.1f} s, {peak / 1e6:.0f} MB")


def measure_wheel(wheel: Path) -> None:
    measures = {"check": process([*CHECK, wheel]), "unzip": lambda: unzip_seconds(wheel)}
    show(wheel.name, best(measures, 3), "unzip", "ms")
    peak = peak_bytes([*CHECK, wheel])
    print(f"  check peaks at {peak / 1e6:.0f} MB in all processes")


def main() -> None:
    wheels = [download(package, version, tag) for package, version, tag in WHEELS]
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if member.file_size in LIBRARY_BYTES:
                    measure_library(archive, member)
                elif member.file_size > HUGE_LIBRARY_BYTES:
                    measure_memory(archive, member)
    for branches in (10_000, 100_000):
        measure_huge_function(branches)
    measure_wheel(wheels[0])


if __name__ == "__main__":
    main()
