"""Build a project once for each target, through its own PEP 517 back end."""

from __future__ import annotations

import json
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import build

from cpugate._text import some_of
from cpugate.build.plan import PlannedBuild
from cpugate.errors import BuildError
from cpugate.inputs.wheels import installed_path
from cpugate.wheel import plainest_imports
from cpugate.wheel.archive import Unpacked, unpack
from cpugate.wheel.build_log import replacement_note
from cpugate.wheel.environment import (
    BuildPython,
    CommandFailed,
    VirtualEnvironment,
    refuse_bare_cpugate,
    run_logged,
)
from cpugate.wheel.inputs import binaries_in
from cpugate.wheel.progress import Progress
from cpugate.wheel.project import Project
from cpugate.wheel.project_flags import project_wide_features
from cpugate.wheel.proof import StaleUnits, check_linked_code, require_right_platform
from cpugate.wheel.selection import Selection
from cpugate.wheel.toolchain import Toolchain

# In one build folder, all targets would get the first one's objects.
_BUILD_FOLDER_SETTINGS = ("build-dir", "builddir", "skbuild.build-dir")
_MOST_FILES_NAMED = 3
# How much of a failed build's output is shown.
_LINES_SHOWN = 60
_LINES_BEFORE_THE_ERROR = 5
_LINES_FROM_THE_END = 10
# As in "error:" from gcc, "error C2065:" from cl and "error[E0425]:" from rustc.
_ERROR_LINE = re.compile(r"\berror\b( ?\[?[A-Z]+\d+\]?)?:|undefined reference", re.IGNORECASE)


