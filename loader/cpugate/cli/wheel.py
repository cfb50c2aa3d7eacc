"""`cpugate wheel`"""

from __future__ import annotations

from collections.abc import Sequence

import click

from cpugate._text import printable
from cpugate.cli.wheel_progress import PrintedProgress


@click.command()
@click.argument("source", default=".")
@click.option("--out", metavar="DIR", required=True, help="The folder for the wheel.")
@click.option(
    "--target",
    "-t",
    "targets",
    metavar="T",
    multiple=True,
    help="A named CPU to build for; repeatable. Default: the project's, or the levels.",
)
@click.option(
    "--python",
    "pythons",
    metavar="P",
    multiple=True,
    help="The Python to build for. Default: this one.",
)
@click.option(
    "--config-setting",
    "-C",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="A setting for the project's build back end; repeatable.",
)
@click.option("--no-isolation", is_flag=True, help="Build with the packages that are installed.")
@click.option("--test", metavar="COMMAND", help="A shell command to run on each build.")
@click.option(
    "--test-requires", metavar="REQ", multiple=True, help="Install it for --test; repeatable."
)
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave files out of the gate.")
@click.option("--verbose", "-v", is_flag=True, help="Show the output of builds and tests.")
def command(
    source: str,
    out: str,
    targets: tuple[str, ...],
    pythons: tuple[str, ...],
    settings: tuple[str, ...],
    no_isolation: bool,
    test: str | None,
    test_requires: tuple[str, ...],
    ignore: tuple[str, ...],
    verbose: bool,
) -> None:
    """Build one wheel that holds a build for each target, and chooses among them at import.

    SOURCE is a project's folder or an sdist; by default the current folder. The project needs no
    change, and the wheel does not depend on cpugate.
    """
    # Imported late, since `cpugate --help` imports every command.
    from cpugate.wheel.pipeline import WheelRequest, build_wheel

    if len(set(pythons)) > 1:
        raise click.UsageError("--python is given twice; run the command once for each Python")
    request = WheelRequest(
        source=source,
        out=out,
        targets=targets,
        python=pythons[0] if pythons else None,
        settings=_parse_settings(settings),
        is_isolated=not no_isolation,
        test_command=test,
        test_requirements=test_requires,
        ignore=ignore,
    )
    with PrintedProgress(verbose) as progress:
        path = build_wheel(request, progress)
    click.echo(printable(str(path)))


def _parse_settings(assignments: Sequence[str]) -> dict[str, str | list[str]]:
    """A key that is given twice has a list, as in pip and build."""
    values_by_key: dict[str, list[str]] = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        values_by_key.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in values_by_key.items()}
