"""`cpugate targets`"""

from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.named import level_of, named_target, target_names
from cpugate.targets.search import all_targets, common_targets, search


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@json_option
def command(words: tuple[str, ...], as_json: bool) -> None:
    """List the common targets, or search all by name, architecture or cloud."""
    if words:
        found = search(words)
    elif as_json:
        found = all_targets()
    else:
        found = common_targets()
    names = sorted(found, key=lambda name: found[name].arch)
    if as_json:
        print_json({"version": 1, "targets": [_as_json(name, found[name]) for name in names]})
    elif found:
        rows = [_row(name, found[name]) for name in names]
        print_table(("target", "arch", "level", "beyond the level"), rows)
    if not words and not as_json:
        click.echo(
            f"\n`cpugate targets WORD` searches all {len(target_names())} names, "
            "and the instance types of AWS, Google Cloud and Azure."
        )
    if not found:
        click.echo(harmless(f"no target matches {' '.join(words)!r}"), err=True)
        raise SystemExit(1)


def _as_json(name: str, target: Target) -> dict[str, object]:
    return {"name": name, "arch": target.arch, "features": sorted(target.features)}


def _row(name: str, target: Target) -> tuple[str, ...]:
    level = level_of(target)
    beyond = target.features - named_target(level).features
    names = feature_table(target.architecture.isa).plainest_first(beyond)
    return name, target.arch, level, " ".join(names)
