"""The oldest CPU that runs some builds. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Closure
from cpugate.gate.judge import inferred_needs, parts_of
from cpugate.targets.named import level_of, named_target


class OldestCpu(NamedTuple):
    arch: str
    level: str
    features: tuple[str, ...]  # beyond the level, best first, less those that others imply
    needs: frozenset[str]

    def __str__(self) -> str:
        return " + ".join([self.level, *self.features])

    def is_level_met_by(self, target: Target) -> bool:
        return self.needs & named_target(self.level).features <= target.features


def needs_of(closure: Closure) -> frozenset[str]:
    """What a binary and all that it loads need, whatever the target."""
    needs: set[str] = set()
    for library in (part.library for part in parts_of(closure) if not part.from_system):
        needs |= library.stamp.features | dict(library.declared).keys() | inferred_needs(library)
    return frozenset(needs)


def oldest_cpus(families: Iterable[Sequence[Closure]]) -> tuple[OldestCpu, ...]:
    """One for each architecture. Of a family's builds, the plainest is enough."""
    needs: dict[Architecture, frozenset[str]] = {}
    for builds in families:
        for architecture in {each.root.library.architecture for each in builds}:
            own = [needs_of(c) for c in builds if c.root.library.architecture == architecture]
            if architecture:
                needs[architecture] = needs.get(architecture, frozenset()) | min(own, key=len)
    return tuple(sorted(oldest_cpu(*each) for each in needs.items()))


def oldest_cpu(architecture: Architecture, needs: frozenset[str]) -> OldestCpu:
    table, cpu = feature_table(architecture.isa), Target("", architecture, frozenset())
    cpu = cpu.adding([*architecture.baseline.split(), *(needs & table.rows.keys())])
    if not table.rows:
        return OldestCpu(architecture.name, architecture.name, (), needs)
    level = named_target(level_of(cpu))
    if architecture.name == "x86_64":
        # Code seldom uses all of a level, but every CPU with a level's best feature has the rest.
        for each in map(named_target, ("x86-64-v2", "x86-64-v3", "x86-64-v4")):
            if table.best_first(each.features)[0] in cpu.features:
                level = each
    beyond = cpu.features - level.features
    implied = {other for name in beyond for other in table.with_prerequisites([name]) - {name}}
    further = (*table.best_first(beyond - implied), *sorted(needs - cpu.features))
    return OldestCpu(architecture.name, level.name, further, needs)
