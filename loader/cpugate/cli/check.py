from __future__ import annotations

from typing import Any

import click

from cpugate.check.config import find_config, read_config
from cpugate.cli.report_options import SUGGEST_OPTIONS, with_options
from cpugate.cli.scan_options import names_input, report_on, scan_options


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(readable=False))
@scan_options
@with_options(*SUGGEST_OPTIONS)
@click.option("--config", metavar="FILE", help="Read [tool.cpugate] from this file.")
def command(paths: tuple[str, ...], config: str | None, **options: Any) -> None:
    """Tell whether binaries will run on other machines, without running them.

    Exits 0 if compatible, 1 if incompatible, 2 if unknown. What the command line leaves out comes
    from [tool.cpugate] in the nearest pyproject.toml.
    """
    settings = read_config(config) if config else find_config()
    if not names_input(paths, options) and not settings.paths:
        raise click.UsageError("name a PATH, or set `paths` in [tool.cpugate] of pyproject.toml")
    raise SystemExit(report_on(paths, settings, options).exit_code)
