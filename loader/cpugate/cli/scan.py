from __future__ import annotations

from typing import Any

import click

from cpugate.cli.scan_options import names_input, report_on, scan_options
from cpugate.scanning.config import Config


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(readable=False))
@scan_options
def command(paths: tuple[str, ...], **options: Any) -> None:
    """Report on files, folders, wheels, archives and images. Exits 0 whatever the verdicts."""
    if not names_input(paths, options):
        raise click.UsageError("Missing argument 'PATHS...'.")
    report_on(paths, Config(), options)
