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

# In the order of --help.
_COMMANDS_BY_USER = {
    'If a program died of "Illegal instruction"': ("doctor", "run"),
    "Before you deploy": ("check", "scan", "host", "targets"),
    "If you publish a package": ("wheel", "merge"),
    "If you write or use plugins": ("build", "flags", "ops", "why", "bench", "strings"),
}
_COMMANDS = [name for names in _COMMANDS_BY_USER.values() for name in names]
_CLOSED_PIPE_EXIT_CODE = 141  # as if killed by SIGPIPE


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(unknown_name("command", cmd_name, _COMMANDS))
        command: click.Command = importlib.import_module(f"cpugate.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, _COMMANDS))
        for heading, names in _COMMANDS_BY_USER.items():
            rows = []
            for name in names:
                first_sentence = self.get_command(ctx, name).get_short_help_str(sys.maxsize)
                rows.append((name.ljust(name_width), first_sentence))
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # click would exit with 1, which means "incompatible".
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ctx.exit(_CLOSED_PIPE_EXIT_CODE)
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
