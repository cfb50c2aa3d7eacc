"""Fit text and tables into a width, without breaking a name. Pure."""

from __future__ import annotations

import re
from collections.abc import Sequence

WIDTH = 100
COLUMN_GAP = 2
_NARROWEST_COLUMN = 12


def wrapped(text: str, width: int = WIDTH, hangs: bool = False) -> list[str]:
    """Later lines are indented further if it `hangs`, or if the first one is indented."""
    if len(text) <= width:
        return [text]
    indent = " " * (len(text) - len(text.lstrip(" ")))
    later_indent = f"{indent}  " if indent or hangs else ""
    # A message is easier to read, and to search for, if it is parted only from its file's path.
    about_a_path = re.fullmatch(r"(.*?/\S*:) (.+)", text)
    if about_a_path and len(message := f"{indent}  {about_a_path[2]}") <= width:
        return [*wrapped(about_a_path[1], width, hangs), message]
    lines = [indent]
    for piece in _pieces(text.strip(" "), width - len(later_indent)):
        if len(lines[-1] + piece.rstrip(" ")) > width and lines[-1].strip():
            lines.append(later_indent)
        lines[-1] += piece
    return [line.rstrip(" ") for line in lines]


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def table_width(widths: Sequence[int]) -> int:
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def narrowed(widths: Sequence[int]) -> list[int]:
    """The widest columns give way, until the table fits."""
    widths = list(widths)
    while table_width(widths) > WIDTH and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    return widths


def _pieces(text: str, room: int) -> list[str]:
    """Words, each with its spaces. One too long for a line parts after a slash, if it can."""
    pieces = []
    for word in re.findall(r"`[^`]{1,60}`[^ ]* *|[^ ]+ *", text):
        if len(word.rstrip(" ")) <= room:
            pieces.append(word)
            continue
        for part in re.split(r"(?<=/)", word):
            pieces += [part[start : start + room] for start in range(0, len(part), room)]
    return pieces
