"""`cpugate flags`"""

from __future__ import annotations

import os
import shlex

import click

from cpugate.build.compiler import find_command, identify
from cpugate.build.flags import get_include, stamp_flags
from cpugate.build.plan import default_targets, environment_flags, flatten, plan, targets_for
from cpugate.build.rust import find_rustc, rust_flags, stamp_arguments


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
    if sum((target is not None, list_targets, cmake_dir)) > 1:
        raise click.UsageError("give only one of --target, --list-targets and --cmake-dir")
    if cmake_dir:
        click.echo(os.path.join(os.path.dirname(get_include()), "cmake"))
        return
    words = stamp_flags()
    if cc or rust or list_targets or target is not None:
        program = find_command(cc)
        given = environment_flags("CPPFLAGS", "CFLAGS", "CXXFLAGS")
        compiler = identify(program, flatten(given))
        if list_targets:
            words = targets_for(compiler, ())
        elif rust:
            (planned,) = plan(compiler, [target or default_targets(compiler)[0]], {})
            words = rust_flags(planned, compiler, find_rustc()) + stamp_arguments(planned, compiler)
        elif target is None:
            words = stamp_flags(compiler.msvc_syntax)
        else:
            given["the compiler's command"] = program[1:]
            words = list(plan(compiler, [target], given)[0].flags)
    click.echo("\n".join(words) if lines or list_targets else shlex.join(words))
