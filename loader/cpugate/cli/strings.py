"""`cpugate strings`"""

from __future__ import annotations

import click

from cpugate._text import harmless
from cpugate.stamp.search import platform_strings


@click.command()
@click.argument("file", type=click.Path(exists=True, readable=False))
def command(file: str) -> None:
    """Print a file's raw records, one a line, in file order."""
    lines = [harmless(record) + "\n" for record in platform_strings(file)]
    click.echo("".join(lines), nl=False)
