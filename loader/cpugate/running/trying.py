"""`doctor --try`: import each package as each target, in a process of its own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from cpugate.cpu.target import Target
from cpugate.errors import ConfigError, Error
from cpugate.gate.family import split_name
from cpugate.packages.modules import modules_of
from cpugate.packages.package import Package
from cpugate.report.results import Attempt, SeenCrash
from cpugate.running.emulator import emulator_for
from cpugate.running.methods import command_as, is_emulated, why_not_native
from cpugate.running.programs import architecture_of

NATIVE_SECONDS = 60
EMULATED_SECONDS = 300
_SCRIPT = Path(__file__).with_name("import_script.py")


class Importer:
    def __init__(self, python: str, sites: Sequence[Path], known_paths: Iterable[str]) -> None:
        """A file that the attempts meet is named as in `known_paths`, if it is one of those."""
        self._python = python
        self._sites = sites
        self._known_paths = {os.path.realpath(path): path for path in known_paths}
        self._running: set[int] = set()

    def try_all(self, packages: Sequence[Package], targets: Sequence[Target]) -> list[Attempt]:
        for target in targets:
            _require_runnable(self._python, target)
        pairs = [(package, target) for target in targets for package in packages]
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            return list(filter(None, pool.map(lambda pair: self._try(*pair), pairs)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for group in list(self._running):  # as after Ctrl-C
                _kill_group(group)

    def _try(self, package: Package, target: Target) -> Attempt | None:
        """None if the package has nothing to import."""
        # Only the package itself can tell when a module such as `_core_avx2` may be imported.
        modules = [name for name in modules_of(package, self._sites) if not _names_a_cpu(name)]
        if not modules:
            return None
        attempt = Attempt(package, target.name)
        seconds = EMULATED_SECONDS if is_emulated(target) else NATIVE_SECONDS
        with tempfile.TemporaryDirectory(prefix="cpugate-") as folder:
            crash_report = Path(folder, "run.json")
            result = Path(folder, "result.json")
            command = command_as(target, Path(folder), "--report", str(crash_report))
            command += [self._python, "-B", "-c", _SCRIPT.read_text(), str(result)]
            status = self._run([*command, *modules], folder, seconds)
            if status is None:
                return replace(attempt, problem=f"it took more than {seconds} seconds")
            outcome = json.loads(result.read_text()) if result.exists() else None
            crashes = json.loads(crash_report.read_text() or "{}").get("crashes", [])
        if outcome and not outcome["errors"]:  # a child that crashed was then only a probe
            loaded = frozenset(map(self._known, outcome["loaded"]))
            imported = frozenset(map(self._known, outcome["imported"]))
            return replace(attempt, loaded=loaded, imported=imported)
        for crash in crashes:
            if crash["missing"] or crash["cause"] == "unknown":
                return replace(attempt, crash=self._seen(crash, package))
        if outcome:
            return replace(attempt, problem=outcome["errors"][0].splitlines()[0])
        ending = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        return replace(attempt, problem=f"Python ended with {ending}")

    def _run(self, command: list[str], folder: str, seconds: int) -> int | None:
        """None if it ran out of time."""
        nothing = subprocess.DEVNULL
        with subprocess.Popen(
            command, cwd=folder, stdin=nothing, stdout=nothing, stderr=nothing, process_group=0
        ) as process:
            self._running.add(process.pid)
            try:
                return process.wait(seconds)
            except subprocess.TimeoutExpired:
                return None
            finally:
                _kill_group(process.pid)
                self._running.discard(process.pid)

    def _seen(self, crash: dict[str, Any], package: Package) -> SeenCrash:
        file = self._known(crash["file"] or f"code that {package.name} generated")
        instruction = crash["instruction"] or crash["bytes"] or ""
        return SeenCrash(file, crash["function"] or "", instruction, tuple(crash["missing"]))

    def _known(self, path: str) -> str:
        return self._known_paths.get(path, path)


def _require_runnable(python: str, target: Target) -> None:
    if sys.platform != "linux":
        raise ConfigError("--try works only on Linux")
    if architecture_of(python) not in (None, target.architecture):
        raise ConfigError(f"--try can't run {python} as {target.name}, which is {target.arch}")
    if is_emulated(target):
        try:
            emulator_for(target)
        except Error as error:  # for `doctor`, exit code 1 would be a verdict
            raise ConfigError(f"--try: {why_not_native(target)}, and {error}") from None


def _names_a_cpu(module: str) -> bool:
    _stem, label, _suffix = split_name(module.replace(".", "_") + ".so")
    return bool(label)


def _kill_group(group: int) -> None:
    try:
        os.killpg(group, signal.SIGKILL)
    except ProcessLookupError:
        pass
