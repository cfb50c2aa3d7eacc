"""Hold the audit to whole environments that had no part in its rules.

    install [SET...]    set each environment up in `--work`, at the table's versions
    label [SET...]      run each row's command under QEMU, and record the outcomes in the table
    compare [SET...]    compare `cpugate check` with the recorded outcomes

A row is a package and a shell command that uses it, in which `$RUN` is the emulator. One command
can't show that a package never crashes, so a refusal that it does not bear out may get a second,
written from the evidence. A set is spent once a rule has been changed for what it showed: replace
its rows.
"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from scripts.evaluations.wheel_table import BASELINE_NUMPY, Row, root_with_cpuinfo

Json = dict[str, Any]

TABLE = Path(__file__).with_suffix(".tsv")
QEMU_NAMES = {"kvm64": "kvm64", "sandybridge": "SandyBridge"}
DEBIAN_LIBRARIES = ("usr/lib/x86_64-linux-gnu", "usr/lib")
RESULTS = {
    ("runs", False): "right",
    ("sigill", True): "caught",
    ("runs", True): "false alarm",
    ("sigill", False): "miss",
    ("sigill in the second", True): "borne out",
    ("sigill in the second", False): "miss",
}


def output(*command: str | Path, folder: Path | None = None, **variables: str) -> str:
    environment = {**os.environ, **variables}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def releases(rows: list[Row], separator: str) -> list[str]:
    return [separator.join(filter(None, (row["package"], row["version"]))) for row in rows]


def install_from_pypi(rows: list[Row], folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", str(folder)]
    output(*pip, "--only-binary=:all:", BASELINE_NUMPY, *releases(rows, "=="))


def install_from_conda(rows: list[Row], folder: Path) -> None:
    create = ["micromamba", "create", "--yes", "--channel", "conda-forge", "--prefix", str(folder)]
    # Or the solver takes builds for this machine's own level.
    output(*create, *releases(rows, "="), CONDA_OVERRIDE_ARCHSPEC="x86_64")


def install_from_npm(rows: list[Row], folder: Path) -> None:
    output("npm", "install", "--ignore-scripts", "--prefix", folder, *releases(rows, "@"))


def unpack_debian(names: list[str], folder: Path, *apt_options: str) -> None:
    """With those of their dependencies that this machine lacks. Each gets a record of dpkg's."""
    plan = output("apt-get", "install", "--simulate", *apt_options, *names)
    wanted = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
    records = folder / "var/lib/dpkg/info"
    records.mkdir(parents=True, exist_ok=True)
    status = []
    with tempfile.TemporaryDirectory() as downloads:
        output("apt-get", "download", *{*names, *wanted}, folder=Path(downloads))
        for archive in Path(downloads).iterdir():
            listing = output("dpkg-deb", "--vextract", archive, folder)
            paths = [line.removeprefix(".") for line in listing.splitlines()]
            (records / f"{archive.name.partition('_')[0]}.list").write_text("\n".join(paths))
            fields = output("dpkg-deb", "--field", archive, "Package", "Version", "Architecture")
            status.append(f"{fields}Status: install ok installed\n")
    records.with_name("status").write_text("\n".join(status))


def install_from_debian(rows: list[Row], folder: Path) -> None:
    unpack_debian([row["package"] for row in rows], folder, "--no-install-recommends")


