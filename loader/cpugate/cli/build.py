"""`cpugate build`"""

from __future__ import annotations

import os

import click

from cpugate._text import printable
from cpugate.build.driver import build
from cpugate.build.stale import other_members

_FLAGS = "cpugate.compiler_flags"


class _WithCompilerFlags(click.Command):
    """Keeps what follows `--` apart from the sources, which click would run together."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_FLAGS] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FLAGS]"]


@click.command("build", cls=_WithCompilerFlags)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", required=True, help="The folder for the builds.")
@click.option("--name", metavar="N", help="The library's name. Default: the first source's.")
@click.option(
    "--target",
    "targets",
    metavar="T",
    multiple=True,
    help="A named CPU to build for; may be repeated. Default: the architecture's levels.",
)
@click.option("--cc", metavar="CC", help="The C compiler. Default: $CC, or cc.")
@click.option("--cxx", metavar="CXX", help="The C++ compiler. Default: the one beside CC.")
@click.option("--jobs", "-j", metavar="N", type=click.IntRange(min=1), help="Builds at a time.")
@click.option("--verbose", "-v", is_flag=True, help="Show the compiler's command lines.")
@click.pass_context
def command(
    ctx: click.Context,
    /,
    sources: tuple[str, ...],
    out: str,
    name: str | None,
    targets: tuple[str, ...],
    cc: str | None,
    cxx: str | None,
    jobs: int | None,
    verbose: bool,
) -> None:
    """Compile one stamped library for each target.

    A SOURCE is a C, C++ or assembly file, or a folder of them. FLAGS go to the compiler.
    Each result is read back, and none is written unless all run on their targets.
    """
    flags = ctx.meta[_FLAGS]
    results = build(
        sources, out, name=name, targets=targets, cc=cc, cxx=cxx, flags=flags, jobs=jobs
    )
    notes = [line for built in results for line in built.commands] if verbose else []
    notes += dict.fromkeys(built.warnings for built in results)  # most repeat for every target
    for path in other_members(out, [os.path.basename(built.path) for built in results]):
        notes.append(
            f"warning: {path} was not rebuilt, and may be chosen; delete it if it is stale"
        )
    for line in "\n".join(filter(None, notes)).splitlines():
        click.echo(printable(line), err=True)
    for built in results:
        click.echo(printable(built.path))
