"""What `scan` and `check` share: their options, and the way from those to a printed report."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from cpugate.advice.installers import Pip
from cpugate.check.config import Config, configured_paths
from cpugate.check.request import ScanRequest
from cpugate.check.scan import gather_targets
from cpugate.cli import report_options
from cpugate.cli.progress import scan_with_progress
from cpugate.cli.rendering.table import print_report
from cpugate.cli.report_options import FORMAT_OPTIONS, target_option, with_options
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.report.baseline import against, read_baseline
from cpugate.report.model import Report
from cpugate.targets.systems import describe_system


def _version(_context: object, _option: object, text: str | None) -> str:
    if text and not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,3})?t?", text):
        raise click.BadParameter(f"{text!r} is no version such as 3.12 or 3.14t")
    return text or ""


_OPTIONS = (
    target_option,
    click.option("--root", metavar="DIR", help="Take DIR as /, for links and libraries too."),
    click.option(
        "--requirements",
        "-r",
        multiple=True,
        metavar="FILE",
        help="Fetch and judge the wheels of a requirements, lock or project file; repeatable.",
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
    *FORMAT_OPTIONS,
)
scan_options = with_options(*_OPTIONS)


def names_input(paths: tuple[str, ...], options: dict[str, Any]) -> bool:
    return bool(paths or options["root"] or options["requirements"])


def report_on(paths: tuple[str, ...], config: Config, options: dict[str, Any]) -> Report:
    """Options replace the config's settings, and add to its ignores."""
    if report_options.wants_suggestions(options) and not options["requirements"]:
        raise click.UsageError("--suggest needs --requirements; for an environment, use `doctor`")
    report_options.check_options(options)
    targets = _targets(config, options)
    request = ScanRequest(
        paths=paths if names_input(paths, options) else tuple(configured_paths(config)),
        targets=targets,
        ignore=config.ignore + options["ignore"],
        require_stamp=options["require_stamp"] or config.require_stamp,
        audited=config.audit and not options["no_audit"],
        strict=options["strict"] or config.strict,
        root=options["root"] or "",
        requirements=options["requirements"],
        python=tuple(map(int, re.findall(r"[0-9]+", options["python_version"]))),
        is_free_threaded=options["python_version"].endswith("t"),
    )
    earlier = read_baseline(options["baseline"]) if options["baseline"] else None
    report = scan_with_progress(request)
    if earlier is not None:
        report = against(report, earlier)
    if report_options.wants_suggestions(options):
        from cpugate.suggest.subjects import for_requirements

        python = request.wheels_python
        report = for_requirements(report, python, request.strict, report_options.announce)
    report_options.publish(report, options, lambda: print_report(report, options["verbose"]), Pip())
    return report


def _targets(config: Config, options: dict[str, Any]) -> tuple[Target, ...]:
    with _blaming(config.file):
        configured = describe_system(config.os, config.libc, config.page_size)
    given = describe_system(
        options["system"] or "", options["libc"] or "", options["page_size"] or 0
    )
    system = given.over(configured)
    if options["targets"] or not config.targets:
        return gather_targets(options["targets"], system)
    with _blaming(config.file):
        return gather_targets(config.targets, system, os.path.dirname(config.file))


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
