"""From a project to a wheel: copy, build each target, merge, gate, import, test, publish."""

from __future__ import annotations

import importlib.util
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cpugate.build.chooser.compile import compiler_for
from cpugate.errors import BuildError, ConfigError
from cpugate.wheel.agreement import require_agreement
from cpugate.wheel.archive import Unpacked, publish, unpack, write_wheel
from cpugate.wheel.environment import find_python
from cpugate.wheel.gains import describe_gains
from cpugate.wheel.gate import require_compatible
from cpugate.wheel.imports import require_importable
from cpugate.wheel.inputs import built_for, inputs_from_stamps
from cpugate.wheel.merge import Merged, merge
from cpugate.wheel.progress import FAILED, Progress, Trial
from cpugate.wheel.project import Project
from cpugate.wheel.selection import Selection, plan_builds
from cpugate.wheel.settings import WheelSettings, read_settings
from cpugate.wheel.source import copy_source
from cpugate.wheel.toolchain import Toolchain
from cpugate.wheel.trial import run_trials


@dataclass(frozen=True)
class WheelRequest:
    """What the command line says. The project's [tool.cpugate.wheel] fills in the rest."""

    source: str  # a project's folder, or an sdist
    out: str
    targets: Sequence[str]
    python: str | None  # None for the one that runs cpugate
    settings: Mapping[str, str | Sequence[str]]  # for the project's back end
    is_isolated: bool
    test_command: str | None
    test_requirements: Sequence[str]
    ignore: Sequence[str]  # patterns of the files that the gate leaves out


def build_wheel(request: WheelRequest, progress: Progress) -> Path:
    """Build a project for each target. Returns the path of the one wheel that holds all builds."""
    _require_extra()
    _require_folder(request.out)
    python = find_python(request.python or sys.executable)
    with _scratch_folder() as scratch:
        copy = scratch / "source"
        source = copy_source(request.source, copy)
        project = Project(
            copy,
            source.subfolder,
            source.untracked_binaries,
            python,
            request.is_isolated,
            request.settings,
        )
        settings = _with_request(read_settings(copy / source.subfolder), request)
        merged = _build_and_merge(project, settings, request.targets, scratch, progress)
        trials = []
        if settings.test:
            trials = run_trials(
                merged, project, settings.test, settings.test_requires, scratch, progress
            )
        else:
            progress.gains(list(describe_gains(merged)))
        progress.summary(merged.sizes, trials)
        _require_no_failure(trials)
        return publish(merged.path, request.out)


def merge_wheels(
    paths: Sequence[str], out: str, *, cc: str | None, ignore: Sequence[str], progress: Progress
) -> Path:
    """Merge wheels that were built elsewhere. `cc` names the compiler for the choosers."""
    _require_folder(out)
    with _scratch_folder() as scratch:
        wheels = [unpack(path, scratch / str(index)) for index, path in enumerate(paths)]
        _refuse_to_overwrite(paths, out)
        inputs = inputs_from_stamps(wheels)
        find_compiler = partial(compiler_for, given=cc)
        merged = merge(inputs, scratch / "merged", find_compiler, Selection())
        _remark(merged.notes, merged.warnings, progress)
        require_compatible(merged, ignore, progress)
        progress.summary(merged.sizes, [])
        return publish(merged.path, out)


def _require_folder(out: str) -> None:
    if os.path.exists(out) and not os.path.isdir(out):
        raise ConfigError(f"{out} is not a folder")


def _refuse_to_overwrite(paths: Sequence[str], out: str) -> None:
    for path in paths:
        output = os.path.join(out, os.path.basename(path))
        if os.path.exists(output) and os.path.samefile(path, output):
            raise ConfigError(f"the merged wheel would replace {path}; give another --out")


def _with_request(settings: WheelSettings, request: WheelRequest) -> WheelSettings:
    return replace(
        settings,
        ignore=(*settings.ignore, *request.ignore),
        test=settings.test if request.test_command is None else request.test_command,
        test_requires=(*settings.test_requires, *request.test_requirements),
    )


def _remark(notes: Sequence[str], warnings: Sequence[str], progress: Progress) -> None:
    """Warnings go last, where they are seen."""
    for note in dict.fromkeys(notes):
        progress.note(note)
    for warning in dict.fromkeys(warnings):
        progress.warning(warning)


def _require_extra() -> None:
    # We look for a dependency of `build`, since any folder of that name would pass for it.
    if not all(map(importlib.util.find_spec, ("pyproject_hooks", "pip", "iced_x86", "capstone"))):
        raise ConfigError(
            '`cpugate wheel` needs the extra `wheel`: pip install "PATH/TO/cpugate[wheel]"'
        )


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """The first free one of a row of names. Compiler caches hit only if the paths recur."""
    for number in itertools.count():
        folder = Path(tempfile.gettempdir()).resolve() / f"cpugate-wheel-{number}"
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            break
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _build_and_merge(
    project: Project,
    settings: WheelSettings,
    targets: Sequence[str],
    scratch: Path,
    progress: Progress,
) -> Merged:
    """`targets` are those of the command line."""
    from cpugate.wheel.backend import Backend  # it needs the extra `wheel`, and merging does not

    toolchain = Toolchain(scratch, project.python.cc, project.has_rust())
    compiler = toolchain.compiler
    builds, selection = plan_builds(compiler, targets, settings)
    too_new = [build.name for build in builds if not toolchain.runs_here(build)]
    selection = replace(selection, not_for_programs=too_new)
    backend = Backend(project, toolchain, selection, settings.ignore, scratch, progress)
    inputs = []
    for build, wheel in zip(builds, backend.build_each(builds), strict=True):
        if build.target is None:  # CPUGATE_TARGETS=plain: there is nothing to merge or to gate
            return _repacked(wheel, scratch / "merged")
        inputs.append(built_for(wheel, build.target))
        require_agreement(inputs, selection)  # now, to spare the user the remaining builds

    progress.step("merging and checking")
    merged = merge(inputs, scratch / "merged", lambda _build: compiler, selection)
    plain = inputs[0].wheel
    unmatched = selection.unmatched_globs(plain.files)
    idle = [f"no file matches {glob!r} of [tool.cpugate.wheel]" for glob in unmatched]
    _remark([*backend.notes, *merged.notes], [*idle, *backend.warnings, *merged.warnings], progress)
    require_compatible(merged, settings.ignore, progress)
    require_importable(merged, plain, backend.python, settings.ignore, scratch, progress)
    return merged


def _repacked(wheel: Unpacked, folder: Path) -> Merged:
    folder.mkdir()
    path = folder / wheel.file_name
    write_wheel(path, wheel.dist_info, wheel.files)
    return Merged(path, targets=[], files=wheel.files)


def _require_no_failure(trials: Sequence[Trial]) -> None:
    for trial in trials:
        if trial.result == FAILED:
            raise BuildError(
                f"the test failed on {trial.title}; no wheel is written:\n{trial.detail}"
            )
