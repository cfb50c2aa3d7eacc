"""Follow what `doctor --suggest` prints on published packages, with QEMU as the judge.

    python -m scripts.evaluations.follow_advice [--target T] [--work FOLDER] [PIN...]

It installs the pins, whose names must be those of their modules, and runs the report's last line.
Each package must then import on that CPU, or else have been said to have no release that passes.
With `--verify`, each release that was said to fail is installed too, and must not import.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

PINS = ["numpy==2.4.6", "pyarrow==27.*", "polars==2.2.0", "lancedb==0.42.1"]
QEMU_NAMES = {"kvm64": "kvm64", "nehalem": "Nehalem", "sandybridge": "SandyBridge"}


def imports(python: Path, module: str, target: str) -> bool:
    command = ["qemu-x86_64", "-cpu", QEMU_NAMES[target], python, "-c", f"import {module}"]
    return subprocess.run(command, capture_output=True, cwd=python.parent).returncode == 0


def install(python: Path, *arguments: str) -> None:
    subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)


def wrongly_refused(python: Path, suggestion: dict, target: str) -> list[str]:
    """The package's own releases that were said to fail, and import."""
    name = suggestion["package"]
    found = []
    for trial in suggestion["tried"]:
        if trial["name"] == name and trial["fault"]:
            install(python, "--no-deps", f"{name}=={trial['version']}")
            if imports(python, name, target):
                found.append(trial["version"])
    install(python, "--no-deps", f"{name}=={suggestion['version']}")
    return found


def follow(pins: list[str], target: str, work: Path, verifies: bool) -> bool:
    python = work / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", work / "env"], check=True)
    install(python, *pins)
    doctor = [sys.executable, "-m", "cpugate", "doctor", "--python", python, "--target", target]
    text = subprocess.run([*doctor, "--suggest"], stdout=subprocess.PIPE, text=True).stdout
    print(text)
    report = json.loads(
        subprocess.run([*doctor, "--suggest", "--json"], capture_output=True).stdout
    )
    if report["commands"]:
        subprocess.run(text.splitlines()[-1], shell=True, check=True)
    unmended = [suggestion for suggestion in report["suggestions"] if not suggestion["pin"]]
    is_right = True
    for pin in pins:
        name, _, _version = pin.partition("=")
        is_excused = any(suggestion["package"].startswith(name) for suggestion in unmended)
        does_import = imports(python, name, target)
        print(f"{name}: imports: {does_import}; said to have no release: {is_excused}")
        is_right &= does_import != is_excused
    for suggestion in unmended if verifies else ():
        wrong = wrongly_refused(python, suggestion, target)
        print(f"{suggestion['package']}: said to fail, and imports: {wrong or 'none'}")
        is_right &= not wrong
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pins", nargs="*", default=PINS)
    parser.add_argument("--target", choices=QEMU_NAMES, default="kvm64")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--verify", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        sys.exit(not follow(options.pins, options.target, work, options.verify))


if __name__ == "__main__":
    main()
