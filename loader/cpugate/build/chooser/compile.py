"""Compile the chooser for the builds of an extension module, a shared library or a program."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from cpugate.build.chooser import linking
from cpugate.build.chooser.model import Chooser
from cpugate.build.chooser.placeholders import elf_placeholders, thunks
from cpugate.build.chooser.serving import Neighbours, Service, service_for, why_not_after
from cpugate.build.chooser.table import c_literal, plainest_level, table_header
from cpugate.build.compiler import Compiler, find_command, identify, run
from cpugate.build.cpu_flags import cpu_flags
from cpugate.build.flags import stamp_flags
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.errors import BuildError
from cpugate.formats.exports import read_symbols
from cpugate.formats.library import ELF, EXECUTABLE, Library
from cpugate.gate.chooser_rows import derive_rows

_CROSS_COMPILERS = (
    "{machine}-linux-gnu-gcc",
    "{machine}-linux-gnueabihf-gcc",
    "{machine}-w64-mingw32-gcc",
    "clang --target={machine}-apple-macos11",
    "clang-19 --target={machine}-apple-macos11",
)
_TRIPLE_MACHINES = {"x86": "i686", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
# The compiler's output on every system. MSVC derives this name from the source's.
_OUTPUT = "chooser.dll"


def entry_points(module: str, build: Path) -> list[str]:
    """The functions through which Python imports `module`, of those that the build names."""
    name = module.rpartition(".")[2]
    # PEP 489 gives the names for modules outside ASCII, and PEP 793 the second function.
    suffix = "_" + name if name.isascii() else "U_" + name.encode("punycode").decode()
    symbols = [kind + suffix.replace("-", "_") for kind in ("PyInit", "PyModExport")]
    data = build.read_bytes()
    return [
        symbol for symbol in symbols if symbol.isidentifier() and symbol.encode() + b"\0" in data
    ]


def compiler_for(build: Library, given: str | None) -> Compiler:
    """The compiler that the user names, or else any installed one for the build's platform."""
    commands = [find_command(given)]
    if not given:
        machine = _TRIPLE_MACHINES.get(build.arch, build.arch)
        commands += [template.format(machine=machine).split() for template in _CROSS_COMPILERS]
    for command in commands:
        with contextlib.suppress(BuildError):
            compiler = identify(command)
            if compiler.architecture == build.architecture and compiler.os == build.system.os:
                return compiler
    raise BuildError(
        f"the chooser needs a C compiler for {build.arch} {build.system.os}; name one with --cc"
    )


def service_on_disk(
    builds: Sequence[Closure], entries: Sequence[str], compiler: Compiler
) -> Service:
    """For builds whose closures have the paths of files."""
    sample = builds[0].root.library
    linked = {
        os.path.basename(binary.path): read_symbols(binary.path, binary.library.format)
        for binary in builds[0].dependencies
        if not (binary.from_system or binary.library.damage)
    }
    defined: set[str] = set()
    imported: set[str] = set()
    for symbols in linked.values():
        defined.update(export.name for export in symbols.exports)
        imported.update(symbols.imports)
    exports = [read_symbols(build.root.path, sample.format).exports for build in builds]
    neighbours = Neighbours(imported, defined)
    service = service_for(exports, sample, entries, neighbours, compiler.msvc_syntax)
    if sample.format == ELF and not entries:  # a module's build loads its libraries itself
        for name, symbols in linked.items():
            if obstacle := why_not_after(name, symbols, service.exports):
                return Service(lack=obstacle)
    return service


def write_module_chooser(
    path: Path,
    module: str,
    builds: Sequence[Closure],
    compiler: Compiler,
    targets: Iterable[Target],
) -> None:
    """For builds whose closures have the paths of files."""
    sample = Path(builds[0].root.path)
    entries = entry_points(module, sample)
    if not entries:
        raise BuildError(
            f"{sample.name} is no module called {module}: it has no PyInit function of that name"
        )
    exports = service_on_disk(builds, entries, compiler).exports
    chooser = Chooser(module, builds, sample, entries, exports, targets=tuple(targets))
    write_chooser(path, chooser, compiler)


