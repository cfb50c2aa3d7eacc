"""The files of a package or an archive that the targets never load. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.formats.library import ARCHIVE, EXECUTABLE, OBJECT, PE, Library
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate import platform_rules
from cpugate.scanning.group import Group


def strays_in(group: Group, targets: Sequence[Target]) -> set[str]:
    """Static code, Windows launchers, and what is prebuilt for another platform.

    A file that is in no package or archive is none of these: the user put it there to be judged.
    """
    roots = [each.root for each in group.closures]
    packaged = [r for r in roots if group.is_tree or group.wheel or r.path in group.owners]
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
    by_package: dict[object, set[tuple[str, str]]] = {}
    for each in binaries:
        by_package.setdefault(group.owners.get(each.path), set()).add(_platform(each.library))

    libcs = {(group.owners.get(b.path), b.library.arch, b.library.system.libc) for b in binaries}

    def suits_the_libc(binary: Binary, target: Target) -> bool:
        """False for a spare copy that is built for the other C library."""
        own, wanted = binary.library.system.libc, target.system.libc
        twin = group.owners.get(binary.path), binary.library.arch, wanted
        # npm installs an addon's packages for both, and the addon picks one.
        is_spare = binary.path.endswith(".node") or (twin[0] and twin in libcs) or group.is_payload
        return not (own and wanted and own != wanted and is_spare)

    def is_wanted(binary: Binary) -> bool:
        library, owner = binary.library, group.owners.get(binary.path)
        takers = [each for each in targets if not platform_rules.foreign(library, each)]
        # A named CPU has no system, so that of the installed packages stands in for it.
        is_usual_system = not owner or library.system.os in ("", *(os for _, os in usual))
        if any(each.system.os or is_usual_system for each in takers):
            return any(suits_the_libc(binary, each) for each in takers)
        # A package for one platform alone was installed on the wrong machine.
        is_alone = len(by_package[owner]) == 1 and not group.is_payload
        return is_alone and (_platform(library) in usual or is_named_like_a_module(binary.path))

    return {each.path for each in binaries} - {each.path for each in binaries if is_wanted(each)}


def _platform(library: Library) -> tuple[str, str]:
    return library.arch, library.system.os


def _is_inert(library: Library, is_windows: bool) -> bool:
    is_launcher = library.kind == EXECUTABLE and library.format == PE
    return library.kind in (ARCHIVE, OBJECT) or (is_launcher and not is_windows)


def _has_stamp(library: Library) -> bool:
    return any(part.stamp.units for part in [each for _, each in library.members] or [library])
