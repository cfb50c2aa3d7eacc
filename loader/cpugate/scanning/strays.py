"""The files of a package or an archive that the targets never load. Pure."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.formats.library import ARCHIVE, EXECUTABLE, OBJECT, PE, Library
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate import platform_rules
from cpugate.scanning.group import Group

# A file that is shipped for one of several platforms says so in its path.
_PLATFORM_WORD = re.compile(
    r"(?<![a-z])(arm|aarch|amd64|x86|x64|ia32|i?[36]86|ppc|powerpc|s390|riscv|mips|loong|prebuil)",
    re.IGNORECASE,
)


def strays_in(group: Group, targets: Sequence[Target]) -> set[str]:
    """Static code, Windows launchers, and what is prebuilt for another platform.

    A file that is in no package or archive is none of these: the user put it there to be judged.
    """
    roots = [each.root for each in group.closures]
    packaged = [r for r in roots if group.top or group.wheel or r.path in group.owners]
    if group.wheel and not group.is_payload:
        is_windows = any(each.system.os == "windows" for each in group.wheel.platforms)
    else:
        is_windows = any(each.system.os == "windows" for each in targets)
    inert = {r.path for r in packaged if _is_inert(r.library, is_windows)}
    loadable = [r for r in packaged if r.path not in inert and r.library.architecture]
    # A stamp shows that a file is meant to be gated all the same.
    stamped = {r.path for r in packaged if _has_stamp(r.library)}
    if group.wheel and not group.is_payload:  # its tags promise one platform
        return inert - stamped
    return (inert - stamped) | _for_other_platforms(loadable, group, targets)


def _for_other_platforms(
    binaries: Sequence[Binary], group: Group, targets: Sequence[Target]
) -> set[str]:
    counts = Counter(_platform(each.library) for each in binaries)
    most = max(counts.values(), default=0)
    usual = {platform for platform, count in counts.items() if count == most}
    systems = {system for _, system in usual}
    by_package: dict[object, set[tuple[str, str]]] = {}
    for each in binaries:
        by_package.setdefault(group.owners.get(each.path), set()).add(_platform(each.library))
    libcs = {(group.owners.get(b.path), b.library.arch, b.library.system.libc) for b in binaries}

    def takers(binary: Binary) -> list[Target]:
        # A named CPU has no system, so that of the installed packages stands in for it.
        is_usual = binary.path not in group.owners or binary.library.system.os in ("", *systems)
        own = (each for each in targets if not platform_rules.foreign(binary.library, each))
        return [each for each in own if each.system.os or is_usual]

    def suits_the_libc(binary: Binary, target: Target) -> bool:
        """False for a spare copy that is built for the other C library."""
        own, wanted = binary.library.system.libc, target.system.libc
        twin = group.owners.get(binary.path), binary.library.arch, wanted
        # npm installs an addon's packages for both, and the addon picks one.
        is_spare = binary.path.endswith(".node") or (twin[0] and twin in libcs) or group.is_payload
        return not (own and wanted and own != wanted and is_spare)

    taken = {_role(each, group) for each in binaries if takers(each)}

    def is_a_mistake(binary: Binary) -> bool:
        """Whether a file that no target takes was meant to run all the same."""
        library, is_module = binary.library, is_named_like_a_module(binary.path)
        if len(by_package[group.owners.get(binary.path)]) == 1 and (
            _platform(library) in usual or is_module
        ):
            return True
        is_entry = is_module or library.kind == EXECUTABLE
        place = binary.path.removeprefix(group.top).split(os.sep)[-4:]
        is_labelled = _PLATFORM_WORD.search("/".join(place[:-1] if is_module else place))
        has_twin = _role(binary, group) in taken
        return is_entry and library.system.os in systems and not (is_labelled or has_twin)

    def decides(binary: Binary) -> bool:
        if own := takers(binary):
            return any(suits_the_libc(binary, each) for each in own)
        return is_a_mistake(binary) and not group.is_payload

    return {each.path for each in binaries} - {each.path for each in binaries if decides(each)}


def _role(binary: Binary, group: Group) -> object:
    """Equal for one program's or module's builds for several platforms."""
    return group.owners.get(binary.path), os.path.basename(binary.path).partition(".")[0]


def _platform(library: Library) -> tuple[str, str]:
    return library.arch, library.system.os


def _is_inert(library: Library, is_windows: bool) -> bool:
    is_launcher = library.kind == EXECUTABLE and library.format == PE
    return library.kind in (ARCHIVE, OBJECT) or (is_launcher and not is_windows)


def _has_stamp(library: Library) -> bool:
    return any(part.stamp.units for part in [each for _, each in library.members] or [library])
