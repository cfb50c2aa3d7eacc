"""Hold `cpugate run` to published wheels that die of SIGILL.

It takes the `sigill` rows of wheel_table.tsv, or of the TSV files named. A row without `use` or
`with` takes them from wheel_table.tsv. Each row's code is run, so it needs an interpreter for the
row's Python and architecture, as wheel_table.py does.

The package and version must be the row's. QEMU judges the feature: on a CPU that has just that
more, the program must get past the instruction.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from scripts.evaluations.wheel_table import (
    TABLE,
    Row,
    architecture,
    fetch,
    install,
    python_for,
    read_table,
)


def crashing_rows(tables: list[Path]) -> list[Row]:
    known = {(row["package"], row["version"], row["tag"]): row for row in read_table()}
    rows = []
    for table in tables:
        lines = (line for line in table.read_text().splitlines() if not line.startswith("#"))
        for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            if row["outcome"] == "sigill":
                defaults = known.get((row["package"], row["version"], row["tag"]), {})
                rows.append({"with": "", **defaults, **row})
    return rows


def first_crash(command: list[str], target: str) -> dict[str, Any] | None:
    with tempfile.TemporaryDirectory() as home:
        report = Path(home, "report.json")
        run = [sys.executable, "-m", "cpugate", "run", "-t", target, "--report", str(report)]
        env = {**os.environ, "HOME": home}
        done = subprocess.run([*run, *command], cwd=home, env=env, capture_output=True, timeout=900)
        if not (report.exists() and report.stat().st_size):
            sys.exit(done.stderr.decode(errors="replace"))
        return next(iter(json.loads(report.read_text())["crashes"]), None)


def judge(row: Row, command: list[str]) -> str:
    crash = first_crash(command, row["target"])
    if crash is None:
        return "wrong: no crash"
    package = crash["package"] or {"name": "none", "version": ""}
    said = f"{package['name']} {package['version']} needs {' '.join(crash['missing'])}"
    is_blamed = canonicalize_name(package["name"]) == canonicalize_name(row["package"])
    if not (is_blamed and package["version"] == row["version"] and crash["missing"]):
        return f"wrong: {said}"
    added = list(crash["missing"])
    if "bmi2" in added:  # QEMU 7.2 takes BMI2's shifts for BMI1's
        added.append("bmi1")
    richer = ",+".join([row["target"], *added])
    later = first_crash(command, richer)
    if later and (later["file"], later["address"]) == (crash["file"], crash["address"]):
        return f"wrong: {said}, and dies there on {richer} too"
    line = "with" if crash["python"] else "without"
    return f"right: {said} for `{crash['instruction']}`, {line} Python's line"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.evaluations.explain_crashes",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("tables", nargs="*", type=Path, default=[TABLE])
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-wheels"))
    parser.add_argument("--python", action="append", default=[], metavar="X.Y[-aarch64]=PATH")
    parser.add_argument("--sysroot", default="/usr/aarch64-linux-gnu", help="for qemu-aarch64")
    options = parser.parse_intermixed_args()
    pythons = dict(text.split("=", 1) for text in options.python)

    rows = crashing_rows(options.tables)
    right = 0
    for row in rows:
        python = python_for(row, pythons)
        os.environ["QEMU_LD_PREFIX"] = options.sysroot if architecture(row) == "aarch64" else ""
        site = install(row, fetch(row, options.work.resolve()))
        # Not PYTHONPATH, where the row's packages would hide cpugate's own.
        code = f"import sys; sys.path.insert(1, {str(site)!r})\n{row['use']}"
        result = judge(row, [python, "-S", "-c", code])
        if result.startswith("right"):
            right += 1
        print(row["package"], row["version"], row["target"], result, sep="\t", flush=True)
    print(f"{right} of {len(rows)} explained rightly")
    return 0 if right == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
