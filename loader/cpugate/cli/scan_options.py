"""What `scan` and `check` share: their options, and the way from those to a printed report."""

from __future__ import annotations

import importlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from cpugate.cli.rendering.output import json_option, print_json
from cpugate.errors import ConfigError
from cpugate.scanning.baseline import against, read_baseline
from cpugate.scanning.config import Config, configured_paths
from cpugate.scanning.report import Report
from cpugate.scanning.scan import ScanRequest, gather_targets, run_scan
from cpugate.scanning.workers import Progress
from cpugate.targets.systems import describe_system

_FORMATS = ("table", "json", "junit", "github")
_QUIET_SECONDS, _LOG_EVERY_SECONDS = 2, 10


def _remove_earlier_report(_context: object, _option: object, path: str | None) -> str | None:
    """If this run fails, CI must not publish the result of the last one."""
    if path and os.path.isfile(path) and not os.path.islink(path):
        with open(path, "rb") as file:
            is_text = b"\0" not in file.read(1024)  # or the user forgot FILE, and this is a PATH
        if is_text:
            os.remove(path)
    return path


def _version(_context: object, _option: object, text: str | None) -> tuple[int, ...]:
    if text and not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,3})?", text):
        raise click.BadParameter(f"{text!r} is no version such as 3.12")
    return tuple(map(int, text.split("."))) if text else ()


target_option = click.option(
    "--target",
    "-t",
    "targets",
    multiple=True,
    metavar="T",
    help="A named CPU, a recorded host or a folder of them; repeatable. Default: this machine.",
)
_OPTIONS = (
    target_option,
    click.option("--root", metavar="DIR", help="Take DIR as /, for links and libraries too."),
    click.option(
        "--requirements",
        "-r",
        multiple=True,
        metavar="FILE",
        help="Fetch and judge the wheels of a requirements.txt or pylock.toml; repeatable.",
    ),
    click.option(
        "--python-version",
        metavar="X.Y",
        callback=_version,
        help="The Python that those wheels are for. Default: this one.",
    ),
    click.option("--baseline", metavar="REPORT", help="Fail only on needs that this JSON lacks."),
    click.option("--os", "system", metavar="NAME", help="The targets' system, such as linux."),
    click.option("--libc", metavar="NAME", help="Their C library, such as glibc-2.28 or musl."),
    click.option("--page-size", type=int, metavar="BYTES", help="Their kernel's page size."),
    click.option("--ignore", multiple=True, metavar="GLOB", help="Leave files out; repeatable."),
    click.option("--require-stamp", is_flag=True, help="Accept no inference in place of a stamp."),
    click.option(
        "--no-audit", is_flag=True, help="Read only stamps and headers, as the loader does."
    ),
    click.option("--strict", is_flag=True, help="Pass only what the audit shows to be safe."),
    click.option("--verbose", "-v", is_flag=True, help="List every file, however many."),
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


def scan_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def names_input(paths: tuple[str, ...], options: dict[str, Any]) -> bool:
    return bool(paths or options["root"] or options["requirements"])


def report_on(paths: tuple[str, ...], config: Config, options: dict[str, Any]) -> Report:
    """Options replace the config's settings, and add to its ignores."""
    form = options["form"]
    if options["as_json"] and form not in ("table", "json"):
        raise click.UsageError(f"--json contradicts --format {form}")
    with _blaming(config.file):
        configured = describe_system(config.os, config.libc, config.page_size)
    system = describe_system(
        options["system"] or "", options["libc"] or "", options["page_size"] or 0
    )
    if options["targets"] or not config.targets:
        targets = gather_targets(options["targets"], system.over(configured))
    else:
        with _blaming(config.file):
            folder = os.path.dirname(config.file)
            targets = gather_targets(config.targets, system.over(configured), folder)
    request = ScanRequest(
        paths if names_input(paths, options) else tuple(configured_paths(config)),
        targets,
        config.ignore + options["ignore"],
        options["require_stamp"] or config.require_stamp,
        config.audit and not options["no_audit"],
        options["strict"] or config.strict,
        options["root"] or "",
        options["requirements"],
        options["python_version"],
    )
    earlier = read_baseline(options["baseline"]) if options["baseline"] else None
    report = scan_with_progress(request)
    if earlier is not None:
        report = against(report, earlier)
    # The file comes first, since whoever reads stdout may stop early.
    if options["junit_file"]:
        from cpugate.cli.rendering import junit

        with open(options["junit_file"], "w", encoding="utf-8") as file:
            file.write(junit.as_xml(report) + "\n")
    if options["as_json"] or form == "json":
        print_json(report.to_json())
    else:
        importlib.import_module(f"cpugate.cli.rendering.{form}").print_report(
            report, options["verbose"]
        )
    return report


def scan_with_progress(request: ScanRequest) -> Report:
    with _progress() as progress:
        return run_scan(request, parallel=True, progress=progress)


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None


@contextmanager
def _progress() -> Iterator[Progress]:
    """A line that is redrawn on a terminal, and repeated now and then in a log."""
    is_terminal = sys.stderr.isatty()
    due = time.monotonic() + (0 if is_terminal else _QUIET_SECONDS)
    width = 0

    def show(done: int, total: int) -> None:
        nonlocal due, width
        if total >> 24 and done < total and time.monotonic() >= due:
            line = f"cpugate: read {done >> 20} of {total >> 20} MB"
            due, width = time.monotonic() + (0.1 if is_terminal else _LOG_EVERY_SECONDS), len(line)
            click.echo(line + ("\r" if is_terminal else "\n"), nl=False, err=True)

    try:
        yield show
    finally:
        if is_terminal and width:
            click.echo(" " * width + "\r", nl=False, err=True)
