"""What cmake/cpugate-config.cmake asks of Python. It is private to that file."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from cpugate.build.chooser.compile import write_chooser
from cpugate.build.compiler import Compiler, identify, split
from cpugate.build.plan import flatten, plan, targets_for
from cpugate.build.read_back import closure_of, verify
from cpugate.build.stale import remove_stale
from cpugate.errors import Error
from cpugate.targets.resolve import resolve_name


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
    builds = [
        {"target": each.name, "label": each.label, "flags": ";".join(each.flags)}
        for each in plan(compiler, targets_for(compiler, options.target), _given(options))
    ]
    print(json.dumps({"builds": builds}))


def _verify(options: argparse.Namespace) -> None:
    try:
        verify(options.file[0], resolve_name(options.target[0]))
    except Error:
        Path(options.file[0]).unlink(missing_ok=True)  # or the next run would find it up to date
        raise


def _chooser(options: argparse.Namespace) -> None:
    targets = list(map(resolve_name, options.target))
    closures = list(map(closure_of, options.file, targets))
    path = Path(options.file[0]).with_name(options.keep[0])
    write_chooser(
        path,
        path.name.partition(".")[0],
        Path(options.file[0]),
        closures,
        _compiler(options),
        targets,
    )


def _prune(options: argparse.Namespace) -> None:
    remove_stale(options.folder, options.keep)


def main() -> None:
    steps = {"plan": _plan, "verify": _verify, "chooser": _chooser, "prune": _prune}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=steps)
    parser.add_argument("--cc")
    parser.add_argument("--folder")
    for name in ("--file", "--keep", "--target", "--given"):  # the last is ORIGIN=FLAGS
        parser.add_argument(name, action="append", default=[])
    options = parser.parse_args()
    try:
        steps[options.step](options)
    except Error as error:
        sys.exit(f"cpugate: {error}")


if __name__ == "__main__":
    main()
