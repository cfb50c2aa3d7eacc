from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.cli.rendering.output import json_option, print_json
from cpugate.cpu.host import hardware_host
from cpugate.cpu.second_opinion import details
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
    lines = {
        "arch": target.arch,
        "level": level_of(target),
        **document,
        **document.get("details", {}),
    }
    for key in ("version", "details", "withheld"):
        lines.pop(key, None)
    for why in dict.fromkeys(why for _, why in target.withheld):
        names = " ".join(name for name, each in target.withheld if each == why)
        lines["withheld"] = f"{lines.get('withheld', '')} {names} ({why})".strip()
    shown = {key.replace("_", " "): value for key, value in lines.items() if value}
    for key, value in shown.items():
        words = " ".join(value) if isinstance(value, list) else value
        click.echo(harmless(f"{key:{max(map(len, shown))}}  {words}"))
