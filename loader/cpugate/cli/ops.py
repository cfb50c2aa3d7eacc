from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.discovery.listing import list_operators, passed_over


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the operators of all plugins, without loading one."""
    listed, refused = list_operators(), passed_over()
    if as_json:
        fields = ("name", "schema", "location", "keys", "file", "problem")
        print_json(
            {
                "version": 1,
                "operators": [{key: getattr(each, key) for key in fields} for each in listed],
                "passed_over": [{"path": p, "why": v.summary} for p, v in refused.items()],
            }
        )
        return
    if listed:
        rows = [(each.schema, each.problem or each.keys[0]) for each in listed]
        print_table(("operator", "runs as"), rows)
    else:
        click.echo("No operators: set CPUGATE_PATH, or install a plugin package.", err=True)
    for path, verdict in refused.items():
        click.echo(harmless(f"passed over {path}: {verdict.summary}"), err=True)
