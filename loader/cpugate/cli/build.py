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
    help="A named CPU to build for, or host; may be repeated. Default: the architecture's levels.",
)
@click.option("--cc", metavar="CC", help="The C compiler. Default: $CC, or cc.")
@click.option("--cxx", metavar="CXX", help="The C++ compiler. Default: the one beside CC.")
@click.option(
    "--chooser", is_flag=True, help="Also write NAME.so, which serves the best build's symbols."
)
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
    chooser: bool,
    jobs: int | None,
    verbose: bool,
) -> None:
    """Compile one stamped library for each target.

    A SOURCE is a C, C++ or assembly file, or a folder of them. FLAGS go to the compiler.
    Each result is read back, and none is written unless all run on their targets.
    """
    flags = ctx.meta[_FLAGS]
    builds = build(
        sources,
        out,
        name=name,
        targets=targets,
        cc=cc,
        cxx=cxx,
        flags=flags,
        jobs=jobs,
        with_chooser=chooser,
    )
    if verbose:
        for built in builds:
            _print_on_stderr("\n".join(built.commands))
    for warnings in dict.fromkeys(built.warnings for built in builds):  # most repeat for each build
        _print_on_stderr(warnings)
    for path in other_members(out, [os.path.basename(built.path) for built in builds]):
        _print_on_stderr(
            f"warning: {path} was not rebuilt, and may be chosen; delete it if it is stale"
        )
    for built in builds:
        click.echo(printable(built.path))


def _print_on_stderr(text: str) -> None:
    for line in text.splitlines():
        click.echo(printable(line), err=True)
