"""`cpugate host`"""

from __future__ import annotations

from typing import Any

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json
from cpugate.cpu.host import hardware_host
from cpugate.cpu.second_opinion import details
from cpugate.cpu.target import Target
from cpugate.targets.host import host
from cpugate.targets.named import level_of
from cpugate.targets.recorded import record


@click.command()
@json_option
@click.option("--verbose", "-v", is_flag=True, help="Add py-cpuinfo's brand, caches and dissent.")
def command(as_json: bool, verbose: bool) -> None:
    """Describe this machine. Saved, the JSON is a target."""
    target = host()
    document = record(target)
    if verbose:
        document["details"] = details(hardware_host())
    if as_json:
        print_json(document)
        return
    rows = _rows(target, document)
    width = max(len(heading) for heading in rows)
    for heading, text in rows.items():
        click.echo(harmless(f"{heading:{width}}  {text}"))


def _rows(target: Target, document: dict[str, Any]) -> dict[str, str]:
    """The text of each fact that is known, by its heading."""
    facts = {"arch": target.arch, "level": level_of(target), **document}
    del facts["version"]
    del facts["withheld"]
    facts.update(facts.pop("details", {}))
    facts["withheld"] = _withheld_text(target)
    rows = {}
    for key, value in facts.items():
        if value:
            rows[key.replace("_", " ")] = " ".join(value) if isinstance(value, list) else str(value)
    return rows


def _withheld_text(target: Target) -> str:
    names_by_cause: dict[str, list[str]] = {}
    for name, why in target.withheld:
        names_by_cause.setdefault(why, []).append(name)
    return " ".join(f"{' '.join(names)} ({why})" for why, names in names_by_cause.items())
