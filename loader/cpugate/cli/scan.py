from __future__ import annotations

from typing import Any

import click

from cpugate.check.config import Config
from cpugate.cli.scan_options import names_input, report_on, scan_options


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(readable=False))
@scan_options
def command(paths: tuple[str, ...], **options: Any) -> None:
    """Print the report of `check`, and exit 0 whatever the verdicts."""
    if not names_input(paths, options):
        raise click.UsageError("Missing argument 'PATHS...'.")
    report_on(paths, Config(), options)
