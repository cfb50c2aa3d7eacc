from __future__ import annotations

import click

from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.targets.named import level_of, named_target, target_names


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the named CPUs."""
    targets = sorted(map(named_target, target_names()), key=lambda target: target.arch)
    if as_json:
        rows = [{"name": t.name, "arch": t.arch, "features": sorted(t.features)} for t in targets]
        print_json({"version": 1, "targets": rows})
    else:
        print_table(("target", "arch", "level", "beyond the level"), map(_row, targets))


def _row(target: Target) -> tuple[str, ...]:
    level = level_of(target)
    beyond = target.features - named_target(level).features
    names = feature_table(target.architecture.isa).best_first(beyond)
    return target.name, target.arch, level, " ".join(reversed(names))
