"""Build a project once for each target, through its own PEP 517 back end."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import build

from cpugate.build.plan import PlannedBuild
from cpugate.build.wheel import plainest_imports
from cpugate.build.wheel.archive import Unpacked, unpack
from cpugate.build.wheel.environment import (
    CommandFailed,
    Listener,
    Python,
    VirtualEnvironment,
    refuse_bare_cpugate,
    run_logged,
)
from cpugate.build.wheel.inputs import binaries_in
from cpugate.build.wheel.toolchain import Toolchain
from cpugate.errors import BuildError
from cpugate.gate.family import family_name
from cpugate.stamp.macros import TF_VERSION_RECORD
from cpugate.stamp.reading import read_stamp
from cpugate.stamp.search import platform_strings

_LINES_SHOWN = 60
_ERROR = re.compile(r"\berror\b( ?\[?[A-Z]+\d+\]?)?:|undefined reference", re.IGNORECASE)


@dataclass(frozen=True)
class Project:
    copy: Path  # the clean copy, which no build changes
    subfolder: Path  # of the project within it
    python: Python
    is_isolated: bool
    settings: Mapping[str, str | Sequence[str]]


class Backend:
    def __init__(
        self,
        project: Project,
        toolchain: Toolchain,
        scratch: Path,
        step: Callable[[str], None],
        listen: Listener,
    ) -> None:
        """`step` is told of each long piece of work as it starts."""
        self._project, self._toolchain, self._scratch = project, toolchain, scratch
        self._step, self._listen = step, listen
        self._python, self._base = project.python.executable, dict(os.environ)
        self._environment: VirtualEnvironment | None = None
        self._plainest_wheel: Unpacked | None = None
        self._has_requirements = not project.is_isolated
        self.notes: dict[str, None] = {}  # an ordered set
        scripts = os.path.dirname(self._python)  # where pip has put meson, cmake or maturin
        self._base["PATH"] = os.pathsep.join([self._base.get("PATH", os.defpath), scripts])

    def build_all(self, builds: Sequence[PlannedBuild]) -> list[Unpacked]:
        """`builds` are plainest first."""
        if self._project.is_isolated:
            self._step("installing the build's requirements")
            folder = self._scratch / "environment"
            self._environment = VirtualEnvironment(self._project.python, folder, self._listen)
            self._python, self._base = str(self._environment.python), self._environment.variables()
        self._step(f"building for {builds[0].name} (1 of {len(builds)})")
        wheels = [self._build(builds[0], builds[0], ())]
        if not binaries_in(wheels[0]):
            raise BuildError(f"{wheels[0].file_name} holds no compiled code; build it as usual")
        # Only a finished build shows whether a CPU flag is one unit's or the whole project's.
        entries = _asked_by_module_entries(wheels[0], self._toolchain.module_entries())
        if project_wide := _asked_by_every_unit(wheels[0]) | entries:
            self._step(f"building for {builds[0].name} again, without the project's CPU flags")
            wheels = [self._build(builds[0], builds[0], project_wide)]
        if guarded := self._toolchain.logged("guarded"):
            names = ", ".join(guarded)
            self.notes[f"taken to be behind the project's own CPU checks: {names}"] = None
        self._plainest_wheel = wheels[0]
        for number, planned in enumerate(builds[1:], 2):
            self._step(f"building for {planned.name} ({number} of {len(builds)})")
            wheels.append(self._build(planned, builds[0], project_wide))
        return wheels

    def _build(
        self, planned: PlannedBuild, plainest: PlannedBuild, project_wide: Collection[str]
    ) -> Unpacked:
        # Each build gets a fresh copy, at the same path, so that equal code gives equal bytes.
        work, unpacked = self._scratch / "build", self._scratch / "wheels" / planned.label
        for folder in (work, unpacked):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._project.copy, work / "source", symlinks=True)
        (work / "tmp").mkdir()
        variables = self._toolchain.variables(self._base, planned, plainest, project_wide)
        variables["TMPDIR"] = str(work / "tmp")
        if self._plainest_wheel and not self._toolchain.runs_here(planned):
            variables |= self._importing_the_plainest(self._plainest_wheel, work)

        def run_hook(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            run_logged(cmd, self._listen, cwd, {**variables, **(extra_environ or {})})

        try:
            source = work / "source" / self._project.subfolder
            builder = build.ProjectBuilder(source, self._python, run_hook)
            self._install_requirements(builder, source)
            path = builder.build("wheel", work / "out", self._project.settings)
        except (build.BuildException, build.BuildBackendException) as error:
            raise BuildError(self._failure(planned, error, work)) from None
        self.notes |= dict.fromkeys(self._toolchain.logged("notes"))
        return unpack(path, unpacked, f"the build for {planned.name}")

    def _importing_the_plainest(self, wheel: Unpacked, work: Path) -> dict[str, str]:
        """The variables under which the build's Pythons run `plainest_imports`."""
        copies = {os.path.basename(name): str(wheel.files[name]) for name in binaries_in(wheel)}
        variables = {plainest_imports.VARIABLE: json.dumps([str(work), copies])}
        if self._environment:  # a .pth file works even if the build sets PYTHONPATH itself
            site = self._environment.site_packages
            shutil.copy(plainest_imports.__file__, site / "_cpugate_imports.py")
            (site / "_cpugate_imports.pth").write_text("import _cpugate_imports\n")
            return variables
        (folder := work / "site").mkdir()
        shutil.copy(plainest_imports.__file__, folder / "sitecustomize.py")
        path = filter(None, [str(folder), self._base.get("PYTHONPATH")])
        return {**variables, "PYTHONPATH": os.pathsep.join(path)}

    def _install_requirements(self, builder: build.ProjectBuilder, source: Path) -> None:
        if self._environment and not self._has_requirements:
            advice = "install it and the other requirements, and pass --no-isolation"
            refuse_bare_cpugate(builder.build_system_requires, advice)
            self._environment.install(builder.build_system_requires, source)
            more = builder.get_requires_for_build("wheel", self._project.settings)
            refuse_bare_cpugate(more, advice)
            self._environment.install(more, source)
            self._has_requirements = True

    def _failure(self, planned: PlannedBuild, error: Exception, work: Path) -> str:
        failed = getattr(error, "exception", None)
        output = failed.output if isinstance(failed, CommandFailed) else str(error)
        lines = output.replace(f"{work}/source/", "").rstrip().splitlines()
        # A compiler's message may be followed by a long traceback, or by other units' output.
        first = next((at for at, line in enumerate(lines) if _ERROR.search(line)), len(lines))
        start = max(min(first - 5, len(lines) - _LINES_SHOWN), 0)
        shown = lines[start : start + _LINES_SHOWN]
        if len(lines) > start + _LINES_SHOWN:
            shown += ["...", *lines[start + _LINES_SHOWN :][-10:]]
        if len(shown) < len(lines):
            shown.append("For all of the output, pass --verbose.")
        replaced = [note for note in self._toolchain.logged("notes") if "is replaced" in note]
        if replaced:
            shown.append(
                f"Note that {replaced[0]}. If the code needs it, raise the lowest --target."
            )
        return "\n".join([f"the build for {planned.name} failed:", *shown])


def _asked_by_module_entries(wheel: Unpacked, entries: Mapping[str, set[str]]) -> frozenset[str]:
    """The features of the units that define modules, which run as soon as Python imports them.

    A module with a CPU's name in its path, as in `_core_avx2`, is left: Python code chooses it.
    """
    found: set[str] = set()
    for path in binaries_in(wheel):
        *folders, file = path.split("/")
        module = file.partition(".")[0]
        if all(family_name(name) == name for name in (*folders[1:], module)):
            found |= entries.get(module, set())
    return frozenset(found)


def _asked_by_every_unit(wheel: Unpacked) -> frozenset[str]:
    """The features that all units ask for, if no unit is without CPU flags of its own."""
    common: frozenset[str] | None = None
    for name, library in binaries_in(wheel).items():
        if library.stamp.units or any(member.stamp.units for _, member in library.members):
            return frozenset()
        if library.stamp.guarded and library.architecture:
            text = "\n".join(platform_strings(wheel.files[name]))
            for table in set(text.split(TF_VERSION_RECORD)[1:]):
                records = (TF_VERSION_RECORD + table).splitlines()
                features = read_stamp(records, library.architecture).guarded
                common = features if common is None else common & features
    return common or frozenset()
