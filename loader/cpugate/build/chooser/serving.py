"""Which of its builds' symbols a chooser serves, and when it can't stand in for them. Pure."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cpugate.formats.demangle import demangle
from cpugate.formats.exports import FUNCTION, RE_EXPORTED, STRONG, THREAD_LOCAL, Export, Symbols
from cpugate.formats.library import ELF, MACH_O, PE, Library

# Where each kind of chooser has been run or, for macOS, built.
_SERVES_SYMBOLS = {
    ELF: ("x86_64", "aarch64", "x86", "arm", "ppc64le"),
    PE: ("x86_64",),
    MACH_O: ("x86_64", "aarch64"),
}
_STARTS_PROGRAMS = {ELF: ("x86_64", "aarch64"), PE: ("x86_64",), MACH_O: ("x86_64", "aarch64")}
_SYSTEMS = ("linux", "windows", "macos")
# The chooser and the system's loader call these before any build is open.
_NEEDED_TO_CHOOSE = frozenset(
    """malloc calloc realloc free memcpy memset getenv getauxval prctl syscall write access realpath
    _exit mprotect dlopen dlsym dlvsym dlerror dladdr dl_iterate_phdr""".split()  # noqa: SIM905
)
# C++'s standard library and runtime, of which every user has or links its own copy.
OF_THE_CXX_RUNTIME = re.compile(
    r"_Z(T[VISTC]|GV)?Z?N?[KVRO]*(S[tabsiod]|9__gnu_cxx|10__cxxabiv1)|_Z(nw|na|dl|da)|__cxa_|__gxx_"
)
_ASSEMBLERS_NAME = re.compile(r"[^\W\d][\w.$]*")


@dataclass(frozen=True)
class Neighbours:
    """What is known of the other binaries that a process may hold."""

    imported: Collection[str] = ()  # the names that any of them takes from another file
    defined: Collection[str] = ()  # the names that the linked libraries among them export


@dataclass(frozen=True)
class Service:
    exports: tuple[Export, ...] = ()
    lack: str = ""  # what a user of the plain file may need, and the chooser can't serve


def why_no_program_chooser(program: Library, msvc_syntax: bool) -> str:
    """Empty if it can have one."""
    if program.system.os not in _SYSTEMS or program.arch not in _STARTS_PROGRAMS[program.format]:
        return f"a program's chooser can't be made for {program.arch} {program.system.os}"
    return "a program's chooser takes gcc or clang" if msvc_syntax else ""


def service_for(
    builds: Sequence[Collection[Export]],
    sample: Library,
    entry_points: Collection[str],
    neighbours: Neighbours,
    msvc_syntax: bool,
) -> Service:
    """`builds` has the exports of each build, and `sample` is any one of them."""
    wanted = [
        export
        for export in _union(builds)
        if export.name not in entry_points and not _is_every_users_own(export, sample, neighbours)
    ]
    platform = f"{sample.arch} {sample.system.os}"
    if wanted and msvc_syntax:
        return Service(lack=f"serving its {wanted[0].name} takes gcc or clang")
    if wanted and not (
        sample.system.os in _SYSTEMS and sample.arch in _SERVES_SYMBOLS[sample.format]
    ):
        return Service(lack=f"no chooser for {platform} can serve its {wanted[0].name}")
    in_all = set.intersection(*({export.name for export in build} for build in builds))
    served = []
    lacks = []
    for export in wanted:
        # A compiler emits an inline function in some builds only, and its users have their own.
        is_inline = export.binding != STRONG or export.name.startswith("_Z")
        if export.name not in in_all and is_inline and export.name not in neighbours.imported:
            continue
        # Nobody looks C++'s up by name, and no file that we know links them.
        is_cxx_tls = export.kind == THREAD_LOCAL and export.name.startswith("_Z")
        if is_cxx_tls and export.name not in neighbours.imported:
            continue
        lack = _why_not_served(export, sample, is_in_all=export.name in in_all)
        if lack:
            lacks.append(lack)
        else:
            served.append(export)
    if "" in neighbours.imported and (renumbered := _renumbered(served, builds)):
        lacks.append(f"its builds give {renumbered} different ordinals, by which it may be linked")
    return Service(tuple(served), lacks[0] if lacks else "")


def why_not_after(dependency: str, symbols: Symbols, served: Sequence[Export]) -> str:
    """Empty if an ELF library's chooser may be started after this library that it links.

    The loader binds that one to the chooser's placeholders, and runs its constructors first.
    """
    defined = {export.name for export in symbols.exports}
    for export in served:
        if export.name in defined:
            return f"it and {dependency} both define {demangle(export.name)}"
        if export.name in symbols.imports:
            return (
                f"{dependency} does not link it, and may use its {demangle(export.name)} too early"
            )
    return ""


def _renumbered(served: Sequence[Export], builds: Sequence[Collection[Export]]) -> str:
    """The name of an export that has another ordinal in some build; "" if none has."""
    ordinals = {export.name: export.ordinal for export in served}
    for build in builds:
        for export in build:
            if ordinals.get(export.name, export.ordinal) != export.ordinal:
                return export.name
    return ""


def _union(builds: Sequence[Collection[Export]]) -> list[Export]:
    """Each symbol once, with room for its largest form."""
    by_name: dict[tuple[str, str], Export] = {}
    for build in builds:
        for export in build:
            key = (export.name, export.version)
            known = by_name.get(key, export)
            by_name[key] = replace(
                known,
                size=max(known.size, export.size),
                alignment=max(known.alignment, export.alignment),
                has_contents=known.has_contents or export.has_contents,
            )
    return [by_name[key] for key in sorted(by_name)]


def _is_every_users_own(export: Export, sample: Library, neighbours: Neighbours) -> bool:
    """Whether others define it too. They might bind to its placeholder, and use it too early."""
    if sample.format != ELF and export.kind == FUNCTION and export.binding == STRONG:
        return False  # there each import names its library
    if OF_THE_CXX_RUNTIME.match(export.name):
        return export.name not in neighbours.imported or export.name.startswith(
            ("_Zn", "_Zd", "__")
        )
    is_shared = export.binding != STRONG and export.name in neighbours.defined
    return is_shared and export.name not in neighbours.imported


def _why_not_served(export: Export, sample: Library, is_in_all: bool) -> str:
    if export.name in _NEEDED_TO_CHOOSE:
        return f"it replaces the C library's {export.name}"
    if export.kind == RE_EXPORTED:
        return f"it re-exports {export.name}"
    if not export.name:
        return "it exports a function by number only"
    if not _ASSEMBLERS_NAME.fullmatch(export.name):
        return f"no assembler can name its symbol {export.name!r}"
    if export.kind == THREAD_LOCAL:
        return f"no chooser can serve its {export.kind} {export.name}"
    if sample.format == ELF:
        return ""
    if export.kind != FUNCTION or export.binding != STRONG:
        kind = export.kind if export.binding == STRONG else "weak symbol"
        return f"a chooser for {sample.system.os} can't serve its {kind} {export.name}"
    return "" if is_in_all else f"only some of its builds have {export.name}"
