"""`cpugate build`: compile one library for each target, and publish all of them or none."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cpugate._files import cause
from cpugate.build.chooser.compile import service_on_disk, write_chooser
from cpugate.build.chooser.model import Chooser
from cpugate.build.commands import Recipe, commands, cxx_beside, library_suffix
from cpugate.build.compiler import Compiler, find_command, identify, run
from cpugate.build.plan import PlannedBuild, environment_flags, flatten, plan, requested_targets
from cpugate.build.processes import stopping_all_on_interrupt
from cpugate.build.read_back import closure_of, require_agreement, verify
from cpugate.build.sources import CXX, default_name, find_sources
from cpugate.cpu.target import Target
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
    with_chooser: bool = False,
) -> list[Built]:
    sources = find_sources(paths)
    name = _checked_name(default_name(paths[0]) if name is None else name)
    if os.path.exists(out) and not os.path.isdir(out):
        raise ConfigError(f"{out} is not a folder")
    recipe, planned_builds = _prepare(sources, targets, cc, cxx, flags)
    chooser_name = ""
    if with_chooser and planned_builds[0].target:  # a plain build has that name itself
        chooser_name = name + library_suffix(recipe.compiler)
    try:
        with tempfile.TemporaryDirectory(prefix="cpugate-") as scratch:
            staged = _compile_all(recipe, planned_builds, name, scratch, jobs)
            require_agreement([built.path for built in staged])
            chooser = None
            if chooser_name:
                chooser = partial(_chooser, Path(scratch, chooser_name), recipe.compiler)
            return _publish(staged, planned_builds, out, chooser)
    except OSError as error:
        raise BuildError(f"can't write the builds to {out}: {cause(error)}") from None


def _checked_name(name: str) -> str:
    has_separator = "/" in name or "\\" in name
    if not name or name.startswith(".") or has_separator or not name.isprintable():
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
    given = {**variables, "the compiler's command": command[1:], "the flags after --": flags}
    planned_builds = plan(compiler, requested_targets(compiler, targets), given)
    # Ignore $CXX if --cc is given, since the two may be for different architectures.
    if not cxx and not cc:
        cxx = os.environ.get("CXX", "").strip()
    recipe = Recipe(
        compiler=replace(compiler, command=tuple(command)),
        cxx=tuple(find_command(cxx)) if cxx else cxx_beside(command),
        sources=tuple(sources),
        c_flags=(*variables["CPPFLAGS"], *variables.get("CFLAGS", ())),
        cxx_flags=(*variables["CPPFLAGS"], *variables.get("CXXFLAGS", ())),
        link_flags=tuple(variables["LDFLAGS"]),
        flags=tuple(flags),
    )
    return recipe, planned_builds


def _compile_all(
    recipe: Recipe,
    planned_builds: Sequence[PlannedBuild],
    name: str,
    scratch: str,
    jobs: int | None,
) -> list[Built]:
    def compile_in_own_folder(planned: PlannedBuild) -> Built:
        folder = os.path.join(scratch, str(planned_builds.index(planned)))
        os.mkdir(folder)
        file_name = planned.file_name(name, library_suffix(recipe.compiler))
        return _compile(recipe, planned, os.path.join(folder, file_name))

    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool, stopping_all_on_interrupt():
        return list(pool.map(compile_in_own_folder, planned_builds))


def _compile(recipe: Recipe, planned: PlannedBuild, output: str) -> Built:
    steps = commands(recipe, planned.flags, output)
    printed = ""
    for step in steps:
        done = run(step)
        printed += done.stdout + done.stderr
        if done.returncode:
            report = f"{shlex.join(step)}\n{printed}".strip()
            raise BuildError(f"the build for {planned.name} failed:\n{report}")
    if not os.path.isfile(output):
        raise BuildError(f"the compiler wrote no library:\n{shlex.join(steps[-1])}")
    return Built(output, tuple(map(shlex.join, steps)), printed)


def _chooser(path: Path, compiler: Compiler, builds: Mapping[str, tuple[str, Target]]) -> Path:
    """Write the library's chooser. `builds` has each one's path so far and target, by its name."""
    ordered = sorted(builds.items(), key=lambda item: item[1][1].rank)
    on_disk = [closure_of(file, target) for _name, (file, target) in ordered]
    service = service_on_disk(on_disk, (), compiler)
    if service.lack or not service.exports:
        reason = service.lack or "it exports nothing"
        raise BuildError(f"{path.name} can't go behind a chooser: {reason}")
    named = [
        closure.replace(root=closure.root.replace(path=name))
        for closure, (name, _build) in zip(on_disk, ordered, strict=True)
    ]
    link_name = on_disk[0].root.library.linkage.own_name or path.name
    if compiler.os == "macos":
        link_name = f"@rpath/{path.name}"
    chooser = Chooser(
        path.name,
        named,
        Path(on_disk[0].root.path),
        exports=service.exports,
        link_name=link_name,
        targets=[target for _file, target in builds.values()],
    )
    write_chooser(path, chooser, compiler)
    return path


def _publish(
    staged: Sequence[Built],
    planned_builds: Sequence[PlannedBuild],
    out: str,
    make_chooser: Callable[[Mapping[str, tuple[str, Target]]], Path] | None,
) -> list[Built]:
    """Copy each build into `out` under a hidden name, check them all, then rename them.

    They are checked in `out` so that $ORIGIN finds their dependencies. Renaming does not harm a
    process that has the old file open.
    """
    os.makedirs(out, exist_ok=True)
    published = []
    hidden_paths: list[Path] = []
    with ExitStack() as cleanup:

        def copy_hidden(built: Built) -> str:
            hidden = Path(out, f".{len(hidden_paths)}.{os.getpid()}.partial")
            cleanup.callback(hidden.unlink, missing_ok=True)
            shutil.copy(built.path, hidden)
            hidden_paths.append(hidden)
            published.append(replace(built, path=os.path.join(out, os.path.basename(built.path))))
            return str(hidden)

        builds = {}
        for built, planned in zip(staged, planned_builds, strict=True):
            name = os.path.basename(built.path)
            path = copy_hidden(built)
            verify(path, planned.target, name)
            if planned.target:
                builds[name] = (path, planned.target)
        if make_chooser:
            copy_hidden(Built(str(make_chooser(builds)), (), ""))
        for hidden, built in zip(hidden_paths, published, strict=True):
            hidden.replace(built.path)
    return published
