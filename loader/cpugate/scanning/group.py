"""Binaries that were found together: their families, their roles, and whom they are for. Pure."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.containers.wheel import Platform
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.library import ARCHIVE, EXECUTABLE, OBJECT, PE, Library
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate import platform_rules
from cpugate.gate.family import family_name
from cpugate.scanning.report import (
    BUILD,
    DEPENDENCY,
    UNLOADED,
)


@dataclass(frozen=True)
class Group:
    """The loose files, or the members of one wheel."""

    closures: tuple[Closure, ...]
    identities: dict[str, object]  # by the path of each binary; equal for links to one file
    platforms: tuple[Platform, ...] | None = None  # of a wheel


def by_family(closures: Sequence[Closure]) -> dict[str, list[Closure]]:
    families: dict[str, list[Closure]] = {}
    for closure in sorted(closures, key=lambda each: each.root.path):
        folder, name = os.path.split(closure.root.path)
        families.setdefault(os.path.join(folder, family_name(name)), []).append(closure)
    return families


def roles_in(group: Group) -> dict[str, str]:
    real = group.identities

    def linked(closures: Sequence[Closure]) -> set[object]:
        return {real[each.path] for closure in closures for each in closure.dependencies}

    # Libraries that link each other, and that nothing else links, are builds.
    by_anything = linked(group.closures)
    by_a_build = linked([c for c in group.closures if real[c.root.path] not in by_anything])
    roles = {}
    for closure in group.closures:
        path, library = closure.root.path, closure.root.library
        is_entry = library.stamp.plugin_abi or is_named_like_a_module(path)
        parts = [member for _, member in library.members] or [library]
        if real[path] in by_a_build and not is_entry:
            roles[path] = DEPENDENCY
        elif group.platforms is not None and _is_never_loaded(library, group.platforms):
            # A stamp shows that it is meant to be gated all the same.
            roles[path] = BUILD if any(part.stamp.units for part in parts) else UNLOADED
        else:
            roles[path] = BUILD
    return roles


def _is_never_loaded(library: Library, platforms: Sequence[Platform]) -> bool:
    """What a wheel carries and never runs: static code, and another system's launchers."""
    is_launcher = library.kind == EXECUTABLE and library.format == PE
    is_foreign = all(platform.system.os != "windows" for platform in platforms)
    return library.kind in (ARCHIVE, OBJECT) or (is_launcher and is_foreign)


def matches(binary: Binary, target: Target, group: Group) -> bool:
    """An installer takes a wheel only for its own C library, so a wheel matches by that too."""
    libcs = _libcs(group)
    installs = not (target.system.libc and libcs and libcs.isdisjoint(("", target.system.libc)))
    return installs and not platform_rules.foreign(binary.library, target)


def platform_text(binary: Binary, group: Group) -> str:
    library = binary.library
    return " ".join(filter(None, (library.arch, library.system.os, *sorted(_libcs(group)))))


def _libcs(group: Group) -> set[str]:
    return {platform.system.libc for platform in group.platforms or ()}
