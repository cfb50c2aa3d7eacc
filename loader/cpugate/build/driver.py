"""`cpugate build`: compile one library for each target, and publish all of them or none."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cpugate._files import cause
from cpugate.build.commands import Recipe, commands, cxx_beside, library_suffix
from cpugate.build.compiler import find_command, identify, run
from cpugate.build.plan import (
    PlannedBuild,
    default_targets,
    environment_flags,
    flatten,
    overriding_targets,
    plan,
)
from cpugate.build.processes import stopping_all_on_interrupt
from cpugate.build.read_back import verify
from cpugate.build.sources import CXX, default_name, find_sources
from cpugate.errors import BuildError, ConfigError


@dataclass(frozen=True)
class Built:
    path: str
    commands: tuple[str, ...]
    warnings: str


def build(
    paths: Sequence[str],
    out: str,
    *,
    name: str | None = None,
    targets: Sequence[str] = (),
    cc: str | None = None,
    cxx: str | None = None,
    flags: Sequence[str] = (),
    jobs: int | None = None,
) -> list[Built]:
    sources = find_sources(paths)
    name = _checked_name(default_name(paths[0]) if name is None else name)
    if os.path.exists(out) and not os.path.isdir(out):
        raise ConfigError(f"{out} is not a folder")
    recipe, planned_builds = _prepare(sources, targets, cc, cxx, flags)
    names = [planned.file_name(name, library_suffix(recipe.compiler)) for planned in planned_builds]
    try:
        with (
            tempfile.TemporaryDirectory(prefix="cpugate-") as scratch,
            ThreadPoolExecutor(jobs or os.cpu_count()) as pool,
            stopping_all_on_interrupt(),
        ):
            staged = [os.path.join(scratch, str(index), each) for index, each in enumerate(names)]
            built = list(pool.map(_compile, [recipe] * len(names), planned_builds, staged))
            _publish(staged, planned_builds, out)
    except OSError as error:
        raise BuildError(f"can't write the builds to {out}: {cause(error)}") from None
    return [replace(b, path=os.path.join(out, each)) for b, each in zip(built, names, strict=True)]


def _checked_name(name: str) -> str:
    if not name or name[0] == "." or not name.isprintable() or {"/", "\\"} & set(name):
        raise ConfigError(f"{name!r} can't begin a library's file name; give another with --name")
    return name


def _prepare(
    sources: list[str],
    targets: Sequence[str],
    cc: str | None,
    cxx: str | None,
    flags: Sequence[str],
) -> tuple[Recipe, list[PlannedBuild]]:
    command = find_command(cc)
    languages = {"CXXFLAGS" if source.endswith(CXX) else "CFLAGS" for source in sources}
    variables = environment_flags("CPPFLAGS", *sorted(languages), "LDFLAGS")
    compiler = identify(command, [*flatten(variables), *flags])
    # Ignore $CXX if --cc is given, since the two may be for different architectures.
    cxx = cxx or (None if cc else os.environ.get("CXX", "").strip())
    given = {**variables, "the compiler's command": command[1:], "the flags after --": flags}
    planned_builds = plan(
        compiler, overriding_targets(compiler) or targets or default_targets(compiler), given
    )
    recipe = Recipe(
        replace(compiler, command=tuple(command)),
        tuple(find_command(cxx)) if cxx else cxx_beside(command),
        tuple(sources),
        (*variables["CPPFLAGS"], *variables.get("CFLAGS", ())),
        (*variables["CPPFLAGS"], *variables.get("CXXFLAGS", ())),
        tuple(variables["LDFLAGS"]),
        tuple(flags),
    )
    return recipe, planned_builds


def _compile(recipe: Recipe, planned: PlannedBuild, output: str) -> Built:
    os.mkdir(os.path.dirname(output))
    steps, printed = commands(recipe, planned.flags, output), ""
    for step in steps:
        done = run(step)
        printed += done.stdout + done.stderr
        if done.returncode:
            report = f"{shlex.join(step)}\n{printed}".strip()
            raise BuildError(f"the build for {planned.name} failed:\n{report}")
    if not os.path.isfile(output):
        raise BuildError(f"the compiler wrote no library:\n{shlex.join(steps[-1])}")
    return Built(output, tuple(map(shlex.join, steps)), printed)


def _publish(staged: Sequence[str], planned_builds: Sequence[PlannedBuild], out: str) -> None:
    """Copy each build into `out` under a hidden name, check them all, then rename them.

    They are checked in `out` so that $ORIGIN finds their dependencies. Renaming does not harm a
    process that has the old file open.
    """
    os.makedirs(out, exist_ok=True)
    with ExitStack() as cleanup:
        moves = []
        for path, planned in zip(staged, planned_builds, strict=True):
            name = os.path.basename(path)
            hidden = Path(out, f".{planned.label}.{os.getpid()}.partial")
            cleanup.callback(hidden.unlink, missing_ok=True)
            shutil.copy(path, hidden)
            verify(str(hidden), planned.target, name)
            moves.append((hidden, Path(out, name)))
        for hidden, final in moves:
            hidden.replace(final)
