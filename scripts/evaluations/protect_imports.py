"""Hold `cpugate.protect()` to published wheels, with an emulated CPU as the judge.

It takes the rows of wheel_table.tsv, or of the TSV files named, as explain_crashes.py does. Each
row's code runs under QEMU twice. The first run, without protection, shows whether it dies while a
file loads, dies in a later call, or runs. The second must then raise an ImportError that names the
package and survive, give a warning that names it, or run.

cpugate needs Python 3.11. For a row of an older one, the files that the first run opened are only
judged. An aarch64 row needs `--aarch64-site`: a folder with cpugate, built for that Python.
"""

import argparse
import csv
import importlib.util
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from packaging.utils import canonicalize_name

import cpugate
from cpugate.cpu.target import Target
from cpugate.gate.hazards import Hazard
from cpugate.protection.examination import Examination
from cpugate.protection.messages import caution, refusal
from cpugate.targets.resolve import resolve_target
from scripts.evaluations.wheel_table import (
    QEMU_NAMES,
    TABLE,
    Row,
    architecture,
    fetch,
    install,
    read_table,
)

AT_LOAD, IN_A_CALL, RUNS = "dies at load", "dies in a call", "runs"
TRACE = """
import faulthandler, os, sys
def trace(event, words):
    if event == "import" and words[1] or event == "ctypes.dlopen" and words[0]:
        pair = (words[1], words[0]) if event == "import" else (words[0], "")
        os.write(2, ("\\nopens\\t%s\\t%s\\n" % pair).encode())
faulthandler.enable(all_threads=False)
sys.addaudithook(trace)
"""
# The innermost Python frame of a crash while a file loads.
LOADING = re.compile(r'call first\):\n  File "(<frozen importlib|.*/ctypes/__init__.py)')
# A package may catch the error and fall back, so each refusal is printed as it is made.
PROTECT = """
import cpugate, sys
def show(error, message, **details):
    print("\\nrefused:", message, file=sys.stderr)
    ImportError.__init__(error, message, **details)
cpugate.IncompatibleError.__init__ = show
cpugate.protect()
"""
HOST = "import cpugate, pickle; print(pickle.dumps(cpugate.host()).hex())"


def rows_of(tables: list[Path]) -> list[Row]:
    known = {(row["package"], row["version"], row["tag"]): row for row in read_table()}
    rows: list[Row] = []
    for table in tables:
        lines = (line for line in table.read_text().splitlines() if not line.startswith("#"))
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            row = {"with": ""} | known.get((row["package"], row["version"], row["tag"]), {}) | row
            rows.append(row | {"use": rows[-1]["use"]} if row["use"] == "the same" else row)
    return rows


def dependencies(work: Path) -> Path:
    """A folder with only what `protect` imports. Our own NumPy, say, would change a row's run."""
    folder = work / "dependencies"
    folder.mkdir(exist_ok=True)
    for name in ("archspec", "elftools", "iced_x86", "capstone", "pycxxfilt"):
        spec = importlib.util.find_spec(name) or sys.exit(f"{name} is not installed")
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(Path(str(spec.origin)).parent)
    return folder


class Emulated:
    """A row's Python, on its CPU, with its packages and then cpugate's on the path."""

    def __init__(self, row: Row, options: argparse.Namespace) -> None:
        arch = architecture(row)
        self.work = options.work.resolve()
        key = f"{row['python']}-aarch64" if arch == "aarch64" else row["python"]
        python = dict(text.split("=", 1) for text in options.python).get(key)
        python = python or shutil.which(f"python{key}") or sys.exit(f"no --python {key}=PATH")
        self.command = [f"qemu-{arch}", "-cpu", QEMU_NAMES.get(row["target"], row["target"])]
        if arch == "aarch64":
            self.command += ["-L", options.sysroot]
        self.command += [python, "-S", "-c"]
        self.site = install(row, fetch(row, self.work)).resolve()
        self.ours = [Path(cpugate.__file__).parent.parent, dependencies(self.work)]
        if arch == "aarch64":
            self.ours[0] = options.aarch64_site or sys.exit("no --aarch64-site")

    def run(self, code: str, *, with_cpugate: bool = True) -> subprocess.CompletedProcess[str]:
        folders = [self.site, *self.ours] if with_cpugate else [self.site]
        path = os.pathsep.join(map(str, folders))
        with tempfile.TemporaryDirectory() as home:
            env = {name: os.environ[name] for name in ("PATH", "CPUGATE_CACHE")}
            env |= {"PYTHONPATH": path, "HOME": home, "PYTHONPYCACHEPREFIX": f"{self.work}/pyc"}
            return subprocess.run(
                [*self.command, code], env=env, cwd=home, capture_output=True, text=True
            )


