"""The flags that make a chooser link as its builds do, and the empty libraries that takes."""

from __future__ import annotations

import os
import posixpath
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate._text import dotted
from cpugate.build.chooser.model import Chooser
from cpugate.build.compiler import Compiler
from cpugate.dependencies.closure import Closure
from cpugate.formats.library import EXECUTABLE, Library
from cpugate.formats.read import read_file

Compile = Callable[[Sequence[str]], None]  # runs the compiler in the chooser's folder
_LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
# A library without symbols, for macOS's linkers. Any real one has at least these versions.
_TEXT_STUB = """--- !tapi-tbd
tbd-version: 4
targets: [x86_64-macos, arm64-macos]
install-name: '{}'
current-version: 0
compatibility-version: 0
...
"""
_WINDOWS_GUI = 2  # a subsystem


def linux_library_flags(chooser: Chooser, folder: Path, compile: Compile) -> list[str]:
    builds = chooser.builds
    (folder / "empty.c").write_text("int cpugate_nothing;\n")
    make_empty = ["-shared", "-x", "c", "empty.c"]
    libc = _libc_linked_by([build.root.library for build in builds])
    if not libc:  # then see which C library this compiler links
        compile([*make_empty, "-o", "empty.so", "-Wl,--no-as-needed", "-lc"])
        libc = _libc_linked_by(read_file(str(folder / "empty.so"))) or "libc.so.6"
    needed = [libc]
    flags = ["-Wl,--no-as-needed"]
    if not chooser.entry_points:  # a module's build loads its own, so that they see its symbols
        needed = [*_dependencies_to_link(chooser), libc]
        flags += _search_path_flags(builds[0].root.library)
    if chooser.exports:
        if libc == "libc.so.6":
            needed.append("libdl.so.2")  # before glibc 2.34, a host need not have it
        # It writes to its table of symbols, whose length only the old kind of hash table tells.
        flags += ["-Wl,-z,separate-code", "-Wl,-z,nodelete", "-Wl,--hash-style=both"]
    if chooser.link_name:
        flags += ["-Xlinker", f"-soname={chooser.link_name}"]
    # Empty libraries stand in, since the real ones would add this machine's symbol versions.
    for index, name in enumerate(dict.fromkeys(needed)):
        compile([*make_empty, "-o", f"empty{index}.so", "-nostdlib", "-Xlinker", f"-soname={name}"])
        flags.append(f"-Wl,empty{index}.so")
    return flags


def _libc_linked_by(libraries: Sequence[Library]) -> str | None:
    for library in libraries:
        for name in library.linkage.needed:
            if name.startswith("libc."):
                return name
    return None


def _dependencies_to_link(chooser: Chooser) -> list[str]:
    """A look-up in a library's chooser also searches these, as one in the plain library would."""
    if chooser.is_in_wheel or _links_only_baseline_code(chooser.builds[0]):
        return _common_dependencies(chooser.builds)
    return []


def _links_only_baseline_code(build: Closure) -> bool:
    """What a chooser links is loaded before the choice, on any CPU."""
    architecture = build.root.library.architecture
    baseline = architecture.baseline_features if architecture else frozenset()
    return all(binary.library.stamp.features <= baseline for binary in build.dependencies)


def _common_dependencies(builds: Sequence[Closure]) -> list[str]:
    """Those that every build links."""
    plainest = builds[0]
    return [
        name
        for name in plainest.root.library.linkage.needed
        if all(name in build.root.library.linkage.needed for build in builds)
    ]


def _search_path_flags(build: Library) -> list[str]:
    linkage = build.linkage
    folders = linkage.runpath or linkage.rpath
    if not folders:
        return []
    kind = "--enable-new-dtags" if linkage.runpath else "--disable-new-dtags"
    return [f"-Wl,{kind}", "-Xlinker", f"-rpath={':'.join(folders)}"]


def macos_flags(build: Library, folder: Path) -> list[str]:
    flags = []
    if build.minimum_os:
        flags.append(f"-mmacosx-version-min={dotted(build.minimum_os)}")
    if sys.platform != "darwin":
        # A program must link it, and there is no SDK to take it from.
        (folder / "libSystem.tbd").write_text(_empty_dylib(_LIBSYSTEM))
        flags += ["-nostdlib", "-fuse-ld=lld", "-Wl,-undefined,dynamic_lookup,libSystem.tbd"]
    return flags


def macos_library_flags(chooser: Chooser, folder: Path) -> list[str]:
    from macholib import mach_o

    from cpugate.formats.macho import MachFile

    # delocate needs room, to write longer names of libraries.
    flags = ["-Wl,-headerpad_max_install_names"]
    if chooser.link_name:
        flags += ["-install_name", _install_name(chooser.link_name)]
    with open_regular(os.fspath(chooser.sample)) as file:
        sample = MachFile(Region.of(file))
        # What links a library records its versions, and the loader holds it to them.
        for identity, _ in sample.commands(mach_o.LC_ID_DYLIB):
            for option in ("current_version", "compatibility_version"):
                version = getattr(identity, option)
                flags.append(f"-Wl,-{option},{version.major}.{version.minor}.{version.rev}")
        commands = sample.commands(mach_o.LC_LOAD_DYLIB)  # a weak library may be absent
        required = {whole.name_at(library.name) for library, whole in commands}
    if chooser.entry_points:
        return flags
    for path in chooser.builds[0].root.library.linkage.rpath:
        flags += ["-Xlinker", "-rpath", "-Xlinker", path]
    # Only through the chooser are these found along the @rpath of the file that links it.
    for index, name in enumerate(_dependencies_to_link(chooser)):
        if name in required and name != _LIBSYSTEM:
            (folder / f"empty{index}.tbd").write_text(_empty_dylib(name), encoding="utf-8")
            flags.append(f"-Wl,empty{index}.tbd")
    return flags


def _install_name(builds_own: str) -> str:
    """Up to macOS 11, opening a build gives the chooser again if both have one absolute name."""
    return f"@rpath/{posixpath.basename(builds_own)}" if builds_own[0] == "/" else builds_own


def _empty_dylib(install_name: str) -> str:
    return _TEXT_STUB.format(install_name.replace("'", "''"))


def windows_flags(chooser: Chooser, compiler: Compiler) -> list[str]:
    flags = ["-s", "-Wl,--no-insert-timestamp"] if compiler.is_mingw else ["-Wl,/Brepro"]
    if not _is_windowed_program(chooser):
        return flags
    # Or else a console would open with it.
    if compiler.is_mingw:
        return [*flags, "-Wl,--subsystem,windows"]
    return [*flags, "-Wl,/subsystem:windows,/entry:mainCRTStartup"]


def _is_windowed_program(chooser: Chooser) -> bool:
    import pefile

    if chooser.builds[0].root.library.kind != EXECUTABLE:
        return False
    image = pefile.PE(data=chooser.sample.read_bytes(), fast_load=True)
    return bool(image.OPTIONAL_HEADER.Subsystem == _WINDOWS_GUI)
