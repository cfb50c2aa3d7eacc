"""Compile the chooser for the builds of one extension module."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from cpugate._text import dotted
from cpugate.build.chooser.table import plainest_level, table_header
from cpugate.build.compiler import Compiler, find_command, identify, run
from cpugate.build.cpu_flags import cpu_flags
from cpugate.build.flags import stamp_flags
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.errors import BuildError
from cpugate.formats.library import Library
from cpugate.formats.read import read_file
from cpugate.gate.chooser_rows import derive_rows

_CROSS_COMPILERS = (
    *("{}-linux-gnu-gcc", "{}-linux-gnueabihf-gcc", "{}-w64-mingw32-gcc"),
    *("clang --target={}-apple-macos11", "clang-19 --target={}-apple-macos11"),
)
_TRIPLE_MACHINES = {"x86": "i686", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}


def entry_points(module: str, build: Path) -> list[str]:
    """The functions through which Python imports `module`, of those that the build names."""
    name = module.rpartition(".")[2]
    # PEP 489 gives the names for modules outside ASCII, and PEP 793 the second function.
    suffix = "_" + name if name.isascii() else "U_" + name.encode("punycode").decode()
    names = [kind + suffix.replace("-", "_") for kind in ("PyInit", "PyModExport")]
    data = build.read_bytes()
    return [each for each in names if each.isidentifier() and each.encode() + b"\0" in data]


def compiler_for(build: Library, given: str | None) -> Compiler:
    """The compiler that the user names, or else any installed one for the build's platform."""
    machine = _TRIPLE_MACHINES.get(build.arch, build.arch)
    others = [[word.format(machine) for word in each.split()] for each in _CROSS_COMPILERS]
    for command in [find_command(given), *([] if given else others)]:
        with contextlib.suppress(BuildError):
            compiler = identify(command)
            if (compiler.architecture, compiler.os) == (build.architecture, build.system.os):
                return compiler
    raise BuildError(
        f"the chooser needs a C compiler for {build.arch} {build.system.os}; name one with --cc"
    )


def write_chooser(
    path: Path,
    module: str,
    sample: Path,
    builds: Sequence[Closure],
    compiler: Compiler,
    targets: Iterable[Target] = (),
) -> None:
    """Write the chooser of `module` to `path`. `sample` is any one of its builds."""
    rows, library = derive_rows(builds), builds[0].root.library
    unfit = {os.path.basename(each.root.path) for each in builds} - {row.file for row in rows}
    if unfit:
        raise BuildError(
            f"no CPU would be given {', '.join(sorted(unfit))}; `cpugate check` says why"
        )
    entries = entry_points(module, sample)
    if not entries:
        raise BuildError(
            f"{sample.name} is no module called {module}: it has no PyInit function of that name"
        )
    header = table_header(module, entries, rows, compiler.architecture, compiler.os, targets)
    with tempfile.TemporaryDirectory(prefix="cpugate-") as folder:
        Path(folder, "table.h").write_text(header)
        for name in ("chooser.c", "system.h"):
            shutil.copy(Path(__file__).with_name(name), folder)
        libraries = [_libc_stand_in(compiler, builds, folder)] if compiler.os == "linux" else []
        _compile(compiler, [*libraries, *_flags(compiler, library)], folder)
        path.unlink(missing_ok=True)  # a running process may have the old one mapped
        shutil.copy(Path(folder, "chooser.dll"), path)


def _libc_stand_in(compiler: Compiler, builds: Sequence[Closure], folder: str) -> str:
    """An empty library with the C library's name, as a linker option.

    auditwheel needs that name. Linking the real library would add this machine's symbol versions.
    """
    Path(folder, "empty.c").write_text("int cpugate_nothing;\n")
    empty = ["-shared", "-x", "c", "empty.c", "-o", "empty.so"]
    needed = [name for each in builds for name in each.root.library.linkage.needed]
    if not any(name.startswith("libc.") for name in needed):
        _compile(compiler, [*empty, "-Wl,--no-as-needed", "-lc"], folder)
        needed = list(read_file(os.path.join(folder, "empty.so"))[0].linkage.needed)
    name = next((name for name in needed if name.startswith("libc.")), "libc.so.6")
    _compile(compiler, [*empty, "-nostdlib", f"-Wl,-soname,{name}"], folder)
    return "-Wl,--no-as-needed,empty.so"


def _compile(compiler: Compiler, flags: Sequence[str], folder: str) -> None:
    """In `folder` and with relative names, so that the same input gives the same bytes."""
    program = os.path.abspath(shutil.which(compiler.command[0]) or compiler.command[0])
    command = [program, *compiler.command[1:], *flags]
    done = run(command, cwd=folder)
    if done.returncode:
        report = f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
        raise BuildError(f"the chooser can't be compiled:\n{report}")


def _flags(compiler: Compiler, build: Library) -> list[str]:
    plainest = plainest_level(compiler.architecture)
    flags = [*cpu_flags(plainest, compiler), *stamp_flags(compiler.msvc_syntax)]
    if compiler.msvc_syntax:
        return ["/nologo", "/O1", "/MD", "/LD", *flags, "/Tcchooser.c", "/link", "/Brepro"]
    flags += ["-std=gnu11", "-Os", "-fno-stack-protector", "-shared", "-x", "c", "chooser.c"]
    if compiler.os == "windows":
        flags += ["-s", "-Wl,--no-insert-timestamp"] if compiler.is_mingw else ["-Wl,/Brepro"]
    elif compiler.os == "linux":
        flags += ["-fPIC", "-s", "-nostdlib", "-Wl,-z,noexecstack"]
        flags.append(f"-Wl,-z,max-page-size={compiler.architecture.largest_page}")
    elif compiler.os == "macos":
        flags += [f"-mmacosx-version-min={dotted(build.minimum_os)}"] * bool(build.minimum_os)
        if sys.platform != "darwin":  # there is no SDK to link against
            flags += ["-nostdlib", "-fuse-ld=lld", "-Wl,-undefined,dynamic_lookup"]
    else:
        flags.append("-fPIC")
    return [*flags, "-o", "chooser.dll"]
