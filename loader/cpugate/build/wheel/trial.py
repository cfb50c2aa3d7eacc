"""`--test`: run a command on each build of a wheel, in a fresh environment."""

from __future__ import annotations

import os
import shlex
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from cpugate.build.wheel.backend import Project
from cpugate.build.wheel.environment import (
    CommandFailed,
    Listener,
    VirtualEnvironment,
    refuse_bare_cpugate,
    run_logged,
)
from cpugate.build.wheel.merge import Merged
from cpugate.containers.wheel import installed_path
from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import Error
from cpugate.targets.models import LEVELS
from cpugate.targets.named import named_target

PASSED, FAILED = "passed", "failed"
Emulator = Callable[[Target], Sequence[str]]  # the words that run a program on a target


@dataclass(frozen=True)
class Trial:
    build: str
    emulated_cpu: str  # empty for a native run
    result: str  # PASSED, FAILED, or why it was not run
    seconds: float | None = None
    output: str = ""  # of a failure

    @property
    def title(self) -> str:
        other = f" as {self.emulated_cpu}" * (self.emulated_cpu != self.build)
        return f"{self.build} under QEMU{other}" if self.emulated_cpu else self.build


class Tester:
    def __init__(
        self, project: Project, scratch: Path, step: Callable[[str], None], listen: Listener
    ) -> None:
        self._project, self._scratch, self._step, self._listen = project, scratch, step, listen

    def trials(
        self,
        merged: Merged,
        command: str,
        requirements: Sequence[str],
        emulator: Emulator,
    ) -> Iterator[Trial]:
        self._step("installing the wheel, to test it")
        environment = self._install(merged.path, requirements)
        folder = self._without_installed_packages(merged.path)
        original = self._project.copy / self._project.subfolder
        command = command.replace("{project}", shlex.quote(str(original)))
        variables = environment.variables()
        for name in ("CPUGATE_MAX", "CPUGATE_DISABLE"):
            variables.pop(name, None)
        if not merged.targets:
            yield self._run("plain", command, folder, variables)
            return
        plainest, host = merged.targets[0], hardware_host()
        for target in (t for t in merged.targets if t is plainest or t.name in merged.sizes):
            if target.arch == host.arch and target.features <= host.features:
                yield self._run(
                    target.name, command, folder, {**variables, "CPUGATE_MAX": target.name}
                )
            else:
                yield Trial(target.name, "", "this CPU can't run it")
        try:
            cpu = self._lowest_possible(environment, merged, emulator)
            _emulate(environment, emulator(cpu))
        except Error as error:
            yield Trial(plainest.name, plainest.name, str(error).splitlines()[0])
        else:
            variables["CPUGATE_MAX"] = plainest.name
            yield self._run(plainest.name, command, folder, variables, cpu.name)

    def _lowest_possible(
        self, environment: VirtualEnvironment, merged: Merged, emulator: Emulator
    ) -> Target:
        """The lowest target, unless Python itself or another package needs more."""
        site, ours = environment.site_packages, _top_level_names(merged.path)
        tops = {path.relative_to(site).parts[0] for path in site.rglob("*.so")} - ours
        names = sorted({top.partition(".")[0] for top in tops})
        code = f"for name in {names}:\n try: __import__(name)\n except ImportError: pass"
        levels = [named_target(name) for name in LEVELS]
        plainest = merged.targets[0]
        above = [t for t in levels if t.arch == plainest.arch and t.features > plainest.features]
        for cpu in (plainest, *above[:2]):
            try:
                probe = [*emulator(cpu), str(environment.python), "-c", code]
                run_logged(probe, self._listen, self._scratch, environment.variables())
            except CommandFailed:
                self._step(f"Python or a dependency can't run on {cpu.name}, so trying a later CPU")
            else:
                return cpu
        return plainest

    def _install(self, wheel: Path, requirements: Sequence[str]) -> VirtualEnvironment:
        with zipfile.ZipFile(wheel) as archive:
            name = next(
                n for n in archive.namelist() if n.partition(".dist-info/")[2] == "METADATA"
            )
            needs = BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])
        if not any("cpugate" in each.lower() for each in requirements):
            refuse_bare_cpugate(needs, "pass the path of a copy with --test-requires")
        folder = self._scratch / "test-environment"
        environment = VirtualEnvironment(self._project.python, folder, self._listen, with_pip=True)
        # With its bytecode compiled, or the first run would take longer than the others.
        environment.install([str(wheel), *requirements], compiled=True)
        return environment

    def _without_installed_packages(self, wheel: Path) -> Path:
        """A copy of the project in which Python can import only the installed code."""
        top = shutil.copytree(self._project.copy, self._scratch / "test-source", symlinks=True)
        folder = top / self._project.subfolder
        names = _top_level_names(wheel)
        for path in (
            parent / name
            for parent in (folder, folder / "src")
            for name in names - {"tests", "test"}
        ):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif os.path.lexists(path):
                path.unlink()
        return folder

    def _run(
        self,
        build: str,
        command: str,
        folder: Path,
        variables: dict[str, str],
        emulated_cpu: str = "",
    ) -> Trial:
        self._step(f"testing {build}{' under QEMU' * bool(emulated_cpu)}")
        shell = ["cmd", "/c"] if os.name == "nt" else ["/bin/sh", "-c"]
        start = time.perf_counter()
        try:
            run_logged([*shell, command], self._listen, folder, variables)
        except CommandFailed as error:
            output = f"{error.output.rstrip()}\n(exit code {error.code})".lstrip()
            return Trial(build, emulated_cpu, FAILED, time.perf_counter() - start, output)
        return Trial(build, emulated_cpu, PASSED, time.perf_counter() - start)


def _top_level_names(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as archive:
        return {installed_path(name).partition("/")[0] for name in archive.namelist()}


def _emulate(environment: VirtualEnvironment, command: Sequence[str]) -> None:
    """Turn the environment's `python` into a script, so that every Python is emulated."""
    real = os.path.realpath(environment.python)
    for path in environment.scripts.glob("python*"):
        if os.path.realpath(path) == real or path == environment.python:
            words = shlex.join([*command, "-0", str(path), real])
            draft = path.with_name(f".{path.name}")
            draft.write_bytes(os.fsencode(f'#!/bin/sh\nexec {words} "$@"\n'))
            draft.chmod(0o755)
    for draft in environment.scripts.glob(".python*"):
        draft.replace(draft.with_name(draft.name[1:]))
