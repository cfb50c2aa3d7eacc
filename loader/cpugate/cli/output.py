"""What commands share to print with."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cpugate._text import harmless

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_PIPE_WIDTH = 10_000  # a pipe gets whole lines, which `grep` can match


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2))


def console() -> Console:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    plain = bool(os.environ.get("NO_COLOR"))
    return Console(width=width, color_system=None if plain else "auto", highlight=False)


def text(content: str, style: str = "") -> Text:
    """Text that stays text: no markup, emoji code or escape in it has any effect."""
    return Text(harmless(content), style)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Text | str]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, show_edge=False, pad_edge=False
    )
    for heading in headings:
        table.add_column(text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    out = console()
    with out.capture() as captured:
        out.print(table)
    for line in captured.get().split("\n")[:-1]:
        click.echo(line.rstrip(), color=True)
