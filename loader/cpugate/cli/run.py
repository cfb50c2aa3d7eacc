"""`cpugate run`"""

from __future__ import annotations

import os

import click

from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.running.run import run
from cpugate.targets.resolve import masked, resolve_target


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--target", "-t", metavar="T", help="Run as this CPU: natively, or else under QEMU.")
@click.option("--emulate", is_flag=True, help="Use QEMU, which also checks generated code.")
@click.option(
    "--keep-going", is_flag=True, help="Let what T lacks run, and list it all at the end."
)
@click.option("--report", metavar="FILE", help="Also write the report, as JSON.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    target: str | None, emulate: bool, keep_going: bool, report: str | None, words: tuple[str, ...]
) -> None:
    """Run a command, here or as an older CPU, and explain an "Illegal instruction"."""
    cpu = _cpu(target) if target is not None else None
    if (emulate or keep_going) and cpu is None:
        raise click.UsageError("--emulate and --keep-going take another CPU, with --target")
    if emulate and keep_going:
        raise click.UsageError("QEMU stops at the first fault, so --emulate can't --keep-going")
    run(list(words), cpu, report, emulate, keep_going)


def _cpu(text: str) -> Target | None:
    """None for this machine as it is."""
    name, _, mask = text.partition(",")
    if name.strip().lower() == "host":
        return masked(hardware_host(), text).replace(is_host=False) if mask else None
    cpu = resolve_target(text)
    if os.path.lexists(name):
        return cpu.replace(name=text)  # so that a mask that we suggest can be copied
    return cpu
