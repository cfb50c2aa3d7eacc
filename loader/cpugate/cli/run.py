"""`cpugate run`"""

from __future__ import annotations

import os
import signal

import click

from cpugate._text import printable
from cpugate.running.emulator import emulator_for, executable_words
from cpugate.targets.resolve import resolve_target


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--target", "-t", metavar="T", required=True, help="A named CPU or a recorded host.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(target: str, words: tuple[str, ...]) -> None:
    """Run a command on an emulated CPU, with QEMU."""
    cpu = resolve_target(target)
    emulator = emulator_for(cpu)
    program = executable_words(words)
    notes = [f"running on {cpu.name}; programs that this one starts are not emulated"]
    if emulator.surplus:
        notes.append(f"QEMU's nearest CPU also has {', '.join(emulator.surplus)}")
        os.environ.setdefault("CPUGATE_MAX", target)  # so that the loader, at least, ignores them
    for note in notes:
        click.echo(f"warning: {printable(note)}", err=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.execv(emulator.command[0], [*emulator.command, *program])
