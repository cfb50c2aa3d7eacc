"""The options of every command that makes a report, and the printing that they ask for."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import click

from cpugate._text import harmless
from cpugate.advice.installers import Pip
from cpugate.cli.rendering.output import json_option, print_json
from cpugate.packages.extra import require_index_extra
from cpugate.report.model import Report

Command = Callable[..., None]
Option = Callable[[Command], Command]
_FORMATS = ("table", "json", "junit", "github")


def _remove_earlier_report(_context: object, _option: object, path: str | None) -> str | None:
    """If this run fails, CI must not publish the result of the last one."""
    if path and os.path.isfile(path) and not os.path.islink(path):
        with open(path, "rb") as file:
            is_text = b"\0" not in file.read(1024)  # or the user forgot FILE, and this is a PATH
        if is_text:
            os.remove(path)
    return path


target_option = click.option(
    "--target",
    "-t",
    "targets",
    multiple=True,
    metavar="T",
    help="A named CPU, a recorded host or a folder of them; repeatable. Default: this machine.",
)
SUGGEST_OPTIONS = (
    click.option("--suggest", is_flag=True, help="Look on your index for releases that pass."),
    click.option("--constraints", metavar="FILE", help="Suggest, and write the pins into FILE."),
)
FORMAT_OPTIONS = (
    json_option,
    click.option(
        "--format",
        "form",
        type=click.Choice(_FORMATS, case_sensitive=False),
        default="table",
        help="How to print the report.",
    ),
    click.option(
        "--junit",
        "junit_file",
        metavar="FILE",
        is_eager=True,
        callback=_remove_earlier_report,
        help="Also write JUnit XML to FILE.",
    ),
)


def with_options(*options: Option) -> Option:
    def decorate(function: Command) -> Command:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def check_options(options: dict[str, Any]) -> None:
    """Refuse before the scan what would fail after it."""
    if options["as_json"] and options["form"] not in ("table", "json"):
        raise click.UsageError(f"--json contradicts --format {options['form']}")
    if wants_suggestions(options):
        require_index_extra("--suggest")


def wants_suggestions(options: dict[str, Any]) -> bool:
    return bool(options.get("suggest") or options.get("constraints"))


def announce(step: str) -> None:
    click.echo(harmless(f"cpugate: {step}"), err=True)


def publish(
    report: Report, options: dict[str, Any], print_text: Callable[[], None], pip: Pip
) -> None:
    """The files come first, since whoever reads stdout may stop early."""
    if options["junit_file"]:
        from cpugate.cli.rendering import junit

        with open(options["junit_file"], "w", encoding="utf-8") as file:
            file.write(junit.as_xml(report) + "\n")
    if options.get("constraints"):
        from cpugate.suggest.constraints import write_constraints

        pins = [suggestion.pin for suggestion in report.suggestions or () if suggestion.pin]
        write_constraints(options["constraints"], pins)
    form = "json" if options["as_json"] else options["form"]
    if form == "json":
        print_json({**report.to_json(), "commands": _commands(report, pip)})
    elif form == "junit":
        from cpugate.cli.rendering import junit

        click.echo(junit.as_xml(report))
    else:
        print_text()
    if form == "github":
        from cpugate.cli.rendering import github

        github.annotate(report)


def _commands(report: Report, pip: Pip) -> Sequence[str]:
    from cpugate.cli.rendering.suggestions import ways_to_install

    ways = ways_to_install(report.suggestions or (), pip)
    return [command for way in ways for command in way.commands]
