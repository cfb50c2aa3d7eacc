"""Time `cpugate check` against `objdump -d` on a large library, and against unzipping a wheel.

    bench_audit.py [--work DIR] [--runs N] [--library FILE]... [--wheel FILE]

By default the wheel is tensorflow-cpu, and the libraries are those of 30 to 100 MB in it and in
two other wheels; pip fetches them. Times are the best of the runs. Memory is read from /proc.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheel_table import fetch

from cpugate.audit.inference import infer
from cpugate.formats.read import read_file

WHEELS = [
    {"package": package, "version": version, "python": "3.11", "tag": f"manylinux_{glibc}_x86_64"}
    for package, version, glibc in (
        ("tensorflow-cpu", "2.21.0", "2_27"),
        ("pyarrow", "18.1.0", "2_28"),
        ("faiss-cpu", "1.13.2", "2_28"),
    )
]
LIBRARY_BYTES = range(30_000_000, 100_000_000)
CHECK = [sys.executable, "-m", "cpugate", "check", "--target", "haswell"]
# Nothing is remembered of the files, but Python keeps its bytecode, as in an installed package.
ENVIRONMENT = {**os.environ, "CPUGATE_CACHE": "off", "PYTHONDONTWRITEBYTECODE": ""}

Command = Sequence[str | Path]


def seconds(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT, check=True)
    return time.perf_counter() - start


def unzip_seconds(wheel: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(["unzip", "-q", wheel, "-d", folder])


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0
    children = map(int, " ".join(lists).split())
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))


def peak_bytes(command: Command) -> int:
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.01)
    return peak


def reading_seconds(library: Path) -> float:
    """Of reading and auditing alone, without the start of Python and the command line."""
    start = time.perf_counter()
    read_file(str(library), infer)
    return time.perf_counter() - start


def large_libraries(work: Path, folder: str) -> Iterator[Path]:
    """Each in a folder of its own, so that `check` finds no dependency to audit as well."""
    for row in WHEELS:
        with zipfile.ZipFile(fetch(row, work)) as archive:
            for member in archive.infolist():
                if member.file_size in LIBRARY_BYTES:
                    yield Path(archive.extract(member, tempfile.mkdtemp(dir=folder)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-wheels"))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--library", type=Path, action="append")
    parser.add_argument("--wheel", type=Path)
    options = parser.parse_args()
    wheel, runs = options.wheel or fetch(WHEELS[0], options.work), range(options.runs)

    with tempfile.TemporaryDirectory() as folder:
        for library in options.library or large_libraries(options.work, folder):
            ours = min(seconds([*CHECK, library]) for _ in runs)
            alone = min(reading_seconds(library) for _ in runs)
            theirs = min(seconds(["objdump", "-d", library]) for _ in runs)
            print(
                f"{library.name} ({library.stat().st_size / 1e6:.0f} MB): check {ours:.2f} s, "
                f"objdump -d {theirs:.1f} s: {theirs / ours:.1f} times faster (goal: 20 or more); "
                f"the audit alone {alone:.2f} s, {theirs / alone:.0f} times faster",
                flush=True,
            )
    ours = min(seconds([*CHECK, wheel]) for _ in runs)
    theirs = min(unzip_seconds(wheel) for _ in runs)
    print(
        f"{wheel.name}: check {ours:.1f} s on {os.cpu_count()} cores, unzip {theirs:.1f} s: "
        f"{ours / theirs:.2f} times as long (goal: 2 or less); "
        f"{peak_bytes([*CHECK, wheel]) / 1e6:.0f} MB in all processes (goal: under 1000)"
    )


if __name__ == "__main__":
    main()