def natively(opened: list[tuple[str, str]], target: Target) -> list[tuple[str, Hazard]]:
    """This also fills the audit's cache, which would take long under emulation."""
    return [
        (module or path, hazard)
        for path, module in opened
        for hazard in Examination(target, True, "", {}).hazards(path, module)
    ]


def judge(row: Row, python: Emulated) -> tuple[str, str, str]:
    """What happens without protection, whether `protect` is right, and what it says."""
    first = python.run(TRACE + row["use"], with_cpugate=False)
    if first.returncode != (-signal.SIGILL if row["outcome"] == "sigill" else 0):
        return "error", "not run", first.stderr.strip().rpartition("\n")[2]
    fate = RUNS
    if first.returncode:
        fate = AT_LOAD if LOADING.search(first.stderr) else IN_A_CALL
    opened = re.findall(rf"(?m)^opens\t({re.escape(str(python.site))}.*)\t(.*)$", first.stderr)

    can_run = tuple(map(int, row["python"].split("."))) >= (3, 11)
    if can_run:
        natively(opened, pickle.loads(bytes.fromhex(python.run(HOST).stdout)))
        second = python.run(PROTECT + row["use"])
        errors = re.findall(r"(?m)^refused: (.*)", second.stderr)
        cautions = re.findall(r"RuntimeWarning: (.* may kill the process)", second.stderr)
        is_refused = second.returncode >= 0 and bool(errors)
        is_unchanged = second.returncode == first.returncode and not errors
    else:
        target = resolve_target(row["target"])
        errors = []
        cautions = []
        for subject, hazard in natively(opened, target):
            if hazard.is_fatal:
                errors.append(refusal(subject, hazard, target).splitlines()[0])
            else:
                cautions.append(caution(subject, hazard, target).splitlines()[0])
        is_refused = bool(errors)
        is_unchanged = not errors

    def blaming(messages: list[str]) -> list[str]:
        owner = [canonicalize_name(row["package"]), row["version"]]
        return [m for m in messages if [canonicalize_name(m.split()[0]), m.split()[1]] == owner]

    if fate == AT_LOAD:
        result = "right" if is_refused and blaming(errors) else "wrong"
    elif not is_unchanged:
        result = "wrong"
    elif fate == IN_A_CALL:
        result = "right" if blaming(cautions) else "no warning"
    else:
        result = "needless warning" if cautions else "right"
    if not can_run:
        result += ", only judged"
    return fate, result, next(iter(errors + cautions), "")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", type=Path, default=[TABLE])
    parser.add_argument("--only", action="append", metavar="PACKAGE")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-wheels"))
    parser.add_argument("--python", action="append", default=[], metavar="X.Y[-aarch64]=PATH")
    parser.add_argument("--sysroot", default="/usr/aarch64-linux-gnu", help="for qemu-aarch64")
    parser.add_argument("--aarch64-site", type=Path)
    options = parser.parse_intermixed_args()
    os.environ["CPUGATE_CACHE"] = str(options.work.resolve() / "cache")

    counts: Counter[tuple[str, str]] = Counter()
    for row in rows_of(options.tables):
        if row["package"] in (options.only or [row["package"]]):
            fate, result, said = judge(row, Emulated(row, options))
            counts[fate, result] += 1
            print(*map(row.get, ("package", "version", "target")), fate, result, said, sep="\t")
            sys.stdout.flush()
    for (fate, result), count in sorted(counts.items()):
        print(f"{count:3} {fate}: {result}")
    return any(result.startswith(("wrong", "not run")) for _, result in counts)


if __name__ == "__main__":
    sys.exit(main())
