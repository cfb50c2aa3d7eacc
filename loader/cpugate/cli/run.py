"""`cpugate run`"""

from __future__ import annotations

import os

import click

from cpugate.running.run import run
from cpugate.targets.resolve import resolve_target


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--target", "-t", metavar="T", help="Emulate this CPU, with QEMU.")
@click.option("--report", metavar="FILE", help="Also write the report, as JSON.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(target: str | None, report: str | None, words: tuple[str, ...]) -> None:
    """Run a command, and explain it if it dies of "Illegal instruction"."""
    cpu = None
    if target is not None and target.strip().lower() != "host":
        cpu = resolve_target(target)
        if os.path.lexists(target.partition(",")[0]):
            cpu = cpu.replace(name=target)  # so that a mask that we suggest can be copied
    run(list(words), cpu, report)
