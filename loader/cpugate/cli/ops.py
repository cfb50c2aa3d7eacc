"""`cpugate ops`"""

from __future__ import annotations

from dataclasses import asdict

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.discovery.listing import list_operators, passed_over


@click.command()
@click.option("--stubs", metavar="DIR", help="Write type stubs for mypy and editors into DIR.")
@json_option
def command(stubs: str | None, as_json: bool) -> None:
    """List the operators of all plugins, without loading one."""
    operators = list_operators()
    refused = passed_over()
    if stubs is not None:
        from cpugate.discovery.stubs import write_stubs

        for written in write_stubs(operators, stubs):
            click.echo(harmless(f"wrote {written}"), err=True)
    if as_json:
        entries = [asdict(operator) for operator in operators]
        refusals = [{"path": path, "why": verdict.summary} for path, verdict in refused.items()]
        print_json({"version": 1, "operators": entries, "passed_over": refusals})
        return
    if operators:
        rows = [
            (schema, operator.problem or operator.keys[0])
            for operator in operators
            for schema in operator.schemas
        ]
        print_table(("operator", "runs as"), rows)
    else:
        click.echo("No operators: set CPUGATE_PATH, or install a plugin package.", err=True)
    for path, verdict in refused.items():
        click.echo(harmless(f"passed over {path}: {verdict.summary}"), err=True)
