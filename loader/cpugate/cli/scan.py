from __future__ import annotations

from typing import Any

import click

from cpugate.cli.scan_options import report_on, scan_options
from cpugate.scanning.config import Config


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False))
@scan_options
def command(paths: tuple[str, ...], **options: Any) -> None:
    """Report on files, folders and wheels. Exits 0 whatever the verdicts."""
    report_on(paths, Config(), options)
