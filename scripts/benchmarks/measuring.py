"""What the benchmarks share."""

import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CPUGATE = [sys.executable, "-m", "cpugate"]

Command = Sequence[str | Path]
Measure = Callable[[], float]


def run(command: Command, output: int = subprocess.PIPE, /, **env: str | Path) -> str:
    environment = {**os.environ, **{name: str(value) for name, value in env.items()}}
    return subprocess.run(command, env=environment, check=True, stdout=output, text=True).stdout


def process(command: Command, **env: str | Path) -> Measure:
    """The seconds of a whole process."""

    def measure() -> float:
        start = time.perf_counter()
        run(command, subprocess.DEVNULL, **env)
        return time.perf_counter() - start

    return measure


def statement(code: str, number: int, **names: object) -> Measure:
    """The seconds of one execution, with the loop's own share."""
    # The setup makes the names local variables, which are the quickest to look up.
    setup = f"{', '.join(names)}, = values"
    timer = timeit.Timer(code, setup, globals={"values": names.values()})
    return lambda: timer.timeit(number) / number


def best(
    measures: Mapping[str, Measure], rounds: int, pick: Callable[[list[float]], float] = min
) -> dict[str, float]:
    """Each one's least time, by default. They take turns, so that a busy moment hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            times[name].append(measure())
    return {name: pick(times[name]) for name in measures}


def show(title: str, seconds: Mapping[str, float], base: str, unit: str) -> None:
    print(title)
    for name, value in seconds.items():
        scaled = value * {"ms": 1e3, "ns": 1e9}[unit]
        print(f"  {name:44} {scaled:9.1f} {unit} {value / seconds[base]:8.2f} x {base}", flush=True)


def build_simd(folder: Path) -> Path:
    run([*CPUGATE, "build", ROOT / "plugins/simd", "--out", folder])
    return folder


def peak_megabytes(command: Command) -> float:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, _, usage = os.wait4(child.pid, 0)
        return usage.ru_maxrss / 1000


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0
    children = map(int, " ".join(lists).split())
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))
