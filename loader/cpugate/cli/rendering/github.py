"""A report for GitHub Actions: the table, annotations, and a step summary."""

from __future__ import annotations

import html
import os
import re

import click

from cpugate._text import harmless, printable
from cpugate.cli.rendering import findings, table
from cpugate.scanning.report import Report

Note = tuple[str, str, str, list[str]]  # the level, a title, a file and the lines


def print_report(report: Report, verbose: bool = False) -> None:
    table.print_report(report, verbose)
    notes = _notes(report)
    for level, title, file, lines in notes:
        place = f"file={_property(file)}," if file else ""
        message = "%0A".join(harmless(line).replace("%", "%25") for line in lines)
        click.echo(f"::{level} {place}title={_property(title)}::{message}")
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(_markdown(report, notes))


def _notes(report: Report) -> list[Note]:
    notes = [
        (
            "error",
            f"{outcome.status} on {target}",
            family.files[0].path,
            findings.refusals(family, target),
        )
        for family in report.families
        for target, outcome in family.outcomes.items()
        if outcome.fails
    ]
    for level, reasons in (("error", report.new_problems), ("warning", findings.warnings(report))):
        notes += [(level, each.code, each.file, [findings.cited(each)]) for each in reasons]
    return notes


def _property(value: str) -> str:
    return harmless(value).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def _plain(content: str) -> str:
    """Markdown that shows `content` as it is."""
    escaped = html.escape(printable(content), quote=False)
    return re.sub(r"[\\`*_\[\]|~$@#!]|:(?=\S)", lambda mark: f"&#{ord(mark[0])};", escaped)


def _markdown(report: Report, notes: list[Note]) -> str:
    headings, rows = findings.matrix(report)
    lines = [f"### cpugate: {_plain(findings.conclusion(report))}", ""]
    for cells in (
        map(_plain, headings),
        ["---"] * len(headings),
        *([_plain(c) for c, _ in r] for r in rows),
    ):
        lines.append(f"| {' | '.join(cells)} |")
    lines.append("")
    for level, title, _, details in notes:
        lines.append(f"- **{level}: {_plain(title)}**<br>{'<br>'.join(map(_plain, details))}")
    lines += [f"- {_plain(line)}" for line in findings.needs_summary(report)]
    return "\n".join(lines) + "\n\n"
