"""Binaries that were found together: their families, their roles, and whom they are for. Pure."""

from __future__ import annotations

import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from cpugate.containers.owners import Owner
from cpugate.containers.wheel import Wheel
from cpugate.containers.wheel_tags import Platform
from cpugate.cpu.target import System, Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate import platform_rules
from cpugate.gate.family import family_name
from cpugate.gate.verdict import Reason
from cpugate.scanning.choosers import is_chooser, listed_paths
from cpugate.scanning.report import (
    BUILD,
    CHOOSER,
    DEPENDENCY,
    UNLOADED,
)


@dataclass(frozen=True)
class Group:
    """The loose files, or the members of one wheel, archive, image or root folder."""

    closures: tuple[Closure, ...] = ()
    # By the path of each binary; equal for links to one file.
    identities: dict[str, object] = field(default_factory=dict)
    wheel: Wheel | None = None
    ignored: frozenset[str] = frozenset()  # builds that a chooser lists and the user left out
    warnings: tuple[Reason, ...] = ()
    problems: tuple[Reason, ...] = ()
    doubt: Reason | None = None  # why none of it can be judged
    owners: dict[str, Owner] = field(default_factory=dict)  # by path
    only_for: frozenset[str] | None = None  # the names of the targets that would get it
    system: System | None = None  # of an image or a root, which replaces the targets' own
    top: str = ""  # the path of its archive, image or root
    is_payload: bool = False  # it lies in a package or a system, which may never open it
    may_be_empty: bool = False  # pure Python is all that an environment needs to hold

    @property
    def platforms(self) -> tuple[Platform, ...] | None:
        return self.wheel.platforms if self.wheel else None

    def targets_among(self, targets: Sequence[Target]) -> list[Target]:
        """Those that would get these files, with the system that they would run them on."""
        own = [each for each in targets if self.only_for is None or each.name in self.only_for]
        if self.system is None:
            return own
        systems = (self.system.replace(page_size=each.system.page_size) for each in own)
        return [t.replace(system=s, is_host=False) for t, s in zip(own, systems, strict=True)]


def by_family(closures: Sequence[Closure]) -> dict[str, list[Closure]]:
    families: dict[str, list[Closure]] = {}
    choosers = {path: each.root.path for each in closures for path in listed_paths(each.root)}
    for closure in sorted(closures, key=lambda each: each.root.path):
        folder, name = os.path.split(choosers.get(closure.root.path, closure.root.path))
        families.setdefault(os.path.join(folder, family_name(name)), []).append(closure)
    # A lone `avx2.so` keeps its name.
    return {
        members[0].root.path if len(members) == 1 and is_unnamed(name) else name: members
        for name, members in families.items()
    }


def is_unnamed(family: str) -> bool:
    """Whether the names of the family's files are nothing but labels."""
    return os.path.basename(family).startswith("*.")


def roles_in(group: Group, strays: Container[str]) -> dict[str, str]:
    real = group.identities

    def linked(closures: Sequence[Closure]) -> set[object]:
        return {real[each.path] for closure in closures for each in closure.dependencies}

    # Libraries that link each other, and that nothing else links, are builds.
    by_anything = linked(group.closures)
    tops = [c for c in group.closures if real[c.root.path] not in by_anything]
    by_a_build = linked([each for each in tops if each.root.path not in strays])
    roles = {}
    for closure in group.closures:
        path, library = closure.root.path, closure.root.library
        is_entry = library.stamp.plugin_abi or is_named_like_a_module(path)
        if path in strays and real[path] not in by_a_build:
            roles[path] = UNLOADED
        elif is_chooser(closure.root):
            roles[path] = CHOOSER
        elif real[path] in by_a_build and not is_entry:
            roles[path] = DEPENDENCY
        else:
            roles[path] = BUILD
    return roles


def matches(binary: Binary, target: Target, group: Group) -> bool:
    """An installer takes a wheel only for its own C library, so a wheel matches by that too."""
    libcs = _libcs(group)
    installs = not (target.system.libc and libcs and libcs.isdisjoint(("", target.system.libc)))
    return installs and not platform_rules.foreign(binary.library, target)


def skipped_variants(groups: Sequence[Group], targets: Sequence[Target]) -> dict[str, set[str]]:
    """By the path of each variant wheel: the targets that would get a sibling in its place."""
    releases: dict[object, list[Wheel]] = {}
    for wheel in (group.wheel for group in groups if group.wheel):
        key = (wheel.name.project, wheel.name.version, wheel.name.platform_tags)
        releases.setdefault(key, []).append(wheel)

    def installs(wheel: Wheel, target: Target) -> bool:
        return all(c.features <= target.features for c in wheel.least_cpus if c.arch == target.arch)

    return {
        wheel.path: {
            target.name
            for target in targets
            if not installs(wheel, target) and any(installs(each, target) for each in wheels)
        }
        for wheels in releases.values()
        for wheel in wheels
    }


def platform_text(binary: Binary, group: Group) -> str:
    library = binary.library
    return " ".join(filter(None, (library.arch, library.system.os, *sorted(_libcs(group)))))


def _libcs(group: Group) -> set[str]:
    return {platform.system.libc for platform in group.platforms or ()}
