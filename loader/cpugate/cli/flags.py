"""`cpugate flags`"""

from __future__ import annotations

import shlex

import click

from cpugate.build import external
from cpugate.build.flags import cmake_folder


@click.command("flags")
@click.option("--target", metavar="T", help="Also print the flags that build for this named CPU.")
@click.option("--cc", metavar="CC", help="The compiler that gets them. Default: $CC, or cc.")
@click.option("--rust", is_flag=True, help="Print them for RUSTFLAGS; CC is then the linker.")
@click.option("--lines", is_flag=True, help="One flag a line, without the shell's quotes.")
@click.option("--list-targets", is_flag=True, help="Print the compiler's default targets instead.")
@click.option("--cmake-dir", is_flag=True, help="Print the value for -Dcpugate_DIR instead.")
def command(
    target: str | None, cc: str | None, rust: bool, lines: bool, list_targets: bool, cmake_dir: bool
) -> None:
    """Print the flags that stamp every file that a compiler compiles."""
    if [target is not None, list_targets, cmake_dir].count(True) > 1:
        raise click.UsageError("give only one of --target, --list-targets and --cmake-dir")
    if cmake_dir:
        click.echo(cmake_folder())
        return
    if list_targets:
        click.echo("\n".join(external.target_names(cc)))
        return
    flags = external.rustc_flags(cc, target) if rust else external.c_flags(cc, target)
    click.echo("\n".join(flags) if lines else shlex.join(flags))
