"""Print the exact versions of the development tools, as a constraints file for pip.

Usage: python -m scripts.generators.constraints --newest > scripts/constraints.txt
       python -m scripts.generators.constraints --oldest

`--newest` asks pip for the latest releases that fit together. Run it with the oldest Python that
cpugate supports. `--oldest` prints scripts/constraints.txt, but with the lowest version of each
of cpugate's own dependencies, and with NumPy 1.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADING = "# The versions that scripts/ and .ci/run install. Made by generators/constraints.py."
# What .ci/run and scripts/bench install besides the extras.
OTHER_TOOLS = ["torch==2.13.0", "apache-tvm-ffi", "pandas", "scipy", "simsimd"]
NUMPY_1 = "numpy==1.26.4"


def name_of(requirement: str) -> str:
    """The package's normalised name: "backports.zstd>=1.0" gives "backports-zstd"."""
    name = re.match(r"[\w.-]+", requirement)[0]
    return re.sub(r"[_.]", "-", name).lower()


def newest(project: dict) -> list[str]:
    wanted = [*project["dependencies"], *OTHER_TOOLS]
    for extra in project["optional-dependencies"].values():
        wanted += extra
    options = ["--quiet", "--dry-run", "--ignore-installed", "--report", "-"]
    command = [sys.executable, "-m", "pip", "install", *options, *wanted]
    report = json.loads(subprocess.check_output(command))
    pins = []
    for package in report["install"]:
        metadata = package["metadata"]
        if metadata["name"] == "pip":  # it comes with Python, and need not replace itself
            continue
        # A local label, as in "2.13.0+cpu", would tie the file to one index.
        version = metadata["version"].partition("+")[0]
        pins.append(f"{name_of(metadata['name'])}=={version}")
    return [HEADING, *sorted(pins, key=name_of)]


def oldest(project: dict) -> list[str]:
    pins = {}
    for line in (ROOT / "scripts/constraints.txt").read_text().splitlines():
        if not line.startswith("#"):
            pins[name_of(line)] = line
    extras = project["optional-dependencies"]
    for requirement in project["dependencies"] + extras["audit"] + extras["index"]:
        name = name_of(requirement)
        lowest = re.search(r">=([\d.]+)", requirement)[1]
        pins[name] = f"{name}=={lowest}"
    pins["numpy"] = NUMPY_1
    del pins["httpcore2"]  # each release of httpx2 pins its own
    return list(pins.values())


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    if sys.argv[1:] == ["--newest"]:
        print(*newest(project), sep="\n")
    elif sys.argv[1:] == ["--oldest"]:
        print(*oldest(project), sep="\n")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
