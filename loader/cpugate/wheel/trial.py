"""`--test`: run a command on each build of a wheel, in a fresh environment."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cpugate.cpu.host import MAX_VARIABLE, NARROWING_VARIABLES, hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import Error
from cpugate.inputs.wheels import installed_path
from cpugate.running.methods import command_as, is_emulated
from cpugate.targets.named import levels_of
from cpugate.wheel.archive import requirements_of
from cpugate.wheel.environment import (
    CommandFailed,
    VirtualEnvironment,
    refuse_bare_cpugate,
    run_logged,
)
from cpugate.wheel.merge import Merged
from cpugate.wheel.progress import FAILED, FEWEST_RUNS, NOT_RUN, PASSED, Progress, Trial
from cpugate.wheel.project import Project

_MOST_HIGHER_LEVELS_TRIED = 2
_MOST_ROUNDS = 7
_SECONDS_FOR_TIMING = 120
_IMPORT_ALL = """
import sys
for name in sys.argv[1:]:
    try:
        __import__(name)
    except ImportError:
        pass
"""


def run_trials(
    merged: Merged,
    project: Project,
    command: str,
    requirements: Sequence[str],
    scratch: Path,
    progress: Progress,
) -> list[Trial]:
    """Run `command` natively on each build, and then as the plainest target."""
    if merged.targets and merged.targets[0].arch != hardware_host().arch:
        progress.warning(f"not tested, since this machine can't run {merged.targets[0].name}")
        return []
    progress.step("installing the wheel, to test it")
    environment = _install(merged, requirements, project, scratch, progress)
    make_folder = partial(_copy_without_packages, project, merged.path, scratch / "test-source")
    command = command.replace("{project}", _quoted(project.copy / project.subfolder))
    tester = _Tester(command, make_folder, environment, scratch, progress)
    if not merged.targets:
        return [tester.run(None)]

    plainest, *others = merged.targets
    with_own_builds = [target for target in others if target.name in merged.sizes]
    trials = [tester.run_natively(target) for target in (plainest, *with_own_builds)]
    trials = tester.repeated(trials, [plainest, *with_own_builds])
    dependencies = _compiled_packages(environment, leaving_out=_top_level_names(merged.path))
    trials.append(tester.run_as_cpu(plainest, dependencies))
    return trials


def rounds_for(seconds: float) -> int:
    """How often to run all builds, if that takes so long once. Too few runs would tell nothing."""
    rounds = min(int(_SECONDS_FOR_TIMING / seconds), _MOST_ROUNDS)
    return rounds if rounds >= FEWEST_RUNS else 1


def _quoted(path: Path) -> str:
    """As one word of the system's shell."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))


def _trial_of(target: Target | None, cpu: Target | None) -> Trial:
    trial = Trial(target.name if target else "plain", PASSED)
    return replace(trial, cpu=cpu.name, is_emulated=is_emulated(cpu)) if cpu else trial


