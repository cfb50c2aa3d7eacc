from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.machines import COMMON
from cpugate.targets.models import LEVELS
from cpugate.targets.named import level_of, named_target, target_names
from cpugate.targets.search import search


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@json_option
def command(words: tuple[str, ...], as_json: bool) -> None:
    """List the common targets, or search all by name, architecture or cloud."""
    if words:
        found = search(words)
    else:
        names = target_names() if as_json else [*LEVELS, *COMMON.split()]
        found = {name: named_target(name) for name in names}
    rows = sorted(found.items(), key=lambda row: row[1].arch)
    if as_json:
        targets = [{"name": n, "arch": t.arch, "features": sorted(t.features)} for n, t in rows]
        print_json({"version": 1, "targets": targets})
    elif rows:
        print_table(("target", "arch", "level", "beyond the level"), (_row(*row) for row in rows))
    if not words and not as_json:
        click.echo(
            f"\n`cpugate targets WORD` searches all {len(target_names())} names, "
            "and the instance types of AWS, Google Cloud and Azure."
        )
    if not rows:
        click.echo(harmless(f"no target matches {' '.join(words)!r}"), err=True)
        raise SystemExit(1)


def _row(name: str, target: Target) -> tuple[str, ...]:
    level = level_of(target)
    beyond = target.features - named_target(level).features
    names = feature_table(target.architecture.isa).best_first(beyond)
    return name, target.arch, level, " ".join(reversed(names))
