"""`cpugate wheel`"""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cpugate._text import printable
from cpugate.errors import BuildError, ConfigError

if TYPE_CHECKING:
    from cpugate.build.wheel.backend import Project
    from cpugate.build.wheel.merge import Merged
    from cpugate.cli.wheel_steps import Progress


@click.command()
@click.argument("source", default=".")
@click.option("--out", metavar="DIR", required=True, help="The folder for the wheel.")
@click.option(
    "--target",
    "-t",
    "targets",
    metavar="T",
    multiple=True,
    help="A named CPU to build for; repeatable. Default: the architecture's levels.",
)
@click.option("--python", metavar="P", help="The Python to build for. Default: this one.")
@click.option(
    "--config-setting",
    "-C",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="A setting for the project's build back end; repeatable.",
)
@click.option("--no-isolation", is_flag=True, help="Build with the packages that are installed.")
@click.option("--test", metavar="COMMAND", help="A shell command to run on each build.")
@click.option(
    "--test-requires", metavar="REQ", multiple=True, help="Install it for --test; repeatable."
)
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave files out of the gate.")
@click.option("--verbose", "-v", is_flag=True, help="Show the output of builds and tests.")
def command(source: str, out: str, **options: Any) -> None:
    """Build one wheel that holds a build for each target, and chooses among them at import.

    SOURCE is a project's folder or an sdist; by default the current folder. The project needs no
    change, and the wheel does not depend on cpugate.
    """
    if not (importlib.util.find_spec("pyproject_hooks") and importlib.util.find_spec("pip")):
        raise ConfigError(
            '`cpugate wheel` needs the extra `wheel`: pip install "PATH/TO/cpugate[wheel]"'
        )
    if os.path.exists(out) and not os.path.isdir(out):
        raise ConfigError(f"{out} is not a folder")
    from cpugate.build.wheel.backend import Project
    from cpugate.build.wheel.environment import Python
    from cpugate.build.wheel.merge import publish
    from cpugate.build.wheel.source import copy_source
    from cpugate.build.wheel.trial import FAILED, Tester
    from cpugate.cli.wheel_steps import Progress, print_builds
    from cpugate.running.emulator import emulator_for

    python = Python(options["python"] or sys.executable)
    with (
        tempfile.TemporaryDirectory(prefix="cpugate-") as name,
        Progress(options["verbose"]) as progress,
    ):
        scratch = Path(name).resolve()
        subfolder = copy_source(source, scratch / "source", out)
        is_isolated, settings = not options["no_isolation"], _settings(options["settings"])
        project = Project(scratch / "source", subfolder, python, is_isolated, settings)
        merged, trials = _build(project, scratch, progress, options), []
        if options["test"]:
            tester = Tester(project, scratch, progress.step, progress.listen)
            trials = list(
                tester.trials(
                    merged,
                    options["test"],
                    options["test_requires"],
                    lambda target: emulator_for(target).command,
                )
            )
        print_builds(merged, trials)
        for trial in (each for each in trials if each.result == FAILED):
            raise BuildError(
                f"the test failed on {trial.title}; no wheel is written:\n{trial.output}"
            )
        click.echo(printable(str(publish(merged.path, out))))


def _build(project: Project, scratch: Path, progress: Progress, options: dict[str, Any]) -> Merged:
    from cpugate.build.plan import default_targets, overriding_targets, plainest_first, plan
    from cpugate.build.wheel.archive import write_wheel
    from cpugate.build.wheel.backend import Backend
    from cpugate.build.wheel.inputs import built_for
    from cpugate.build.wheel.merge import Merged, merge
    from cpugate.build.wheel.toolchain import Toolchain
    from cpugate.cli.wheel_steps import gate

    has_rust = any(project.copy.rglob("Cargo.toml")) and bool(shutil.which("rustc"))
    toolchain = Toolchain(scratch, project.python.compilers, has_rust)
    compiler = toolchain.compiler
    names = overriding_targets(compiler) or options["targets"] or default_targets(compiler)
    builds = plainest_first(plan(compiler, names, {}))
    backend = Backend(project, toolchain, scratch, progress.step, progress.listen)
    wheels = backend.build_all(builds)
    (folder := scratch / "merged").mkdir()
    inputs = [built_for(w, b.target) for w, b in zip(wheels, builds, strict=True) if b.target]
    if not inputs:  # the one plain build
        write_wheel(folder / wheels[0].file_name, wheels[0].dist_info, wheels[0].files)
        return Merged(folder / wheels[0].file_name, [])
    progress.step("merging and checking")
    merged = merge(inputs, folder, lambda _: compiler)
    merged.notes[:0] = backend.notes
    gate(merged, options["ignore"])
    return merged


def _settings(given: Sequence[str]) -> dict[str, str | list[str]]:
    """A key that is given twice has a list, as in pip and build."""
    values: dict[str, list[str]] = {}
    for key, _, value in (each.partition("=") for each in given):
        values.setdefault(key, []).append(value)
    return {key: each if len(each) > 1 else each[0] for key, each in values.items()}
