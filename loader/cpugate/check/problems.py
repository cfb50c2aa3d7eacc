"""Faults that lie between files or hold on every target, which no single verdict shows. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from cpugate.check import wheel_rules
from cpugate.check.bundle import Bundle
from cpugate.check.choosers import chooser_problems
from cpugate.check.families import by_family, is_unnamed
from cpugate.check.plugins import plugin_problems
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary
from cpugate.formats.names import is_named_like_a_module
from cpugate.gate.family import split_name
from cpugate.gate.judge import inferred_needs
from cpugate.gate.verdict import Reason
from cpugate.report.results import BUILD, UNLOADED, FamilyResult


def problems_on(target: Target, bundle: Bundle, roles: Mapping[str, str]) -> Iterator[Reason]:
    closures = [closure for closure in bundle.closures if roles[closure.root.path] != UNLOADED]
    for closure in closures:
        for binary in closure.on(target).binaries:
            yield from _understatement(binary)
    families = by_family(closures)
    for family in families.values():
        yield from chooser_problems(family, bundle.ignored_builds)
    yield from plugin_problems(target, families, bundle)


def broken_promises(
    bundle: Bundle, roles: Mapping[str, str], targets: Sequence[Target]
) -> Iterator[Reason]:
    """Where a wheel contradicts its own name. That is no fault of any target."""
    closures = [closure for closure in bundle.closures if roles[closure.root.path] != UNLOADED]
    if wheel := bundle.wheel_to_install:
        builds = [closure for closure in closures if roles[closure.root.path] == BUILD]
        families_of_builds = list(by_family(builds).values())
        binaries = [closure.root for closure in closures]
        yield from wheel_rules.empty_entry_points(wheel)
        yield from wheel_rules.cpu_contradictions(wheel, families_of_builds)
        yield from wheel_rules.contradictions(wheel, families_of_builds, binaries, targets)


def plain_imports(family: FamilyResult) -> Iterator[Reason]:
    """Python takes `_core.abi3.so` before `_core.py`, so such a build is never judged."""
    if is_unnamed(family.name):
        return
    for file in family.files:
        name = os.path.basename(file.path)
        _stem, label, _suffix = split_name(name)
        if label or not is_named_like_a_module(name):
            continue
        for target, verdict in file.verdicts.items():
            outcome = family.outcomes.get(target)
            if verdict.missing and outcome and outcome.chosen:
                message = f"a plain import takes this build, which {target} can't run; label it"
                yield Reason("plain-import", message, file.path)


def _understatement(binary: Binary) -> Iterator[Reason]:
    library = binary.library
    if not (library.stamp.units and library.architecture and library.inference):
        return
    # A wrong check shows only on some CPUs, and there the loader would take this build.
    needs: set[str] = set()
    for reach in library.inference.reaches:
        needs |= inferred_needs(library, reach)
    stated = library.stamp.features.union(library.architecture.baseline.split())
    if beyond := tuple(sorted(needs - stated)):
        message = f"its stamp understates: its machine code also needs {', '.join(beyond)}"
        yield Reason("understated", message, binary.path, beyond)
