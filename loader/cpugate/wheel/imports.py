"""Import a merged wheel's modules before it is written: on each build, and as the plainest CPU."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cpugate.cpu.host import MAX_VARIABLE, NARROWING_VARIABLES, hardware_host
from cpugate.cpu.target import Target
from cpugate.errors import BuildError, Error
from cpugate.inputs.wheels import installed_path
from cpugate.running.methods import command_as
from cpugate.targets.named import levels_of
from cpugate.wheel import import_script
from cpugate.wheel.archive import Unpacked, requirements_of
from cpugate.wheel.environment import BuildPython, CommandFailed, run_logged
from cpugate.wheel.merge import Merged
from cpugate.wheel.progress import Progress
from cpugate.wheel.settings import matches

_Failures = dict[str, str]  # what went wrong, by the name of a module or a library
_LINES_OF_A_CRASH = 15


def require_importable(
    merged: Merged,
    plain: Unpacked,
    python: BuildPython,
    ignore: Sequence[str],
    scratch: Path,
    progress: Progress,
) -> None:
    """Raise BuildError if `merged` fails to import something that the `plain` wheel does."""
    host = hardware_host()
    runnable = [target for target in merged.targets if _runs(target, host)]
    if merged.targets[0] not in runnable:
        progress.note(f"not imported, since this machine can't run {merged.targets[0].name}")
        return
    progress.step("importing its modules")
    trial = _Trial(python, scratch / "imports", progress)
    names = trial.importable(_names_to_import(merged, plain, ignore), plain)
    site = trial.installed(merged.files, "merged")
    for target in runnable:
        if target.name in merged.sizes or target is runnable[0]:
            _refuse(trial.failures(site, names, cap=target), f"with the builds for {target.name}")
    trial.require_on_plainest_cpu(site, names, merged.targets[0])


def _runs(target: Target, host: Target) -> bool:
    return target.arch == host.arch and target.build_features <= host.features


def _names_to_import(merged: Merged, plain: Unpacked, ignore: Sequence[str]) -> list[str]:
    """The top packages, since they may open libraries; then the modules and the libraries."""
    project = plain.dist_info.partition("-")[0].lower()
    names = []
    for path in sorted(map(installed_path, plain.files)):
        top, _, rest = path.partition("/")
        if rest == "__init__.py" and top.isidentifier():
            names.append(top)
        elif path.lower() == f"{project}.py":
            names.append(path.removesuffix(".py"))
    for name, module in merged.loadable.items():
        if not matches(name, ignore) and installed_path(name) not in merged.guarded_modules:
            names.append(module or f"{installed_path(name)}/")
    return list(dict.fromkeys(names))


def _refuse(failures: _Failures, circumstance: str) -> None:
    for name, reason in failures.items():
        raise BuildError(
            f"{name.rstrip('/')} can't be loaded {circumstance}, though it can in the plain build; "
            f"no wheel is written:\n{reason}"
        )


class _Trial:
    def __init__(self, python: BuildPython, folder: Path, progress: Progress) -> None:
        self._python = python
        self._folder = folder
        self._progress = progress
        self._requirements = folder / "requirements"
        self._loaded: set[str] = set()  # the top-level names of all that the imports have loaded

    def installed(self, files: Mapping[str, Path], title: str) -> Path:
        site = self._folder / title
        for name, path in files.items():
            copy = site / installed_path(name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        return site

    def importable(self, names: Sequence[str], plain: Unpacked) -> list[str]:
        """Those of `names` that the plain wheel can import here. The others get a note."""
        site = self.installed(plain.files, "plain")
        failures = self.failures(site, names)
        if failures and self._install_requirements(plain):
            failures = self.failures(site, names)
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in failures.items():
            headline = reason.splitlines()[0].replace(f"{site}{os.sep}", "")
            names_by_reason.setdefault(headline, []).append(name.rstrip("/"))
        for reason, failed in names_by_reason.items():
            self._progress.warning(
                f"not tried, since the plain build can't be loaded here either: "
                f"{', '.join(failed)} ({reason})"
            )
        return [name for name in names if name not in failures]

    def require_on_plainest_cpu(self, site: Path, names: Sequence[str], target: Target) -> None:
        """A later level stands in, if Python or a dependency can't run on the target."""
        own = {path.name.partition(".")[0] for path in site.iterdir()}
        foreign = self._loaded - own - sys.stdlib_module_names
        dependencies = ["os", *sorted(name for name in foreign if not name.startswith("_"))]
        later = [level for level in levels_of(target.arch) if level.features > target.features]
        for cpu in (target, *later):
            try:
                failures = self.failures(site, names, cpu=cpu)
            except Error as error:
                self._progress.warning(f"not imported as {cpu.name}: {str(error).splitlines()[0]}")
                return
            if not failures:
                return
            # One that fails natively too is no package, but a name that some module has made up.
            unusable = set(self.failures(site, dependencies, cpu=cpu))
            unusable -= self.failures(site, dependencies).keys()
            if not unusable:
                _refuse(failures, f"on {cpu.name}")
            culprit = "Python" if "os" in unusable else min(unusable)
            self._progress.note(f"not imported as {cpu.name}, since {culprit} can't run there")

    def failures(
        self, site: Path, names: Sequence[str], cap: Target | None = None, cpu: Target | None = None
    ) -> _Failures:
        """`cap` limits the choosers, and `cpu` is the one to run as."""
        failures = {}
        remaining = list(names)
        while remaining:
            errors, crash = self._run(site, remaining, cap, cpu)
            failures.update({name: error for name, error in errors.items() if error})
            remaining = [name for name in remaining if name not in errors]
            if remaining:
                failures[remaining.pop(0)] = crash
        return failures

    def _run(
        self, site: Path, names: Sequence[str], cap: Target | None, cpu: Target | None
    ) -> tuple[dict[str, str], str]:
        """Each name's error or "", as far as the process came; and the words for its end."""
        results = self._folder / "results"
        results.write_text("")
        search_path = os.pathsep.join([str(site), str(self._requirements)])
        command = [self._python.executable, "-B", import_script.__file__, str(results), search_path]
        if cpu:
            command = [*command_as(cpu, self._folder), *command]
        variables = dict(self._python.variables)
        for name in NARROWING_VARIABLES:
            variables.pop(name, None)
        if cap:
            variables[MAX_VARIABLE] = cap.name
        crash = "the process ended"
        try:
            run_logged([*command, *names], self._progress.output, self._folder, variables)
        except CommandFailed as error:
            last_lines = error.output.splitlines()[-_LINES_OF_A_CRASH:]
            crash = "\n".join([f"the process ended with exit code {error.code}", *last_lines])
        errors = {}
        for result in map(json.loads, results.read_text().splitlines()):
            errors[result["name"]] = result["error"]
            self._loaded.update(result["loaded"])
        return errors, crash

    def _install_requirements(self, wheel: Unpacked) -> bool:
        """Whether any were installed. A build without isolation installs nothing."""
        environment = self._python.environment
        requirements = requirements_of(wheel.files)
        if environment is None or not requirements:
            return False
        self._progress.step("installing the wheel's requirements, to import it")
        try:
            environment.install_apart(requirements, self._requirements)
        except BuildError as error:
            last_line = str(error).splitlines()[-1]
            self._progress.warning(f"the wheel's requirements can't be installed: {last_line}")
            return False
        return True
