from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import Styled, json_option, print_json, print_table
from cpugate.discovery.candidates import CHOSEN, REFUSED, candidates
from cpugate.gate.explain import withheld_lines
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
        entries = [
            {
                "path": each.path,
                "source": each.source,
                "fate": each.fate,
                "verdict": each.verdict.status,
                "missing": each.verdict.missing,
                "why": each.why,
            }
            for each in found
        ]
        print_json({"version": 1, "name": name, "candidates": entries})
        return
    rows = [(f.path, f.source, Styled(f.fate, _STYLES.get(f.fate, "")), f.why) for f in found]
    print_table(("file", "source", "fate", "why"), rows)
    for line in withheld_lines(host(), (name for each in found for name in each.verdict.missing)):
        click.echo(harmless(line))
