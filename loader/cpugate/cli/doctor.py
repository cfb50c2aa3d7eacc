"""`cpugate doctor`"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from cpugate.advice.environments import pip_for
from cpugate.advice.installers import Pip, command_line
from cpugate.check.request import ScanRequest
from cpugate.check.scan import gather_targets
from cpugate.cli import report_options
from cpugate.cli.progress import scan_with_progress
from cpugate.cli.rendering.diagnosis import Subject, print_diagnosis
from cpugate.cli.report_options import FORMAT_OPTIONS, SUGGEST_OPTIONS, target_option, with_options
from cpugate.packages.environment import files_of, files_on_python_path, read_environment
from cpugate.packages.interpreters import interpreter_of, locate
from cpugate.packages.package import Package
from cpugate.report.attempts import with_attempts


@click.command()
@click.argument("names", nargs=-1, metavar="[PACKAGE]...")
@click.option("--python", metavar="P", help="Judge this interpreter's environment, or this folder.")
@target_option
@click.option("--ignore", multiple=True, metavar="NAME", help="Leave a package out; repeatable.")
@click.option("--try", "tries", is_flag=True, help="Also import each package, as each target.")
@click.option("--strict", is_flag=True, help="Pass only what is shown to be safe.")
@with_options(*SUGGEST_OPTIONS)
@click.option("--verbose", "-v", is_flag=True, help="Show the files and instructions.")
@with_options(*FORMAT_OPTIONS)
def command(names: tuple[str, ...], python: str | None, **options: Any) -> None:
    """Name the installed packages that can't run on a CPU.

    Exits 0 if all can run, 1 if some can't, 2 if that can't be told. Without --try, nothing is
    imported.
    """
    report_options.check_options(options)
    machines = gather_targets(options["targets"])
    location = locate(python)
    environment = read_environment(location)
    ignored = environment.matching(options["ignore"])
    packages = [package for package in environment.selected(names) if package not in ignored]
    # A file that no package lists can be imported too.
    installed: dict[str, Package | None] = {} if names else dict.fromkeys(files_on_python_path())
    installed.update((path, package) for package in packages for path in files_of(package))
    request = ScanRequest(
        paths=() if names else tuple(map(str, location.sites)),
        targets=machines,
        left_out=frozenset(path for package in ignored for path in files_of(package)),
        strict=options["strict"],
        installed=installed,
        is_environment=True,
    )
    report = scan_with_progress(request)
    if options["tries"]:
        from cpugate.running.trying import Importer

        paths = [file.path for file in report.files]
        importer = Importer(interpreter_of(python, location), environment.search_path, paths)
        report = with_attempts(report, importer.try_all(packages, machines))
    if report_options.wants_suggestions(options):
        from cpugate.suggest.subjects import for_environment

        report = for_environment(
            report, environment, location, options["strict"], report_options.announce
        )
    pip = _shortened(pip_for(location, python))
    subject = Subject(environment, packages, ignored, pip, _with_suggest(names, python, options))
    report_options.publish(
        report, options, lambda: print_diagnosis(report, subject, options["verbose"]), pip
    )
    raise SystemExit(report.exit_code)


def _shortened(pip: Pip) -> Pip:
    """With a relative path, if the interpreter lies below the current folder."""
    if not pip.python:
        return pip
    below_here = os.path.relpath(pip.python)
    is_nearby = os.sep in below_here and not below_here.startswith(os.pardir)
    return replace(pip, python=below_here) if is_nearby else pip


def _with_suggest(names: Sequence[str], python: str | None, options: dict[str, Any]) -> str:
    """This command again, with `--suggest`."""
    words = ["cpugate", "doctor", *names]
    if python:
        words += ["--python", python]
    for target in options["targets"]:
        words += ["--target", target]
    for name in options["ignore"]:
        words += ["--ignore", name]
    for flag, key in (("--try", "tries"), ("--strict", "strict")):
        if options[key]:
            words.append(flag)
    return command_line(*words, "--suggest")