def write_chooser(path: Path, chooser: Chooser, compiler: Compiler) -> None:
    rows = derive_rows(chooser.builds)
    names = {os.path.basename(build.root.path) for build in chooser.builds}
    unfit = names - {row.file for row in rows}
    if unfit:
        raise BuildError(
            f"no CPU would be given {', '.join(sorted(unfit))}; `cpugate check` says why"
        )
    with tempfile.TemporaryDirectory(prefix="cpugate-") as name:
        folder = Path(name)
        for source in Path(__file__).parent.glob("*.[ch]"):
            shutil.copy(source, folder)
        macros, export_flags = _write_exports(chooser, path.name, compiler, folder)
        if chooser.entry_points:
            macros["ENTRY_POINTS"] = " ".join(f"FORWARD({entry})" for entry in chooser.entry_points)
            macros["FIRST_ENTRY"] = c_literal(chooser.entry_points[0])
        if chooser.nuitka_file:
            macros["NUITKA_FILE"] = c_literal(chooser.nuitka_file)
        architecture = compiler.architecture
        header = table_header(
            chooser.title, macros, rows, architecture, compiler.os, chooser.targets
        )
        (folder / "table.h").write_text(header)
        _compile(compiler, folder, _flags(chooser, export_flags, compiler, folder))
        path.unlink(missing_ok=True)  # a running process may have the old one mapped
        shutil.copy(folder / _OUTPUT, path)


def _write_exports(
    chooser: Chooser, file_name: str, compiler: Compiler, folder: Path
) -> tuple[dict[str, str], list[str]]:
    """Returns the macros for table.h, and the flags that name the files written."""
    if not chooser.exports:
        return {}, []
    if chooser.builds[0].root.library.format == ELF:
        definitions = elf_placeholders(chooser.exports, chooser.link_name or file_name)
    else:
        definitions = thunks(chooser.exports, compiler.architecture.name, compiler.os)
    (folder / "exports.s").write_text(definitions.assembly, encoding="utf-8")
    flags = ["-x", "assembler", "exports.s"]
    if definitions.version_script:
        (folder / "versions.txt").write_text(definitions.version_script, encoding="utf-8")
        flags.append("-Wl,--version-script=versions.txt")
    if definitions.module_definition:
        (folder / "exports.def").write_text(definitions.module_definition, encoding="utf-8")
        flags.append("-Wl,exports.def" if compiler.is_mingw else "-Wl,/def:exports.def")
    return dict(definitions.macros), flags


def _compile(compiler: Compiler, folder: Path, flags: Sequence[str]) -> None:
    """In `folder` and with relative names, so that the same input gives the same bytes."""
    program = os.path.abspath(shutil.which(compiler.command[0]) or compiler.command[0])
    command = [program, *compiler.command[1:], *flags]
    done = run(command, cwd=str(folder))
    if done.returncode:
        report = f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
        raise BuildError(f"the chooser can't be compiled:\n{report}")


def _flags(
    chooser: Chooser, export_flags: Sequence[str], compiler: Compiler, folder: Path
) -> list[str]:
    build = chooser.builds[0].root.library
    is_program = build.kind == EXECUTABLE
    plainest = plainest_level(compiler.architecture)
    flags = [*cpu_flags(plainest, compiler), *stamp_flags(compiler.msvc_syntax)]
    if compiler.msvc_syntax:
        return ["/nologo", "/O1", "/MD", "/LD", *flags, "/Tcchooser.c", "/link", "/Brepro"]
    flags += ["-std=gnu11", "-Os", "-fno-stack-protector", "-x", "c"]
    flags += ["program.c"] if is_program else ["chooser.c", "-shared", *export_flags]
    if compiler.os == "windows":
        flags += linking.windows_flags(chooser, compiler)
    elif compiler.os == "linux":
        flags += ["-s", "-nostdlib", "-Wl,-z,noexecstack"]
        flags.append(f"-Wl,-z,max-page-size={compiler.architecture.largest_page}")
        if is_program:
            flags += ["-static", "-no-pie", "-fno-pie", "-ffreestanding"]
        else:
            compile = partial(_compile, compiler, folder)
            flags.append("-fPIC")
            flags += linking.linux_library_flags(chooser, folder, compile)
    elif compiler.os == "macos":
        flags += linking.macos_flags(build, folder)
        if not is_program:
            flags += linking.macos_library_flags(chooser, folder)
    else:
        flags.append("-fPIC")
    return [*flags, "-o", _OUTPUT]