class _Tester:
    def __init__(
        self,
        command: str,
        make_folder: Callable[[], Path],
        environment: VirtualEnvironment,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._command = command
        self._make_folder = make_folder
        self._scratch = scratch
        self._environment = environment
        self._progress = progress

    def run_natively(self, target: Target) -> Trial:
        host = hardware_host()
        if target.arch == host.arch and target.build_features <= host.features:
            return self.run(target)
        return Trial(target.name, NOT_RUN, detail="this CPU can't run it")

    def repeated(self, trials: Sequence[Trial], targets: Sequence[Target]) -> list[Trial]:
        """`trials`, with more runs. The builds take turns, so that a busy spell slows them all."""
        trials = list(trials)
        timed = [index for index, trial in enumerate(trials) if trial.result == PASSED]
        if len(timed) < 2 or any(trial.result == FAILED for trial in trials):
            return trials
        rounds = rounds_for(sum(trials[index].seconds for index in timed))
        for number in range(2, rounds + 1):
            self._progress.step(f"timing the builds ({number} of {rounds})")
            for index in timed:
                again = self._run_quietly(targets[index])
                trials[index] = replace(again, times=(*trials[index].times, *again.times))
                if again.result == FAILED:
                    return trials
        return trials

    def run_as_cpu(self, target: Target, dependencies: Sequence[str]) -> Trial:
        try:
            cpu = self._lowest_usable_cpu(target, dependencies)
        except Error as error:
            headline = str(error).splitlines()[0]
            return Trial(target.name, NOT_RUN, cpu=target.name, detail=headline)
        return self.run(target, cpu)

    def run(self, target: Target | None, cpu: Target | None = None) -> Trial:
        """Run the command, with the choosers held to `target`. None stands for a plain build."""
        self._progress.step(f"testing {_trial_of(target, cpu).title}")
        return self._run_quietly(target, cpu)

    def _run_quietly(self, target: Target | None, cpu: Target | None = None) -> Trial:
        trial = _trial_of(target, cpu)
        command: str | list[str] = self._command
        if cpu:
            command = [*command_as(cpu, self._scratch), "/bin/sh", "-c", self._command]
        # Each run gets a fresh one, or it might find the results of another build's.
        folder = self._make_folder()
        variables = self._environment.variables()
        for name in NARROWING_VARIABLES:
            variables.pop(name, None)
        if target:
            variables[MAX_VARIABLE] = target.name
        start = time.perf_counter()
        try:
            run_logged(command, self._progress.output, folder, variables)
        except CommandFailed as error:
            output = f"{error.output.rstrip()}\n(exit code {error.code})".lstrip()
            trial = replace(trial, result=FAILED, detail=output)
        return replace(trial, times=(time.perf_counter() - start,))

    def _lowest_usable_cpu(self, target: Target, dependencies: Sequence[str]) -> Target:
        """`target`, unless Python itself or one of the other packages needs more."""
        higher = [level for level in levels_of(target.arch) if level.features > target.features]
        for cpu in (target, *higher[:_MOST_HIGHER_LEVELS_TRIED]):
            if self._can_import(cpu, dependencies):
                return cpu
            self._progress.step(
                f"Python or a dependency can't run on {cpu.name}, so trying a later CPU"
            )
        return target

    def _can_import(self, cpu: Target, packages: Sequence[str]) -> bool:
        environment = self._environment
        python = [*command_as(cpu, self._scratch), str(environment.python)]
        command = [*python, "-c", _IMPORT_ALL, *packages]
        try:
            run_logged(command, self._progress.output, environment.scripts, environment.variables())
        except CommandFailed:
            return False
        return True


def _install(
    merged: Merged, requirements: Sequence[str], project: Project, scratch: Path, progress: Progress
) -> VirtualEnvironment:
    if not any("cpugate" in requirement.lower() for requirement in requirements):
        advice = "pass the path of a copy with --test-requires"
        refuse_bare_cpugate(requirements_of(merged.files), advice)
    folder = scratch / "test-environment"
    environment = VirtualEnvironment(project.python, folder, progress.output, with_pip=True)
    # Without bytecode, the first run would take longer than the others.
    environment.install([str(merged.path), *requirements], with_bytecode=True)
    return environment


def _copy_without_packages(project: Project, wheel: Path, copy: Path) -> Path:
    """A copy of the project in which Python can import only the installed code."""
    if copy.exists():
        # Unlike rmtree, this also deletes the read-only folders that the last run may have left.
        with tempfile.TemporaryDirectory(dir=copy.parent, ignore_cleanup_errors=True) as trash:
            copy.rename(Path(trash, copy.name))
    shutil.copytree(project.copy, copy, symlinks=True)
    folder = copy / project.subfolder
    installed = _top_level_names(wheel) - {"tests", "test"}
    importable = set(map(_import_name, installed)) - {"tests", "test"}
    for path in (*folder.iterdir(), *folder.glob("src/*")):
        # A folder that is no package hides no module, and may hold that module's tests.
        may_hide = not path.is_dir() or any(path.glob("__init__.*"))
        if path.name in installed or (may_hide and _import_name(path.name) in importable):
            _remove(path)
    return folder


def _import_name(file: str) -> str:
    """A compiled module may be hidden by its own source, or by an old build with another suffix."""
    return file.partition(".")[0] if file.endswith((".py", ".so", ".pyd")) else file


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _top_level_names(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as archive:
        return {installed_path(name).partition("/")[0] for name in archive.namelist()}


def _compiled_packages(environment: VirtualEnvironment, leaving_out: set[str]) -> list[str]:
    """The names by which the installed packages with machine code are imported."""
    site = environment.site_packages
    top_level_names = {path.relative_to(site).parts[0] for path in site.rglob("*.so")}
    return sorted({name.partition(".")[0] for name in top_level_names - leaving_out})
