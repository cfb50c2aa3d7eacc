"""The `cpugate` command. Each subcommand's module is imported only when it is used."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from cpugate import __version__
from cpugate._files import cause
from cpugate._text import harmless
from cpugate.cli.interrupts import dying_cleanly
from cpugate.errors import ConfigError, Error, unknown_name

_COMMANDS = (
    *("doctor", "host", "targets", "strings", "scan", "check"),
    *("wheel", "merge", "build", "flags", "ops", "why", "bench", "run"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            ctx.fail(unknown_name("command", cmd_name, _COMMANDS))
        command: click.Command = importlib.import_module(f"cpugate.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # As if killed by SIGPIPE. click would exit with 1, which means "incompatible".
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ctx.exit(141)
        except (Error, OSError) as error:
            text = str(error)
            if isinstance(error, OSError) and error.filename:
                text = f"{error.filename}: {cause(error)}"
            click.echo("cpugate: " + "\n".join(map(harmless, text.split("\n"))), err=True)
            # For `check`, 1 is a verdict.
            ctx.exit(2 if isinstance(error, ConfigError | OSError) else 1)


@click.group("cpugate", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Ship several CPU builds of a native library, and load only the best one that runs."""


def main() -> None:
    # An audit makes many small objects and few cycles, which the collector would keep visiting.
    gc.set_threshold(100_000)
    sys.stdout = sys.stdout or io.StringIO()  # closed by a caller that wants only the exit code
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with dying_cleanly():
            cli(prog_name="cpugate")
    finally:
        gc.freeze()  # or the collector would visit them all once more at exit
