"""What commands share to print with. A pipe gets plain, whole lines, which `grep` can match."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cpugate._text import harmless

if TYPE_CHECKING:
    from rich.console import Console

STYLES = {"compatible": "green", "incompatible": "red", "unknown": "yellow", "accepted": "", "": ""}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Styled(NamedTuple):
    """Text that stays text: no markup, emoji code or escape in it has any effect."""

    text: str
    style: str = ""


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2))


def print_line(line: Styled) -> None:
    if not sys.stdout.isatty():
        click.echo(harmless(line.text))
        return
    from rich.text import Text

    _terminal().print(Text(harmless(line.text), line.style), soft_wrap=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Styled | str]]) -> None:
    cells = [[Styled(c) if isinstance(c, str) else c for c in row] for row in (headings, *rows)]
    texts = [[harmless(cell.text) for cell in row] for row in cells]
    if not sys.stdout.isatty():
        widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
        for row in texts:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        return
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in texts[0]:
        table.add_column(Text(heading), overflow="fold")
    for row, styled in zip(texts[1:], cells[1:], strict=True):
        table.add_row(*map(Text, row, (cell.style for cell in styled)))
    _terminal().print(table)


@cache
def _terminal() -> Console:
    from rich.console import Console

    is_plain = bool(os.environ.get("NO_COLOR"))
    return Console(color_system=None if is_plain else "auto", no_color=is_plain, highlight=False)