class Backend:
    def __init__(
        self,
        project: Project,
        toolchain: Toolchain,
        selection: Selection,
        ignore: Sequence[str],
        scratch: Path,
        progress: Progress,
    ) -> None:
        executable = project.python.executable
        self.python = BuildPython(executable, _variables_without_isolation(executable))
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._project = project
        self._toolchain = toolchain
        self._selection = selection
        self._ignore = ignore
        self._scratch = scratch
        self._progress = progress
        # Each build gets a fresh copy at this one path, so that equal code gives equal bytes.
        self._work = scratch / "build"
        self._left_out = project.untracked_binaries  # of that copy
        self._has_requirements = False
        self._project_wide: frozenset[str] = frozenset()
        self._plainest_wheel: Unpacked | None = None

    def build_each(self, builds: Sequence[PlannedBuild]) -> Iterator[Unpacked]:
        """One wheel for each of `builds`, which are plainest first."""
        if self._project.is_isolated:
            self._isolate()
        plainest = builds[0]
        self._progress.step(f"building for {plainest.name} (1 of {len(builds)})")
        self._plainest_wheel = self._build_plainest(plainest)
        if len(builds) > 1:
            self._check_linked_code(self._plainest_wheel)
        yield self._plainest_wheel
        stale_units = StaleUnits(self._toolchain.compiler, builds, self._project.copy)
        for number, planned in enumerate(builds[1:], start=2):
            self._progress.step(f"building for {planned.name} ({number} of {len(builds)})")
            wheel = self._build(planned, plainest)
            stale_units.require_none(wheel, planned, self._toolchain.read_log(), self._selection)
            self._check_linked_code(wheel)
            yield wheel

    def _check_linked_code(self, wheel: Unpacked) -> None:
        self.warnings += check_linked_code(wheel, self._toolchain.read_log(), self._selection)

    def _isolate(self) -> None:
        self._progress.step("installing the build's requirements")
        folder = self._scratch / "environment"
        environment = VirtualEnvironment(self._project.python, folder, self._progress.output)
        self.python = BuildPython(str(environment.python), environment.variables(), environment)

    def _build_plainest(self, plainest: PlannedBuild) -> Unpacked:
        """The first build. It also finds the CPU flags that every build must go without."""
        wheel = self._build_without_old_binaries(plainest)
        if not binaries_in(wheel):
            raise BuildError(f"{wheel.file_name} holds no compiled code; build it as usual")
        require_right_platform(wheel, self._toolchain.compiler)
        self._project_wide = project_wide_features(wheel, self._toolchain.read_log(), self._ignore)
        if self._project_wide:
            self._progress.step(
                f"building for {plainest.name} again, without the project's CPU flags"
            )
            wheel = self._build(plainest, plainest)
        guarded = self._toolchain.read_log().guarded_units
        if guarded:
            units = ", ".join(guarded)
            self.warnings.append(f"taken to be behind the project's own CPU checks: {units}")
        return wheel

    def _build_without_old_binaries(self, plainest: PlannedBuild) -> Unpacked:
        """Try without the untracked binaries. Those that the build does not make are prebuilt."""
        try:
            wheel = self._build(plainest, plainest)
        except BuildError:
            if not self._put_back_prebuilt_files(made=()):
                raise
        else:
            if not self._put_back_prebuilt_files(made=wheel.files):
                return wheel
        return self._build(plainest, plainest)

    def _put_back_prebuilt_files(self, made: Iterable[str]) -> bool:
        """Whether there are any. `made` are the names in the wheel that was built without them."""
        endings = tuple(f"/{installed_path(name)}" for name in made)
        prebuilt = {
            path
            for path in self._left_out
            if not os.path.lexists(self._work / "source" / path)
            and not f"/{path.as_posix()}".endswith(endings)
        }
        if prebuilt:
            self._left_out -= prebuilt
            names = some_of(sorted(map(str, prebuilt)), _MOST_FILES_NAMED)
            self._progress.step(f"building again, with the prebuilt {names}")
        return bool(prebuilt)

    def _build(self, planned: PlannedBuild, plainest: PlannedBuild) -> Unpacked:
        shutil.rmtree(self._work, ignore_errors=True)
        shutil.copytree(self._project.copy, self._work / "source", symlinks=True)
        for left_out in self._left_out:
            (self._work / "source" / left_out).unlink(missing_ok=True)
        variables = self._variables_for(planned, plainest)
        try:
            with _warnings_as_output(self._progress):
                path = self._call_back_end(variables)
        except (build.BuildException, build.BuildBackendException) as error:
            raise BuildError(self._failure_message(planned, error)) from None
        log = self._toolchain.read_log()
        self.notes += log.notes()
        self.warnings += log.warnings()
        folder = self._scratch / "wheels" / planned.label
        shutil.rmtree(folder, ignore_errors=True)
        return unpack(path, folder, f"the build for {planned.name}")

    def _variables_for(self, planned: PlannedBuild, plainest: PlannedBuild) -> dict[str, str]:
        base = self.python.variables
        variables = self._toolchain.prepare(base, planned, plainest, self._project_wide)
        temporary = self._work / "tmp"
        temporary.mkdir()
        variables["TMPDIR"] = str(temporary)
        if self._plainest_wheel and not self._toolchain.runs_here(planned):
            variables.update(self._redirect_imports(self._plainest_wheel))
        return variables

    def _redirect_imports(self, wheel: Unpacked) -> dict[str, str]:
        """Have the build's Pythons run `plainest_imports`. Returns the variables that it takes."""
        copies = {os.path.basename(name): str(wheel.files[name]) for name in binaries_in(wheel)}
        variables = {plainest_imports.VARIABLE: json.dumps([str(self._work), copies])}
        if self.python.environment:  # a .pth file works even if the build sets PYTHONPATH itself
            site = self.python.environment.site_packages
            shutil.copy(plainest_imports.__file__, site / "_cpugate_imports.py")
            (site / "_cpugate_imports.pth").write_text("import _cpugate_imports\n")
            return variables
        folder = self._work / "site"
        folder.mkdir()
        shutil.copy(plainest_imports.__file__, folder / "sitecustomize.py")
        search_path = [str(folder)]
        if self.python.variables.get("PYTHONPATH"):
            search_path.append(self.python.variables["PYTHONPATH"])
        variables["PYTHONPATH"] = os.pathsep.join(search_path)
        return variables

    def _call_back_end(self, variables: Mapping[str, str]) -> str:
        """Returns the path of the wheel that it made."""

        def run_hook(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            run_logged(cmd, self._progress.output, cwd, {**variables, **(extra_environ or {})})

        source = self._work / "source" / self._project.subfolder
        builder = build.ProjectBuilder(source, self.python.executable, run_hook)
        self._install_requirements(builder, source)
        settings = {
            key: value
            for key, value in self._project.settings.items()
            if key not in _BUILD_FOLDER_SETTINGS
        }
        return builder.build("wheel", self._work / "out", settings)

    def _install_requirements(self, builder: build.ProjectBuilder, source: Path) -> None:
        environment = self.python.environment
        if environment is None or self._has_requirements:
            return
        advice = "install it and the other requirements, and pass --no-isolation"
        refuse_bare_cpugate(builder.build_system_requires, advice)
        environment.install(builder.build_system_requires, source)
        # Only now is the back end there to say what more it needs.
        more = builder.get_requires_for_build("wheel", self._project.settings)
        refuse_bare_cpugate(more, advice)
        environment.install(more, source)
        self._has_requirements = True

    def _failure_message(self, planned: PlannedBuild, error: Exception) -> str:
        wrapped = getattr(error, "exception", None)
        output = wrapped.output if isinstance(wrapped, CommandFailed) else str(error)
        output = output.replace(f"{self._work}/source/", "")
        lines = [f"the build for {planned.name} failed:", *_excerpt(output)]
        replaced = self._toolchain.read_log().replaced_flags
        if replaced:
            note = replacement_note(replaced[0])
            lines.append(f"Note that {note}. If the code needs it, raise the lowest --target.")
            lines.append("If Python code checks the CPU before it uses that file, pass --ignore.")
        return "\n".join(lines)


@contextmanager
def _warnings_as_output(progress: Progress) -> Iterator[None]:
    """`build` raises a back end's warnings again in this process. They are its chatter."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        for line in str(warning.message).splitlines():
            progress.output(line)


def _variables_without_isolation(python: str) -> dict[str, str]:
    variables = dict(os.environ)
    scripts = os.path.dirname(python)  # where pip has put meson, cmake or maturin
    variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), scripts])
    return variables


def _excerpt(output: str) -> list[str]:
    """The lines around the first error. A long traceback or other units' output may follow it."""
    lines = output.rstrip().splitlines()
    start = len(lines) - _LINES_SHOWN
    for number, line in enumerate(lines):
        if _ERROR_LINE.search(line):
            start = min(start, number - _LINES_BEFORE_THE_ERROR)
            break
    start = max(start, 0)
    end = start + _LINES_SHOWN
    shown = lines[start:end]
    later = lines[end:]
    if later:
        shown += ["...", *later[-_LINES_FROM_THE_END:]]
    if len(shown) < len(lines):
        shown.append("For all of the output, pass --verbose.")
    return shown
