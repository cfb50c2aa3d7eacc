"""What cmake/cpugate-config.cmake asks of Python. It is private to that file."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from cpugate.build.chooser.compile import write_module_chooser
from cpugate.build.compiler import Compiler, identify, split
from cpugate.build.plan import flatten, plan, targets_for
from cpugate.build.read_back import closure_of, verify
from cpugate.build.stale import remove_stale
from cpugate.errors import Error
from cpugate.targets.resolve import resolve_name

# The exit code by which CMake tells our errors from those of a Python that can't run this module.
_REFUSED = 3


def _given(options: argparse.Namespace) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for entry in options.given:
        origin, _, text = entry.partition("=")
        given.setdefault(origin, []).extend(split(text, origin))
    return given


def _compiler(options: argparse.Namespace) -> Compiler:
    return identify([options.cc], flatten(_given(options)))


def _plan(options: argparse.Namespace) -> None:
    compiler = _compiler(options)
    builds = plan(compiler, targets_for(compiler, options.target), _given(options))
    rows = [
        {"target": build.name, "label": build.label, "flags": ";".join(build.flags)}
        for build in builds
    ]
    print(json.dumps({"builds": rows}))


def _verify(options: argparse.Namespace) -> None:
    try:
        verify(options.file[0], resolve_name(options.target[0]))
    except Error:
        Path(options.file[0]).unlink(missing_ok=True)  # or the next run would find it up to date
        raise


def _chooser(options: argparse.Namespace) -> None:
    """Each --file is a build, for the --target in the same place."""
    targets = [resolve_name(name) for name in options.target]
    pairs = zip(options.file, targets, strict=True)
    closures = [closure_of(file, target) for file, target in pairs]
    path = Path(options.file[0]).with_name(options.name)
    module = path.name.partition(".")[0]
    write_module_chooser(path, module, closures, _compiler(options), targets)


def _prune(options: argparse.Namespace) -> None:
    remove_stale(options.folder, options.keep)


def main() -> None:
    steps = {"plan": _plan, "verify": _verify, "chooser": _chooser, "prune": _prune}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=steps)
    parser.add_argument("--cc")
    parser.add_argument("--folder")
    parser.add_argument("--name", help="the chooser's file name")
    parser.add_argument("--file", action="append", default=[])
    parser.add_argument("--keep", action="append", default=[], help="a file name not to prune")
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--given", action="append", default=[], metavar="ORIGIN=FLAGS")
    options = parser.parse_args()
    try:
        steps[options.step](options)
    except Error as error:
        print(f"cpugate: {error}", file=sys.stderr)
        sys.exit(_REFUSED)


if __name__ == "__main__":
    main()
