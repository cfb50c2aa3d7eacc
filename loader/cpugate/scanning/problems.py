"""Faults that lie between files or hold on every target, which no single verdict shows. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate.clashes import find_clashes
from cpugate.gate.family import split_name
from cpugate.gate.judge import inferred_needs
from cpugate.gate.verdict import Reason
from cpugate.scanning import wheel_rules
from cpugate.scanning.choosers import chooser_problems
from cpugate.scanning.group import Group, by_family, is_unnamed
from cpugate.scanning.report import (
    BUILD,
    UNLOADED,
    FileResult,
    Outcome,
)


def group_problems(
    group: Group, roles: dict[str, str], targets: Sequence[Target]
) -> Iterator[Reason]:
    closures = [closure for closure in group.closures if roles[closure.root.path] != UNLOADED]
    for closure in closures:
        for binary in (closure.root, *closure.dependencies):
            yield from _understatement(binary)
    folders: dict[str, dict[str, list[Binary]]] = {}
    seen: dict[object, str] = {}
    for name, members in by_family(closures).items():
        yield from chooser_problems(members, group.ignored)
        # The same plugin, reached by two paths, is no clash.
        roots = [
            c.root
            for c in members
            if seen.setdefault(group.identities[c.root.path], c.root.path) == c.root.path
        ]
        folders.setdefault(os.path.dirname(name), {})[name] = roots
    for families in folders.values():
        yield from (clash.reason for clash in find_clashes(families))
    if group.wheel and not group.is_payload:
        builds = by_family([c for c in closures if roles[c.root.path] == BUILD]).values()
        yield from wheel_rules.cpu_contradictions(group.wheel, list(builds))
        yield from wheel_rules.contradictions(
            group.wheel.platforms,
            list(builds),
            [closure.root for closure in closures],
            targets,
        )


def _understatement(binary: Binary) -> Iterator[Reason]:
    library = binary.library
    if library.stamp.units and library.architecture:
        stated = library.stamp.features.union(library.architecture.baseline.split())
        # A wrong check shows only on some CPUs, and there the loader would take this build.
        reaches = library.inference.reaches if library.inference else ()
        needs = inferred_needs(library).union(*(inferred_needs(library, each) for each in reaches))
        beyond = tuple(sorted(needs - stated))
        if beyond:
            message = f"its stamp understates: its machine code also needs {', '.join(beyond)}"
            yield Reason("understated", message, binary.path, beyond)


def plain_imports(files: Sequence[FileResult], outcomes: dict[str, Outcome]) -> Iterator[Reason]:
    """Python takes `_core.abi3.so` before `_core.py`, so such a build is never judged."""
    for file in files:
        name = os.path.basename(file.path)
        if is_named_like_a_module(name) and not (split_name(name)[1] or is_unnamed(file.family)):
            for target, verdict in file.verdicts.items():
                if verdict.missing and target in outcomes and outcomes[target].chosen:
                    message = f"a plain import takes this build, which {target} can't run; label it"
                    yield Reason("plain-import", message, file.path)
