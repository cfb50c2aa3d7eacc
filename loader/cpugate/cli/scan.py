from __future__ import annotations

from typing import Any

import click

from cpugate.cli.surveying import report_on, survey_options
from cpugate.gate.config import Config


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False))
@survey_options
def command(paths: tuple[str, ...], **options: Any) -> None:
    """Report on files, folders and wheels. Exits 0 whatever the verdicts."""
    report_on(paths, Config(), options)
