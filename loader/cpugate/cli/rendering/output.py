"""What commands share to print with. A pipe gets plain text."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cpugate._text import harmless
from cpugate.cli.rendering import layout

if TYPE_CHECKING:
    from rich.console import Console

    from cpugate.advice.causes import Advice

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


def print_paragraph(text: str, style: str = "", width: int = layout.WIDTH) -> None:
    for line in layout.wrapped(harmless(text), width):
        print_line(Styled(line, style))


def print_item(line: Styled) -> None:
    """One of several lines in a row, each of which must show where it starts."""
    for part in layout.wrapped(harmless(line.text), hangs=True):
        print_line(Styled(part, line.style))


def print_advice(advice: Advice, width: int) -> None:
    print_paragraph(advice.words, width=width)
    for command in advice.commands:
        print_line(Styled(f"  {command}"))  # whole, so that it can be copied


def print_fitted_table(headings: Sequence[str], rows: Iterable[Sequence[Styled | str]]) -> None:
    """Within the width of a report. A cell that is too wide goes on in the next line."""
    cells = [list(map(_harmless_cell, row)) for row in (headings, *rows)]
    widths = layout.narrowed(layout.column_widths([[cell.text for cell in row] for row in cells]))
    lines: list[tuple[Styled, ...]] = []
    for row in cells:
        columns = [
            [Styled(part, cell.style) for part in layout.wrapped(cell.text, width)]
            for cell, width in zip(row, widths, strict=True)
        ]
        lines += zip_longest(*columns, fillvalue=Styled(""))
    print_table([cell.text for cell in lines[0]], lines[1:])


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Styled | str]]) -> None:
    cells = [list(map(_harmless_cell, row)) for row in (headings, *rows)]
    if sys.stdout.isatty():
        _print_styled_table(cells)
        return
    widths = layout.column_widths([[cell.text for cell in row] for row in cells])
    for row in cells:
        texts = [cell.text.ljust(width) for width, cell in zip(widths, row, strict=True)]
        click.echo((" " * layout.COLUMN_GAP).join(texts).rstrip())


def _harmless_cell(cell: Styled | str) -> Styled:
    if isinstance(cell, str):
        return Styled(harmless(cell))
    return Styled(harmless(cell.text), cell.style)


def _print_styled_table(cells: list[list[Styled]]) -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    headings, *rows = cells
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(Text(heading.text), overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell.text, cell.style) for cell in row))
    _terminal().print(table)


@cache
def _terminal() -> Console:
    from rich.console import Console

    is_plain = bool(os.environ.get("NO_COLOR"))
    return Console(color_system=None if is_plain else "auto", no_color=is_plain, highlight=False)
