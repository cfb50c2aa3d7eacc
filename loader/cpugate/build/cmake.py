"""What cmake/cpugate-config.cmake asks of Python. It is private to that file."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from cpugate.build.compiler import identify, split
from cpugate.build.plan import IMPORT_SHIM, flatten, plan, targets_for, verify
from cpugate.errors import Error
from cpugate.targets.resolve import resolve_name


def _plan(options: argparse.Namespace) -> None:
    given: dict[str, list[str]] = {}
    for entry in options.given:
        origin, _, text = entry.partition("=")
        given.setdefault(origin, []).extend(split(text, origin))
    compiler = identify([options.cc], flatten(given))
    planned_builds = plan(compiler, targets_for(compiler, options.target), given)
    builds = [
        {"target": each.target.name, "label": each.label, "flags": ";".join(each.flags)}
        for each in planned_builds
    ]
    print(json.dumps({"builds": builds, "shim": IMPORT_SHIM}))


def _verify(options: argparse.Namespace) -> None:
    try:
        verify(options.file, resolve_name(options.target[0]))
    except Error:
        Path(options.file).unlink(missing_ok=True)  # or the next run would find it up to date
        raise


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=["plan", "verify"])
    parser.add_argument("--cc")
    parser.add_argument("--file")
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--given", action="append", default=[], metavar="ORIGIN=FLAGS")
    options = parser.parse_args()
    try:
        (_plan if options.step == "plan" else _verify)(options)
    except Error as error:
        sys.exit(f"cpugate: {error}")


if __name__ == "__main__":
    main()
