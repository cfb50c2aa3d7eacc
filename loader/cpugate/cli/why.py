"""`cpugate why`"""

from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.advice.causes import withheld_lines
from cpugate.cli.rendering.output import Styled, json_option, print_json, print_table
from cpugate.discovery.candidates import CHOSEN, REFUSED, Candidate, candidates
from cpugate.targets.host import host

_STYLES = {CHOSEN: "green", REFUSED: "red"}


@click.command()
@click.argument("name")
@click.option(
    "--in",
    "folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Look in this folder, and not in the sources of plugins.",
)
@json_option
def command(name: str, folders: tuple[str, ...], as_json: bool) -> None:
    """List every candidate for NAME with its fate, without loading one.

    NAME is an operator (simd.dot), a library or plugin (simd), or a module (pkg._core).
    """
    found = candidates(name, folders)
    if as_json:
        entries = [_as_json(candidate) for candidate in found]
        print_json({"version": 1, "name": name, "candidates": entries})
        return
    print_table(("file", "source", "fate", "why"), [_row(candidate) for candidate in found])
    missing = []
    for candidate in found:
        missing += candidate.verdict.missing
    for line in withheld_lines(host(), missing):
        click.echo(harmless(line))


def _as_json(candidate: Candidate) -> dict[str, object]:
    return {
        "path": candidate.path,
        "source": candidate.source,
        "fate": candidate.fate,
        "verdict": candidate.verdict.status,
        "missing": candidate.verdict.missing,
        "why": candidate.why,
    }


def _row(candidate: Candidate) -> tuple[str | Styled, ...]:
    fate = Styled(candidate.fate, _STYLES.get(candidate.fate, ""))
    return candidate.path, candidate.source, fate, candidate.why
