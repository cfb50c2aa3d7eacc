"""What GitHub Actions gets after the table: annotations, and a step summary."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from cpugate._text import harmless, printable
from cpugate.report import findings
from cpugate.report.model import Report


class _Annotation(NamedTuple):
    level: str
    title: str
    file: str
    lines: list[str]


def annotate(report: Report) -> None:
    annotations = list(_annotations(report))
    for level, title, file, lines in annotations:
        place = f"file={_property(file)}," if file else ""
        message = "%0A".join(harmless(line).replace("%", "%25") for line in lines)
        click.echo(f"::{level} {place}title={_property(title)}::{message}")
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(_markdown(report, annotations))


def _annotations(report: Report) -> Iterator[_Annotation]:
    for family in report.families:
        for target, outcome in family.outcomes.items():
            if outcome.fails:
                title = f"{outcome.status} on {target}"
                lines = findings.refusals(family, target)
                yield _Annotation("error", title, family.files[0].path, lines)
    for level, reasons in (("error", report.new_problems), ("warning", findings.warnings(report))):
        for reason in reasons:
            yield _Annotation(level, reason.code, reason.file, [findings.cited(reason)])


def _property(value: str) -> str:
    return harmless(value).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")


def _plain(content: str) -> str:
    """Markdown that shows `content` as it is."""
    escaped = html.escape(printable(content), quote=False)
    return re.sub(r"[\\`*_\[\]|~$@#!]|:(?=\S)", lambda mark: f"&#{ord(mark[0])};", escaped)


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _markdown(report: Report, annotations: list[_Annotation]) -> str:
    headings, rows = findings.matrix(report)
    lines = [f"### cpugate: {_plain(findings.conclusion(report))}", ""]
    lines.append(_table_row(headings))
    lines.append(_table_row(["---"] * len(headings)))
    for row in rows:
        lines.append(_table_row([text for text, _status in row]))
    lines.append("")
    for level, title, _file, details in annotations:
        lines.append(f"- **{level}: {_plain(title)}**<br>{'<br>'.join(map(_plain, details))}")
    lines += [f"- {_plain(line)}" for line in findings.needs_summary(report)]
    return "\n".join(lines) + "\n\n"
