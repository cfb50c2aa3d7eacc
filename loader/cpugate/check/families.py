"""Which binaries of a bundle stand in for each other, and the role that each has. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from cpugate.check.bundle import Bundle
from cpugate.check.choosers import is_chooser, listed_paths
from cpugate.check.unloaded import unloaded_in
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.formats.library import EXECUTABLE
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate.family import family_if_fallback, family_name, split_name
from cpugate.report.results import BUILD, CHOOSER, DEPENDENCY, UNLOADED


def by_family(closures: Sequence[Closure]) -> dict[str, list[Closure]]:
    """By the path of each family's files, less their labels."""
    chooser_of: dict[str, str] = {}
    for closure in sorted(closures, key=lambda closure: closure.root.path):
        # A library may have a chooser under each of its names, with the same builds.
        builds = listed_paths(closure.root)
        first = next((chooser_of[path] for path in builds if path in chooser_of), closure.root.path)
        chooser_of |= dict.fromkeys([*builds, closure.root.path] if builds else [], first)
    members_of: dict[str, list[Closure]] = {}
    for closure in sorted(closures, key=lambda closure: closure.root.path):
        path = closure.root.path
        folder, name = os.path.split(chooser_of.get(path, path))
        members_of.setdefault(os.path.join(folder, family_name(name)), []).append(closure)
    _add_fallbacks(members_of)
    families = {}
    for family, members in members_of.items():
        if len(members) == 1 and is_unnamed(family):  # a lone `avx2.so` keeps its name
            family = members[0].root.path
        families[family] = members
    return families


def _add_fallbacks(members_of: dict[str, list[Closure]]) -> None:
    """Move the program `align-plain` to `align-avx2`, unless an `align` is the fallback.

    A user or a script can pick any program, but nothing may open a library of such a name.
    """
    for family, fallbacks in list(members_of.items()):
        if fallbacks[0].root.library.kind != EXECUTABLE:
            continue
        folder, name = os.path.split(family)
        members = members_of.get(os.path.join(folder, family_if_fallback(name)), [])
        labels = [split_name(os.path.basename(member.root.path))[1] for member in members]
        if labels and all(labels):
            members += members_of.pop(family)


def is_unnamed(family: str) -> bool:
    """Whether the names of the family's files are nothing but labels."""
    return os.path.basename(family).startswith("*.")


def roles_in(bundle: Bundle, target: Target) -> dict[str, str]:
    """By path. What the target would not load by itself counts only if a build links it."""
    unloaded = unloaded_in(bundle, target) | bundle.unnamed_builds
    closures = [closure.on(target) for closure in bundle.closures]
    identities = bundle.identities

    def linked_by(closures: Iterable[Closure]) -> set[object]:
        return {identities[binary.path] for closure in closures for binary in closure.dependencies}

    # Libraries that link each other, and that nothing else links, are builds.
    linked = linked_by(closures)
    linked_by_a_build = linked_by(
        closure
        for closure in closures
        if identities[closure.root.path] not in linked and closure.root.path not in unloaded
    )
    roles = {}
    for closure in closures:
        root = closure.root
        is_linked = identities[root.path] in linked_by_a_build
        is_opened_by_name = root.library.stamp.plugin_abi or is_named_like_a_module(root.path)
        if root.path in unloaded and not is_linked:
            roles[root.path] = UNLOADED
        elif is_chooser(root):
            roles[root.path] = CHOOSER
        elif is_linked and not is_opened_by_name:
            roles[root.path] = DEPENDENCY
        else:
            roles[root.path] = BUILD
    return roles