def build_c(rows: list[Row], folder: Path, level: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir"]
    from_source = f"--no-binary={','.join(row['package'] for row in rows)}"
    flags = f"-O2 -march={level}"
    output(
        *pip, from_source, "--target", folder, *releases(rows, "=="), CFLAGS=flags, CXXFLAGS=flags
    )


def build_rust(rows: list[Row], folder: Path, level: str) -> None:
    """The programs and examples of Debian's crates, each crate's in a folder of its own."""
    sources = folder.with_name("rust-sources")
    crates = [f"librust-{row['package']}-dev" for row in rows]
    unpack_debian(crates, sources, "--install-recommends")  # those are their default features
    registry = sources / "usr/share/cargo/registry"
    for installed in Path("/usr/share/cargo/registry").glob("*"):
        if not (registry / installed.name).exists():
            (registry / installed.name).symlink_to(installed)
    settings = ["source.crates-io.replace-with='debian'", f"source.debian.directory='{registry}'"]
    for row in rows:
        (crate,) = registry.glob(f"{row['package']}-[0-9]*")
        output(
            *("cargo", "install", "--offline", "--no-track", "--force", "--path", crate),
            *("--root", folder / row["package"], "--target-dir", sources / "target"),
            *(f"--config={setting}" for setting in settings),
            RUSTFLAGS=f"-C target-cpu={level} --cap-lints allow",
        )


INSTALLERS: dict[str, Callable[[list[Row], Path], None]] = {
    "pypi": install_from_pypi,
    "conda": install_from_conda,
    "npm": install_from_npm,
    "debian": install_from_debian,
    "c-v2": partial(build_c, level="x86-64-v2"),
    "c-v3": partial(build_c, level="x86-64-v3"),
    "rust-v2": partial(build_rust, level="x86-64-v2"),
    "rust-v3": partial(build_rust, level="x86-64-v3"),
}


def label(row: Row, target: str, folder: Path) -> str:
    first = outcome(row["command"], target, folder)
    second = row["second command"]
    if first == "runs" and second and outcome(second, target, folder) == "sigill":
        return "sigill in the second"
    return first


def outcome(command: str, target: str, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as home:
        root = root_with_cpuinfo({"target": target}, Path(home))
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "ENV": str(folder),
            "RUN": f"qemu-x86_64 -cpu {QEMU_NAMES[target]} -L {root}",
            "PYTHON": f"{sys.executable} -S -c",
            "PYTHONPATH": str(folder),
            "NODE_PATH": str(folder / "node_modules"),
            "LD_LIBRARY_PATH": os.pathsep.join(str(folder / name) for name in DEBIAN_LIBRARIES),
        }
        done = subprocess.run(
            ["bash", "-c", f"ulimit -c 0; {command}"],
            env=variables,
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
        )
    if done.returncode in (-signal.SIGILL, 128 + signal.SIGILL):
        return "sigill"
    if done.returncode:
        print(done.stderr[-300:].decode(errors="replace"), file=sys.stderr)
    return "error" if done.returncode else "runs"


def report_on(name: str, folder: Path) -> Json:
    place = ["--root", str(folder)] if name == "debian" else [str(folder)]
    targets = [f"--target={target}" for target in QEMU_NAMES]
    command = [sys.executable, "-m", "cpugate", "check", *place, *targets, "--json"]
    report: Json = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    return report


def refused_in(report: Json, folder: Path) -> dict[str, set[str]]:
    """For each target, the packages that `cpugate check` finds incompatible."""
    owners = {file["family"]: file["package"] for file in report["files"]}
    refused: dict[str, set[str]] = {target: set() for target in QEMU_NAMES}
    for family in report["families"]:
        owner = owners[family["name"]] or Path(family["name"]).relative_to(folder).parts[0]
        for result in family["results"]:
            if result["verdict"] == "incompatible":
                refused[result["target"]].add(canonicalize_name(owner))
    return refused


def uses_in(report: Json, folder: Path) -> Counter[str]:
    """The functions that use what a target lacks, in the files that pass: by what excuses them."""
    files = {os.path.realpath(folder / file["path"]): file for file in report["files"]}
    uses = Counter[str]()
    for file in files.values():
        for result in file["results"]:
            if result["verdict"] == "compatible" and result["unreachable"]:
                uses["all"] += result["unreachable"]["of"]
                uses["unreachable"] += result["unreachable"]["functions"]
                uses.update(result["presumed_because"])
    return uses


def compare(name: str, rows: list[Row], refusals: dict[str, set[str]]) -> Counter[str]:
    """A package of npm's has its code in others, which the row's `code in` names."""
    results = Counter[str]()
    for target, refused in refusals.items():
        unexplained = set(refused)
        for row in rows:
            owners = set(map(canonicalize_name, [row["package"], *row["code in"].split()]))
            unexplained -= owners
            result = RESULTS.get((row[target], bool(owners & refused)), "not labelled")
            results[result] += 1
            if result != "right":
                print(name, row["package"], target, result, sep="\t")
        for package in sorted(unexplained):
            results["refused, with no row"] += 1
            print(name, package, target, "refused, with no row", sep="\t")
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.evaluations.environments",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=["install", "label", "compare"])
    parser.add_argument("sets", nargs="*", default=list(INSTALLERS))
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "cpugate-sets"))
    options = parser.parse_intermixed_args()
    with TABLE.open(newline="") as file:
        table = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    totals = Counter[str]()
    uses = Counter[str]()
    for name in options.sets:
        rows = [row for row in table if row["set"] == name]
        folder = options.work.resolve() / name
        if options.action == "install":
            INSTALLERS[name](rows, folder)
        elif options.action == "label":
            for row in rows:
                row.update({target: label(row, target, folder) for target in QEMU_NAMES})
                print(name, row["package"], *map(row.get, QEMU_NAMES), sep="\t", flush=True)
            lines = ["\t".join(table[0]), *("\t".join(row.values()) for row in table)]
            TABLE.write_text("\n".join(lines) + "\n")
        else:
            report = report_on(name, folder)
            results = compare(name, rows, refused_in(report, folder))
            own_uses = uses_in(report, folder)
            print(name, dict(results), dict(own_uses), sep="\t", flush=True)
            totals += results
            uses += own_uses
    if totals:
        print("all", dict(totals), dict(uses), sep="\t")
    return int(bool(totals.keys() - {"right", "caught", "borne out"}))


if __name__ == "__main__":
    sys.exit(main())
