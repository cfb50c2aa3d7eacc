"""`cpugate merge`"""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from cpugate._text import printable
from cpugate.build.chooser.compile import compiler_for
from cpugate.build.wheel.archive import unpack
from cpugate.build.wheel.inputs import inputs_from_stamps
from cpugate.build.wheel.merge import merge, publish
from cpugate.cli.wheel_steps import gate, print_builds


@click.command()
@click.argument("wheels", metavar="WHEEL...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", required=True, help="The folder for the wheel.")
@click.option("--cc", metavar="CC", help="The C compiler for the choosers. Default: $CC, or cc.")
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave files out of the gate.")
def command(wheels: tuple[str, ...], out: str, cc: str | None, ignore: tuple[str, ...]) -> None:
    """Merge wheels that were built for one target each into one that chooses at import."""
    with tempfile.TemporaryDirectory(prefix="cpugate-") as name:
        unpacked = [unpack(path, Path(name, str(index))) for index, path in enumerate(wheels)]
        (folder := Path(name, "merged")).mkdir()
        merged = merge(inputs_from_stamps(unpacked), folder, lambda build: compiler_for(build, cc))
        gate(merged, ignore)
        print_builds(merged, [])
        click.echo(printable(str(publish(merged.path, out))))
