"""`cpugate merge`"""

from __future__ import annotations

import click

from cpugate._text import printable
from cpugate.cli.wheel_progress import PrintedProgress


@click.command()
@click.argument("wheels", metavar="WHEEL...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", required=True, help="The folder for the wheel.")
@click.option("--cc", metavar="CC", help="The C compiler for the choosers. Default: $CC, or cc.")
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave files out of the gate.")
def command(wheels: tuple[str, ...], out: str, cc: str | None, ignore: tuple[str, ...]) -> None:
    """Merge wheels that were built for one target each into one that chooses at import."""
    # Imported late, since `cpugate --help` imports every command.
    from cpugate.wheel.pipeline import merge_wheels

    path = merge_wheels(wheels, out, cc=cc, ignore=ignore, progress=PrintedProgress())
    click.echo(printable(str(path)))
