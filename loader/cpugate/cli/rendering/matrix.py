"""A table with a column for each target, or in one column where those would not fit."""

from __future__ import annotations

from collections.abc import Sequence

from cpugate._text import some_of
from cpugate.cli.rendering import layout
from cpugate.cli.rendering.output import Styled, print_fitted_table

Row = tuple[Sequence[str], Sequence[Styled]]  # its first cells, and one for each target
_MOST_NAMED = 6
_LEAST_ROOM = 40  # for the first cells, which can be wrapped


def print_matrix(headings: Sequence[str], targets: Sequence[str], rows: Sequence[Row]) -> None:
    results = [[cell.text for cell in cells] for _first, cells in rows]
    first_width = layout.table_width(layout.column_widths([headings, *(row[0] for row in rows)]))
    widths = [min(first_width, _LEAST_ROOM), *layout.column_widths([targets, *results])]
    if layout.table_width(widths) <= layout.WIDTH:
        print_fitted_table([*headings, *targets], [[*first, *cells] for first, cells in rows])
    else:
        joined = [[*map(Styled, first), _joined(cells, targets)] for first, cells in rows]
        print_fitted_table([*headings, "targets"], joined)


def _joined(cells: Sequence[Styled], targets: Sequence[str]) -> Styled:
    """As in "incompatible on kvm64; ok on 11 others". The commonest result comes last."""
    by_result: dict[Styled, list[str]] = {}
    for cell, target in zip(cells, targets, strict=True):
        by_result.setdefault(cell, []).append(target)
    *rare, common = sorted(by_result, key=lambda cell: len(by_result[cell]))
    parts = [f"{cell.text} on {some_of(by_result[cell], _MOST_NAMED)}" for cell in rare]
    parts.append(f"{common.text} on {'the rest' if rare else 'all'}")
    return Styled("; ".join(parts), "" if rare else common.style)
