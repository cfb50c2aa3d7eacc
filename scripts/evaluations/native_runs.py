"""Hold the native `cpugate run --target` to QEMU, on the x86 rows of wheel_table.tsv.

    python -m scripts.evaluations.native_runs [PACKAGE...]

Each row's code runs natively as the row's CPU, and must end as it did under QEMU. It needs each
row's Python: `pythonX.Y` on the PATH, or `--python X.Y=PATH`.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scripts.evaluations.wheel_table import (
    Row,
    architecture,
    fetch,
    install,
    python_for,
    read_table,
)

OUTCOMES = {0: "runs", -signal.SIGILL: "sigill"}


def run_natively(row: Row, python: str, site: Path) -> tuple[str, str]:
    """The outcome, and what the report says."""
    with tempfile.TemporaryDirectory() as home:
        report = Path(home, "report.json")
        command = [sys.executable, "-m", "cpugate", "run", "--target", row["target"]]
        command += ["--report", str(report), "--", "env", "-i", f"PYTHONPATH={site}"]
        command += [f"HOME={home}", python, "-S", "-c", row["use"]]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True, errors="replace")
        document = json.loads(report.read_text())
    if document["method"] != "native":
        return "not native", ""
    said = [f"{crash['cause']}: {crash['instruction']}" for crash in document["crashes"]]
    outcome = OUTCOMES.get(done.returncode, f"exit {done.returncode}: {done.stderr[-200:]!r}")
    return outcome, "; ".join([*said, *document["warnings"]])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-wheels"))
    parser.add_argument("--python", action="append", default=[], metavar="X.Y=PATH")
    options = parser.parse_intermixed_args()
    pythons = dict(text.split("=", 1) for text in options.python)

    totals = Counter[tuple[str, str]]()
    for row in read_table():
        is_chosen = not options.packages or row["package"] in options.packages
        if architecture(row) != "x86_64" or not is_chosen:
            continue
        site = install(row, fetch(row, options.work.resolve()))
        outcome, said = run_natively(row, python_for(row, pythons), site)
        totals[row["outcome"], outcome] += 1
        print(
            row["package"], row["version"], row["target"], row["outcome"], outcome, said, sep="\t"
        )
        sys.stdout.flush()
    for (emulated, native), count in sorted(totals.items()):
        print(f"{count:3} under QEMU: {emulated}; natively: {native}")
    return any(emulated != native for emulated, native in totals)


if __name__ == "__main__":
    sys.exit(main())
