"""`cpugate run`"""

from __future__ import annotations

import click

from cpugate.running.run import run
from cpugate.targets.resolve import resolve_target


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--target", "-t", metavar="T", help="Emulate this CPU, with QEMU.")
@click.option("--report", metavar="FILE", help="Also write the report, as JSON.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(target: str | None, report: str | None, words: tuple[str, ...]) -> None:
    """Run a command, and explain it if it dies of "Illegal instruction"."""
    is_this_machine = target is None or target.strip().lower() == "host"
    run(list(words), None if is_this_machine else resolve_target(str(target)), report)
