"""Hold the audit to published wheels, with an emulated CPU as the judge.

    label [WORD...]     run each row under QEMU, and record the outcome in the table
    compare [WORD...]   compare `cpugate check` with the recorded outcomes

WORDs choose rows by package or group. Wheels are fetched with pip and kept in `--work`.
`label` runs their code, and needs an interpreter for each row's Python and architecture:
`pythonX.Y` on the PATH, or `--python X.Y=PATH`, or `--python X.Y-aarch64=PATH`.
"""

import argparse
import csv
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cpugate.targets.resolve import resolve_target

Row = dict[str, str]

TABLE = Path(__file__).with_suffix(".tsv")
QEMU_NAMES = {
    "nehalem,-popcnt,-sse4_2": "Penryn",
    "nehalem": "Nehalem",
    "sandybridge": "SandyBridge",
    "ivybridge": "IvyBridge",
    "haswell": "Haswell",
    "haswell,-fma": "Haswell,-fma",
    "haswell,-xsave": "Haswell,-xsave",
    "graviton3,-sve": "neoverse-n1,midr=0x411fd401",
}
# A dependency must not be what crashes, and later releases of NumPy need x86-64-v2.
BASELINE_NUMPY = "numpy<2.4"
RESULTS = {
    ("runs", 0): "right",
    ("sigill", 1): "right",
    ("runs", 1): "false alarm",
    ("sigill", 0): "miss",
}


def read_table() -> list[Row]:
    with TABLE.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def write_table(rows: list[Row]) -> None:
    lines = ["\t".join(rows[0].keys())]
    lines += ["\t".join(row.values()) for row in rows]
    TABLE.write_text("\n".join(lines) + "\n")


def architecture(row: Row) -> str:
    return "aarch64" if row["tag"].endswith("aarch64") else "x86_64"


def pip(row: Row, *arguments: str | Path, tags: list[str]) -> None:
    options = ["--quiet", "--only-binary=:all:", f"--python-version={row['python']}"]
    options += [f"--platform={tag}" for tag in tags]
    subprocess.run([sys.executable, "-m", "pip", *arguments, *options], check=True)


def fetch(row: Row, work: Path) -> Path:
    folder = work / "-".join(row[key] for key in ("package", "version", "python", "tag"))
    if not any(folder.glob("*.whl")):
        release = f"{row['package']}=={row['version']}"
        pip(row, "download", "--no-deps", "--dest", folder, release, tags=[row["tag"]])
    return next(folder.glob("*.whl"))


def install(row: Row, wheel: Path) -> Path:
    site = wheel.with_name("site")
    if not site.exists():
        systems = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 35))]
        tags = [f"{system}_{architecture(row)}" for system in systems]
        wanted = [str(wheel), *row["with"].split()]
        with tempfile.NamedTemporaryFile("w") as constraints:
            if row["package"] != "numpy":
                print(BASELINE_NUMPY, file=constraints, flush=True)
            options = ["--no-compile", "--constraint", constraints.name, "--target", str(site)]
            pip(row, "install", *options, *wanted, tags=tags)
    return site


def root_with_cpuinfo(row: Row, folder: Path) -> str:
    """QEMU shows the real machine's /proc/cpuinfo, which would mislead a correct check."""
    features = resolve_target(row["target"]).features
    flags = " ".join(sorted("pni" if name == "sse3" else name for name in features))
    (folder / "root/proc").mkdir(parents=True)
    real = Path("/proc/cpuinfo").read_text()
    (folder / "root/proc/cpuinfo").write_text(
        re.sub(r"(?m)^(flags\s*: ).*", rf"\g<1>{flags}", real)
    )
    return str(folder / "root")


def python_for(row: Row, pythons: dict[str, str]) -> str:
    """The row's interpreter: from a `--python` option, or else from the PATH."""
    key = row["python"]
    if architecture(row) == "aarch64":
        key += "-aarch64"
    python = pythons.get(key) or shutil.which(f"python{key}")
    if python is None:
        sys.exit(f"no --python {key}=PATH")
    return python


def label(row: Row, site: Path, pythons: dict[str, str], sysroot: str) -> str:
    arch = architecture(row)
    python = python_for(row, pythons)
    qemu = shutil.which(f"qemu-{arch}")
    if qemu is None:
        sys.exit(f"no qemu-{arch}")
    emulator = [qemu, "-cpu", QEMU_NAMES.get(row["target"], row["target"])]
    with tempfile.TemporaryDirectory() as home:
        emulator += ["-L", sysroot if arch == "aarch64" else root_with_cpuinfo(row, Path(home))]
        done = subprocess.run(
            [*emulator, python, "-S", "-c", row["use"]],
            env={"PYTHONPATH": str(site), "HOME": home},
            cwd=home,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
        )
    if done.returncode in (0, -signal.SIGILL):
        return "sigill" if done.returncode else "runs"
    print(done.stderr[-600:], file=sys.stderr)
    return "error"


def compare(row: Row, wheel: Path, uses: Counter[str]) -> str:
    """Adds to `uses` the functions with something that the CPU lacks, if the wheel runs."""
    command = [sys.executable, "-m", "cpugate", "check", str(wheel), "--target", row["target"]]
    done = subprocess.run([*command, "--json"], capture_output=True)
    if row["outcome"] == "runs":
        for file in json.loads(done.stdout)["files"]:
            for result in file["results"]:
                if result["verdict"] == "compatible":
                    uses.update(result["unreachable"])
                    uses[f"files that are {result['certainty']}"] += 1
                    for cause, count in result["presumed_because"].items():
                        uses[f"functions presumed guarded: {cause}"] += count
    return RESULTS.get((row["outcome"], done.returncode), f"exit {done.returncode}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.evaluations.wheel_table",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=["label", "compare"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-wheels"))
    parser.add_argument("--python", action="append", default=[], metavar="X.Y[-aarch64]=PATH")
    parser.add_argument("--sysroot", default="/usr/aarch64-linux-gnu", help="for qemu-aarch64")
    options = parser.parse_intermixed_args()
    pythons = dict(text.split("=", 1) for text in options.python)

    rows = read_table()
    totals = Counter[tuple[str, str, str]]()  # by group, outcome and result
    uses = Counter[str]()
    for row in rows:
        if options.words and not {row["package"], row["group"]} & set(options.words):
            continue
        wheel = fetch(row, options.work.resolve())
        if options.action == "label":
            row["outcome"] = label(row, install(row, wheel), pythons, options.sysroot)
            write_table(rows)
            result = "labelled"
        else:
            result = compare(row, wheel, uses)
        totals[row["group"], row["outcome"], result] += 1
        print(wheel.name, row["target"], row["outcome"], result, sep="\t", flush=True)
    for key, count in sorted(totals.items()):
        print(count, *key, sep="\t")
    if uses["of"]:
        print(
            f"{uses.pop('functions', 0)} of {uses.pop('of')} functions are shown to be unreachable"
        )
        print(*(f"{count} {what}" for what, count in sorted(uses.items())), sep="\n")
    for _, outcome, result in totals:
        if outcome == "error" or result not in ("right", "labelled"):
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
